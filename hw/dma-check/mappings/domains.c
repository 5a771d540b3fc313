/*
 * Keeping domains and their ranges
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* AMD-Vi has this many domain IDs. */
#define MAX_DOMAINS 65536

static AviDomain *domain_at(AviMappings *mappings, uint64_t address)
{
    return g_hash_table_lookup(mappings->domains, GSIZE_TO_POINTER(address));
}

AviDomain *avi_find_domain(AviMappings *mappings, uint64_t address)
{
    AviDomain *domain = domain_at(mappings, address);

    return domain && !domain->is_unknown ? domain : NULL;
}

AviDomain *avi_add_domain(AviMappings *mappings, AviView *view,
                          uint64_t address)
{
    AviDomain *domain = domain_at(mappings, address);

    if (!domain && g_hash_table_size(mappings->domains) == MAX_DOMAINS) {
        avi_note_unchecked(mappings->checker, "all mappings, after Linux had "
                           "more than 65,536 domains");
        avi_forget_mappings(mappings);
        return NULL;
    }
    if (!domain) {
        domain = g_new0(AviDomain, 1);
        domain->address = address;
        g_hash_table_insert(mappings->domains, GSIZE_TO_POINTER(address),
                            domain);
        if (!avi_peek(view, address + view->guest->description->domain_type, 4,
                      &domain->type)) {
            avi_give_up_domain(mappings, domain,
                               "a domain whose type could not be read");
        }
    }
    return domain->is_unknown ? NULL : domain;
}

static void free_range(AviMappings *mappings, AviDomain *domain,
                       AviRange *range)
{
    interval_tree_remove(&range->iovas, &domain->ranges);
    mappings->range_count--;
    g_free(range);
}

static void free_ranges(AviMappings *mappings, AviDomain *domain)
{
    AviRange *range;

    while ((range = avi_first_range(domain, 0, UINT64_MAX))) {
        free_range(mappings, domain, range);
    }
}

void avi_forget_domain(AviMappings *mappings, uint64_t address)
{
    AviDomain *domain = domain_at(mappings, address);

    if (domain) {
        free_ranges(mappings, domain);
        g_hash_table_remove(mappings->domains, GSIZE_TO_POINTER(address));
    }
}

void avi_give_up_domain(AviMappings *mappings, AviDomain *domain,
                        const char *what)
{
    avi_note_unchecked(mappings->checker, what);
    free_ranges(mappings, domain);
    domain->is_unknown = true;
}

static void insert_copy(AviMappings *mappings, AviDomain *domain,
                        const AviRange *range)
{
    AviRange *copy = g_memdup2(range, sizeof(*range));

    interval_tree_insert(&copy->iovas, &domain->ranges);
    mappings->range_count++;
    domain->has_had_mounts |= range->is_mount;
}

static void enforce_limit(AviMappings *mappings, AviDomain *domain)
{
    if (mappings->range_count > mappings->max_ranges) {
        avi_give_up_domain(mappings, domain, "a domain's pages, after more "
                           "than 2,097,152 ranges were mapped at once");
    }
}

void avi_add_range(AviMappings *mappings, AviDomain *domain,
                   const AviRange *range)
{
    if (!domain->is_unknown) {
        insert_copy(mappings, domain, range);
        enforce_limit(mappings, domain);
    }
}

static void keep_part(AviMappings *mappings, AviDomain *domain,
                      const AviRange *range, uint64_t first, uint64_t last)
{
    AviRange part = *range;

    part.target = avi_range_target(range, first);
    part.iovas = (IntervalTreeNode) { .start = first, .last = last };
    insert_copy(mappings, domain, &part);
}

static void cut_range(AviMappings *mappings, AviDomain *domain, AviRange *range,
                      uint64_t first, uint64_t last)
{
    if (range->iovas.start < first) {
        keep_part(mappings, domain, range, range->iovas.start, first - 1);
    }
    if (range->iovas.last > last) {
        keep_part(mappings, domain, range, last + 1, range->iovas.last);
    }
    free_range(mappings, domain, range);
}

/* The body may free @range, and insert ranges outside those IOVAs. */
#define FOREACH_RANGE_SAFE(range, domain, first, last)                  \
    for (AviRange *range = avi_first_range(domain, first, last), *next_; \
         range && (next_ = avi_next_range(range, first, last), true);   \
         range = next_)

void avi_cut_ranges(AviMappings *mappings, AviDomain *domain, uint64_t first,
                    uint64_t last)
{
    FOREACH_RANGE_SAFE(range, domain, first, last) {
        cut_range(mappings, domain, range, first, last);
    }
    enforce_limit(mappings, domain);
}

void avi_keep_ranges_of(AviMappings *mappings, AviDomain *domain,
                        const AviCoreCall *call)
{
    uint64_t last = call->first + call->size - 1;

    FOREACH_RANGE_SAFE(range, domain, call->first, last) {
        if (range->call == call->number) {
            range->is_optional = false;
        } else {
            cut_range(mappings, domain, range, call->first, last);
        }
    }
    enforce_limit(mappings, domain);
}

void avi_remove_ranges_of(AviMappings *mappings, AviDomain *domain,
                          const AviCoreCall *call)
{
    uint64_t last = call->first + call->size - 1;

    FOREACH_RANGE_SAFE(range, domain, call->first, last) {
        if (range->call == call->number) {
            free_range(mappings, domain, range);
        }
    }
}

static gboolean empty_domain(void *address, void *domain, void *mappings)
{
    free_ranges(mappings, domain);
    return true;
}

void avi_forget_mappings(AviMappings *mappings)
{
    g_hash_table_foreach_remove(mappings->domains, empty_domain, mappings);
    g_array_set_size(mappings->attachments, 0);
    g_array_set_size(mappings->calls, 0);
    g_array_set_size(mappings->unflushed_pages, 0);
    g_hash_table_remove_all(mappings->tables);
    g_hash_table_remove_all(mappings->interrupts);
    mappings->state.has_seen_boot = false;
}

static void *archive_domain(AviArchive *archive, void *saved, void *mappings)
{
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(AviRange));
    AviDomain *domain = avi_archive_item(archive, saved, sizeof(*domain));

    if (saved) {
        AVI_FOREACH_RANGE(range, domain, 0, UINT64_MAX) {
            g_array_append_val(ranges, *range);
        }
    }
    avi_archive_array(archive, ranges);
    if (!saved) {
        domain->ranges = (IntervalTreeRoot) { 0 };
        AVI_FOREACH_ITEM(AviRange, range, ranges) {
            insert_copy(mappings, domain, range);
        }
    }
    return domain;
}

void avi_archive_mappings(void *opaque, AviArchive *archive)
{
    AviMappings *mappings = opaque;

    AVI_ARCHIVE(archive, mappings->state);
    avi_archive_table(archive, mappings->domains, archive_domain, mappings);
    avi_archive_array(archive, mappings->attachments);
    avi_archive_array(archive, mappings->calls);
    avi_archive_array(archive, mappings->unflushed_pages);
}
