/*
 * The finding for an invalidation that is due: its rule, and its facts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

static const char *cache_name(unsigned cache)
{
    return cache == AVI_CACHE_ATS ? "ats" :
           cache == AVI_CACHE_DOMAIN ? "domain" : avi_cache_name(cache);
}

static const char *what_is_stale(const AviPending *pending)
{
    static const char *const names[AVI_PENDING_KINDS] = {
        [AVI_CACHE_DTE] = "device table entry",
        [AVI_CACHE_GCR3] = "GCR3 entry",
        [AVI_CACHE_INTERRUPT] = "interrupt entry",
        [AVI_CACHE_ATS] = "device translation",
        [AVI_CACHE_DOMAIN] = "domain",
    };
    const AviStaleEntry *stale = pending->stale;
    const AviTarget *then = stale ? &stale->value.target :
                                    &pending->entry->value.target;
    const AviTarget *now = stale && stale->present.found ?
                           &stale->present.value.target : NULL;

    if (names[pending->cache]) {
        return names[pending->cache];
    }
    if (then->rights & AVI_ABSENT) {
        return "absent entry";
    }
    if (now && now->address == then->address && !(now->rights & AVI_ABSENT) &&
        ((now->rights ^ then->rights) & AVI_ALL_RIGHTS)) {
        return "permission";
    }
    return pending->cache == AVI_CACHE_TRANSLATION ? "translation" :
           pending->entry->block.tag & AVI_TAG_GUEST ? "guest directory entry" :
                                                       "directory entry";
}

/* Returns the title, to be freed. */
static char *choose_rule(AviTracker *tracker, const AviPending *pending,
                         bool was_used, AviRule *rule)
{
    const char *what = what_is_stale(pending);
    /* Whatever the store was, the entry is now known to be stale. */
    AviChange change = pending->stale ? AVI_ENTRY_CHANGED : pending->change;

    if (was_used && pending->stale->origin != AVI_OWN_TABLES) {
        *rule = AVI_RULE_FOREIGN_ENTRY;
        return g_strdup(pending->stale->origin == AVI_OTHER_DEVICE ?
                        "one device got another's translation" :
                        "translation from the domain ID's earlier owner");
    }
    if (was_used) {
        *rule = AVI_RULE_STALE_USE;
        return g_strdup_printf("stale %s used", what);
    }
    if (change == AVI_PAGE_SPLIT) {
        *rule = AVI_RULE_SPLIT_PAGE;
        return g_strdup("large page split with no flush of it all");
    }
    if (change == AVI_DOMAIN_LEFT) {
        *rule = AVI_RULE_ABANDONED_DOMAIN;
        return g_strdup("domain left with no flush");
    }
    if (!pending->stale && !tracker->is_completing &&
        avi_is_sent(tracker, pending)) {
        *rule = AVI_RULE_MISSING_WAIT;
        return g_strdup_printf("stale %s invalidated with no wait", what);
    }
    if (change == AVI_DIRTY_CLEARED) {
        *rule = AVI_RULE_STALE_DIRTY_BIT;
        return g_strdup("writes may no longer set a dirty bit");
    }
    *rule = AVI_RULE_STALE_ENTRY;
    return g_strdup_printf("stale %s %s", what,
                           pending->stale ? "left cached" : "not invalidated");
}

static char *describe(unsigned cache, AviBlock block,
                      const AviCacheValue *value)
{
    if (cache == AVI_CACHE_DOMAIN) {
        return g_strdup_printf("any entry from the tables at 0x%" PRIx64,
                               value->target.address);
    }
    return avi_describe_cached(cache == AVI_CACHE_ATS ? AVI_CACHE_TRANSLATION :
                               cache, &(AviCacheEntry) { block, *value });
}

void avi_add_present(AviFinding *finding, unsigned cache,
                     const AviWalkResult *present)
{
    const AviStep *step = &present->step;
    g_autofree char *text = present->found ?
        describe(cache, present->block, &present->value) :
        g_strdup(present->reason < AVI_REASON_COUNT ?
                 avi_reason_text(present->reason) : "no such entry");

    /* A walk goes on past a directory or a root, so its last step is not it. */
    if (step->level && (!present->found || cache == AVI_CACHE_TRANSLATION)) {
        AVI_ADD_FACT(finding, "present", text, { "level", step->level },
                     { "entry", step->entry }, { "address", step->address });
    } else {
        avi_add_text(finding, "present", text);
    }
}

void avi_add_required(AviFinding *finding, const AviPending *pending)
{
    const AviSource *source = &pending->source;
    AviBlock block = pending->entry->block;

    AVI_ADD_FACT(finding, "owed", cache_name(pending->cache),
                 { "device", source->device }, { "domain", source->domain },
                 { "pasid", source->pasid }, { "address", block.address },
                 { "shift", block.shift });
}

static void add_use(AviFinding *finding, const AviStaleEntry *stale)
{
    uint16_t flags = stale->use.flags;

    AVI_ADD_FACT(finding, "use",
                 flags & AVI_FLAG_I ? "interrupt" :
                 flags & AVI_FLAG_TR ? "ats" :
                 flags & AVI_FLAG_RW ? "write" : "read",
                 { "time_ns", stale->use.time }, { "count", stale->uses },
                 { "address", stale->use.address });
}

static void add_entry(AviFinding *finding, const AviPending *pending)
{
    const AviStaleEntry *stale = pending->stale;
    g_autofree char *cached = describe(pending->cache, pending->entry->block,
                                       stale ? &stale->value :
                                               &pending->entry->value);

    if (pending->cache != AVI_CACHE_DOMAIN) {
        avi_add_text(finding, "cache", cache_name(pending->cache));
    }
    avi_add_text(finding, "cached", cached);
    if (stale && stale->uses) {
        add_use(finding, stale);
    }
    if (stale && !stale->notes.is_restored) {
        avi_add_number(finding, "cached_ns", stale->notes.cached_at);
        avi_add_number(finding, "cached_by", stale->notes.source.device);
    }
    if (stale && pending->cache != AVI_CACHE_INTERRUPT) {
        avi_add_present(finding, pending->cache, &stale->present);
    }
}

static void add_facts(AviFinding *finding, const AviPending *pending)
{
    static const char *const triggers[] = {
        [AVI_REMAPPED] = "remapped",
        [AVI_MISDIRECTED] = "misdirected",
        [AVI_TABLE_REUSED] = "table-reused",
        [AVI_FOREIGN_USE] = "foreign",
        [AVI_OWNER_RETURNED] = "returned",
        [AVI_TASK_RETURNED] = "never-invalidated",
        [AVI_PAGE_FREED] = "page-freed",
        [AVI_PAGE_UNPINNED] = "page-unpinned",
        [AVI_TABLE_FREED] = "table-freed",
        [AVI_IOVA_FREED] = "iova-freed",
        [AVI_REVOKED] = "revoked",
        [AVI_NEVER_INVALIDATED] = "never-invalidated",
        [AVI_OVERDUE] = "overdue",
    };

    add_entry(finding, pending);
    if (avi_has_store(pending)) {
        avi_add_number(finding, "stale_ns", pending->blamed.store.moment.time);
        avi_add_required(finding, pending);
        avi_add_flush_calls(finding, pending);
    } else {
        avi_add_number(finding, "stale_ns", pending->stale->since);
    }
    if (pending->owner_frame) {
        avi_add_number(finding, "promised_by", pending->owner_frame);
    }
    avi_add_text(finding, "verdict", triggers[pending->trigger]);
    if (pending->trigger == AVI_TASK_RETURNED) {
        avi_add_text(finding, "due", "task-returned");
    }
    avi_add_moment(finding, "judged", &pending->due);
    avi_add_nearest_miss(finding, pending);
}

/* An entry that no device was seen to cache is no one device's. */
static void name_source(AviFinding *finding, AviSource *source,
                        const AviPending *pending, bool was_used)
{
    const AviStaleEntry *stale = pending->stale;

    *source = pending->source;
    if (pending->cache == AVI_CACHE_DTE) {
        source->domain = avi_get(pending->entry->value.words[1],
                                 AVI_DTE1_DOMAIN);
    } else if (pending->cache == AVI_CACHE_INTERRUPT) {
        finding->unnamed = AVI_NAMES_NO_DOMAIN;
    } else if (stale) {
        source->device = was_used ? stale->use.device :
                                    stale->notes.source.device;
    } else if (pending->cache != AVI_CACHE_ATS) {
        finding->unnamed = AVI_NAMES_NO_DEVICE;
    }
    finding->source = source;
}

void avi_report_pending(AviTracker *tracker, const AviPending *pending,
                        bool was_used)
{
    const AviTableStore *blamed = &pending->blamed;
    AviBlock block = pending->entry->block;
    AviFinding finding = {
        tracker->checker, .block = block.shift ? block : (AviBlock) { 0 },
        .store = &blamed->store, .variant = pending->trigger
    };
    g_autofree char *title = choose_rule(tracker, pending, was_used,
                                         &finding.rule);
    AviSource source;

    finding.title = title;
    name_source(&finding, &source, pending, was_used);
    if (avi_has_store(pending)) {
        /*
         * One missing flush leaves pages, directories and devices pending, in
         * every domain. Those with one owner, or else one stack, are one bug.
         */
        uint32_t stack = blamed->store.moment.caller.stack;

        finding.cause = avi_halves(blamed->function ?:
                                   avi_stack_site(tracker->guest, stack),
                                   MAX(blamed->store.kind, AVI_TABLE_GCR3));
    } else {
        finding.variant = avi_halves(pending->trigger,
                                     pending->due.caller.stack);
        avi_add_moment(&finding, "edit", avi_is_announced(pending) ?
                       &pending->stale->notes.announced : NULL);
    }
    if (avi_is_new(&finding)) {
        add_facts(&finding, pending);
    }
    avi_report(&finding, !pending->stale || !pending->stale->is_evicted ? NULL :
               "the entry has been evicted, but a larger cache would still "
               "have it");
}
