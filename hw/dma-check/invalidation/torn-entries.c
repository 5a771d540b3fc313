/*
 * Entries changed in two stores, between which the IOMMU may fetch them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define PAIR_SIZE       (2 * sizeof(uint64_t))
#define GUEST_FIELDS    (AVI_DTE0_GV | AVI_DTE0_GIOV | AVI_DTE0_GLX)

static void report(AviTracker *tracker, AviRule rule, const char *title,
                   const char *between)
{
    avi_report(&(AviFinding) {
        tracker->checker, rule, title,
        .store = &tracker->state.rewrite.first_store.store
    }, "until the next store, the IOMMU could fetch: %s", between);
}

/* Whether each bit in between is the first entry's or the last's */
static bool is_mixture(const AviRewrite *rewrite)
{
    const uint64_t *between = rewrite->between;

    return !((between[0] ^ rewrite->first[0]) &
             (between[0] ^ rewrite->last[0])) &&
           !((between[1] ^ rewrite->first[1]) &
             (between[1] ^ rewrite->last[1]));
}

static bool is_within(const AviDecoded *part, AviDecoded whole)
{
    return avi_leads_to_same(part, &whole) &&
           avi_allows(whole.rights, part->rights & AVI_ALL_RIGHTS);
}

static void check_page_entry(AviTracker *tracker, const AviRewrite *rewrite)
{
    AviDecoded between = avi_decode(rewrite->table, rewrite->between[0]);

    if ((between.rights & (AVI_READ | AVI_WRITE)) &&
        !is_within(&between, avi_decode(rewrite->table, rewrite->first[0])) &&
        !is_within(&between, avi_decode(rewrite->table, rewrite->last[0]))) {
        g_autofree char *text = g_strdup_printf(
            "an entry that leads to 0x%" PRIx64,
            between.page | between.table.address);

        report(tracker, AVI_RULE_TORN_ENTRY,
               "page table entry written in pieces", text);
    }
}

static void check_interrupt_entry(AviTracker *tracker,
                                  const AviRewrite *rewrite)
{
    const char *title = "interrupt entry written in pieces";
    bool is_wide = avi_enabled(tracker->iommu, AVI_CONTROL_GA_EN);
    bool was_enabled = rewrite->first[0] & AVI_IRTE0_REMAP_EN;
    /* The first store has enabled it and given it a vector: a whole route. */
    bool is_new_route = !was_enabled &&
        ((rewrite->first[is_wide] ^ rewrite->between[is_wide]) &
         (is_wide ? AVI_IRTE1_VECTOR : AVI_IRTE0_VECTOR));

    if (!(rewrite->last[0] & AVI_IRTE0_REMAP_EN)) {
        return;
    }
    if (rewrite->between[0] & AVI_IRTE0_REMAP_EN) {
        if (is_mixture(rewrite) && !is_new_route) {
            report(tracker, AVI_RULE_TORN_ENTRY, title,
                   "a route that is half old and half new");
        }
    } else if (was_enabled &&
               !avi_enabled(tracker->iommu, AVI_CONTROL_IRT_CACHE_DIS)) {
        /* Without the cache, no command lies between a free and a reuse. */
        report(tracker, AVI_RULE_TORN_ENTRY, title,
               "a disabled entry, which loses the interrupt");
    }
}

static bool blocks(const uint64_t dte[2])
{
    return (dte[0] & AVI_DTE0_V) &&
           (!(dte[0] & AVI_DTE0_TV) || !(dte[0] & (AVI_DTE0_IR | AVI_DTE0_IW)));
}

/* For an entry @a that does not block: only the fields that it uses count. */
static bool translates_as(const uint64_t a[2], const uint64_t b[2])
{
    bool has_host = a[0] & AVI_DTE0_MODE, has_guest = a[0] & AVI_DTE0_GV;
    uint64_t used = AVI_DTE0_V | AVI_DTE0_TV | AVI_DTE0_MODE | AVI_DTE0_GV |
                    (has_host ? AVI_ADDRESS : 0) |
                    (has_guest ? GUEST_FIELDS : 0);

    if (!(a[0] & AVI_DTE0_V)) {
        return !(b[0] & AVI_DTE0_V);
    }
    return !blocks(b) && !((a[0] ^ b[0]) & used) &&
           (!has_guest || avi_gcr3_table(a) == avi_gcr3_table(b)) &&
           (!(has_host || has_guest) || !((a[1] ^ b[1]) & AVI_DTE1_DOMAIN));
}

static void check_device_entry(AviTracker *tracker, const AviRewrite *rewrite)
{
    const uint64_t between[AVI_DTE_WORDS] = {
        rewrite->between[0], rewrite->between[1]
    };

    if (!blocks(between) && !translates_as(between, rewrite->first) &&
        !translates_as(between, rewrite->last) &&
        (!(between[0] & AVI_DTE0_V) || is_mixture(rewrite))) {
        g_autofree char *text = avi_describe_dte(between);

        report(tracker, AVI_RULE_TORN_DEVICE_ENTRY,
               "device table entry written in pieces", text);
    }
}

void avi_check_rewrite(AviTracker *tracker, AviTableId table, uint64_t address,
                       const uint64_t before[2], const uint64_t after[2])
{
    AviRewrite *rewrite = &tracker->state.rewrite;
    bool is_interrupt = table.kind == AVI_TABLE_INTERRUPTS;

    if (rewrite->address == address &&
        avi_is_same_table(rewrite->table, table) &&
        rewrite->first_store.history_length == tracker->state.history_length &&
        !memcmp(rewrite->between, before, PAIR_SIZE)) {
        /* However many stores fill in a disabled entry, it is one state. */
        if (is_interrupt && !((before[0] | after[0]) & AVI_IRTE0_REMAP_EN)) {
            memcpy(rewrite->between, after, PAIR_SIZE);
            return;
        }
        memcpy(rewrite->last, after, PAIR_SIZE);
        (is_interrupt ? check_interrupt_entry :
         table.kind == AVI_TABLE_DEVICES ? check_device_entry :
                                           check_page_entry)(tracker, rewrite);
    }
    *rewrite = (AviRewrite) {
        table, address, *avi_current_store(tracker),
        { before[0], before[1] }, { after[0], after[1] }
    };
}
