/*
 * Comparing what a device can reach with its domain's ranges
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* How many tables one comparison may read: as many as the tracker can watch */
#define MAX_TABLES  (1u << 17)

/* It stops at the first difference, which it leaves in @asked and @found. */
typedef struct Comparison {
    AviMappings *mappings;
    AviDomain *domain;
    uint64_t first, last;
    bool is_guest;
    /*
     * The core maps a device's IOMMU_RESV_DIRECT regions to themselves, by a
     * call of iommu_map() that may be inlined, and so is not seen.
     */
    bool accepts_direct;
    unsigned tables_read;

    uint64_t iova;
    const AviRange *asked;  /* NULL if nothing was */
    bool is_present;
    AviRange found;
} Comparison;

static AviTableId guest_root(AviIommu *iommu, AviTableId table, uint32_t pasid)
{
    while (table.kind == AVI_TABLE_GCR3) {
        unsigned index = pasid >> AVI_INDEX_BITS * (table.level - 1);

        table = avi_read_decoded(iommu, table, index % AVI_TABLE_ENTRIES).table;
    }
    return table;
}

AviAddressSpace avi_address_space_of(AviMappings *mappings, uint16_t device,
                                     uint32_t pasid)
{
    AviIommu *iommu = mappings->checker->iommu;
    uint64_t dte[AVI_DTE_WORDS] = { 0 };
    AviTableId root;

    avi_read_dte(iommu, device, dte);
    root = avi_translation_root(iommu, dte);
    return (AviAddressSpace) {
        guest_root(iommu, root, pasid), avi_host_rights(dte[0]),
        { root.kind == AVI_TABLE_GCR3 ? pasid : AVI_NO_PASID, device,
          avi_get(dte[1], AVI_DTE1_DOMAIN) }
    };
}

bool avi_find_address_space(AviMappings *mappings, const AviDomain *domain,
                            AviAddressSpace *space)
{
    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        if (attachment->domain == domain->address &&
            mappings->tracker->device_table) {
            *space = avi_address_space_of(mappings, attachment->device, 0);
            return true;
        }
    }
    return false;
}

static bool agrees_absent(Comparison *comparison, uint64_t first, uint64_t last)
{
    first = MAX(first, comparison->first);
    last = MIN(last, comparison->last);
    if (first > last) {
        return true;
    }
    AVI_FOREACH_RANGE(range, comparison->domain, first, last) {
        if (!range->is_optional) {
            comparison->iova = MAX(first, range->iovas.start);
            comparison->asked = range;
            return false;
        }
    }
    return true;
}

/* An entry in the CPU's format cannot allow writing alone. */
static bool has_rights_of(const Comparison *comparison, const AviRange *found,
                          const AviRange *asked)
{
    return found->rights ==
           (asked->rights | (comparison->is_guest ? AVI_READ : 0));
}

static const AviRange *range_that_allows(Comparison *comparison,
                                         const AviRange *found, uint64_t iova)
{
    comparison->asked = NULL;
    AVI_FOREACH_RANGE(range, comparison->domain, iova, iova) {
        if (range->is_mount == found->is_mount &&
            avi_range_target(range, iova) == avi_range_target(found, iova) &&
            has_rights_of(comparison, found, range)) {
            return range;
        }
        comparison->asked = range;
    }
    return NULL;
}

/* All of a page counts, even where it reaches beyond the comparison. */
static bool agrees_present(Comparison *comparison, const AviRange *found)
{
    uint64_t iova = found->iovas.start;
    const AviRange *range;

    while ((range = range_that_allows(comparison, found, iova))) {
        if (range->iovas.last >= found->iovas.last) {
            return true;
        }
        iova = range->iovas.last + 1;
    }
    if (comparison->accepts_direct && !comparison->asked &&
        found->target == found->iovas.start) {
        return true;
    }
    comparison->iova = iova;
    comparison->is_present = true;
    comparison->found = *found;
    return false;
}

static const AviRange *mount_around(AviDomain *domain, uint64_t first,
                                    uint64_t last)
{
    if (domain->has_had_mounts) {
        AVI_FOREACH_RANGE(range, domain, first, first) {
            if (range->is_mount && range->iovas.last >= last) {
                return range;
            }
        }
    }
    return NULL;
}

static bool agrees_entry(Comparison *comparison, uint64_t first, uint64_t last,
                         const AviDecoded *entry, unsigned rights);

/* @table translates from @first on. Its parent's entry reaches to @last. */
static bool agrees_table(Comparison *comparison, AviTableId table,
                         uint64_t first, uint64_t last, unsigned rights)
{
    AviIommu *iommu = comparison->mappings->checker->iommu;
    unsigned shift = avi_level_shift(table.level);
    uint64_t own_last = first | avi_offset_mask(shift + AVI_INDEX_BITS);
    uint64_t from = MAX(first, comparison->first);
    uint64_t to = MIN(own_last, comparison->last);
    unsigned start = (from - first) >> shift;
    unsigned count = from > to ? 0 : ((to - first) >> shift) - start + 1;
    AVI_UNINITIALIZED uint64_t words[AVI_TABLE_ENTRIES];
    bool has_no_range;

    if (++comparison->tables_read > MAX_TABLES) {
        avi_note_unchecked(comparison->mappings->checker,
                           "a domain's pages, beyond 131,072 tables");
        return true;
    }
    avi_note_table(comparison->mappings, comparison->domain, table.address);
    if (!count || !iommu->host->read(iommu->opaque,
                                     avi_entry_address(table.address, start),
                                     words, count)) {
        return agrees_absent(comparison, first, last);
    }
    has_no_range = count > 1 && !avi_first_range(comparison->domain, from, to);
    for (unsigned i = 0; i < count; i++) {
        uint64_t iova = first + ((uint64_t)(start + i) << shift);
        AviDecoded entry;

        if (!words[i] && has_no_range) {
            continue;
        }
        entry = avi_decode(table, words[i]);
        if (!agrees_entry(comparison, iova, iova | avi_offset_mask(shift),
                          &entry, rights)) {
            return false;
        }
    }
    /* If levels are skipped, the rest of the parent's entry maps nothing. */
    return own_last >= last || agrees_absent(comparison, own_last + 1, last);
}

/* @entry translates from @first to @last, within the @rights of its parents. */
static bool agrees_entry(Comparison *comparison, uint64_t first, uint64_t last,
                         const AviDecoded *entry, unsigned rights)
{
    uint64_t mask = avi_offset_mask(entry->shift);
    const AviRange *mount;

    rights &= entry->rights & AVI_READ_WRITE;
    if (!rights) {
        return agrees_absent(comparison, first, last);
    }
    if (entry->shift) {
        return agrees_present(comparison, &(AviRange) {
            { .start = first & ~mask, .last = first | mask }, entry->page,
            rights
        });
    }
    mount = mount_around(comparison->domain, first, last);
    if (mount && mount->iovas.start == first && mount->iovas.last == last &&
        (!mount->is_optional || mount->target == entry->table.address)) {
        return agrees_present(comparison, &(AviRange) {
            { .start = first, .last = last }, entry->table.address, rights,
            .is_mount = true
        });
    }
    return agrees_table(comparison, entry->table, first, last, rights);
}

static bool agrees(Comparison *comparison, const AviAddressSpace *space)
{
    AviTableId root = space->root;

    comparison->is_guest = root.kind == AVI_TABLE_GUEST;
    comparison->is_present = false;
    if (comparison->is_guest) {
        /* The tracker does not watch the upper half either. */
        comparison->last = MIN(comparison->last, avi_offset_mask(
            avi_level_shift(root.level + 1) - 1));
    }
    return root.kind && space->rights ?
           agrees_table(comparison, root, 0, UINT64_MAX, space->rights) :
           agrees_absent(comparison, 0, UINT64_MAX);
}

static const char *title_of(const Comparison *comparison,
                            const AviCoreCall *call)
{
    const AviRange *asked = comparison->asked, *found = &comparison->found;
    bool is_map = call && avi_maps(call->action);
    bool is_unmap = call && avi_unmaps(call->action);

    if (!comparison->is_present) {
        return is_map ? "map left a page out" :
               call ? "device cannot reach a page of its domain" :
                      "page unmapped that no call asked for";
    }
    if (!asked) {
        return is_map ? "failed map left a page mapped" :
               is_unmap ? "unmap left a page mapped" :
                          "page mapped that no call asked for";
    }
    return has_rights_of(comparison, found, asked) ?
           "page mapped to the wrong address" :
           "page mapped with the wrong rights";
}

/* One wrong entry is seen at its store, and again at the return. */
static AviFinding finding_for(const Comparison *comparison,
                              const AviAddressSpace *space, const char *title)
{
    return (AviFinding) {
        comparison->mappings->checker, AVI_RULE_WRONG_MAPPING, title,
        &space->source, avi_block(0, comparison->iova, AVI_PAGE_SHIFT),
        .cause = comparison->domain->address
    };
}

static void report(AviFinding *finding, const Comparison *comparison)
{
    avi_add_range_fact(finding, "asked", comparison->asked);
    avi_add_range_fact(finding, "tables",
                       comparison->is_present ? &comparison->found : NULL);
    avi_report(finding, NULL);
}

void avi_check_pages(AviMappings *mappings, AviDomain *domain,
                     const AviAddressSpace *space, uint64_t first,
                     uint64_t last, const AviCoreCall *call, AviView *view)
{
    bool is_whole = !first && last == UINT64_MAX;
    Comparison comparison = {
        mappings, domain, first, last, .accepts_direct = is_whole
    };
    AviFinding finding;

    if (!domain->is_unknown && !agrees(&comparison, space)) {
        finding = finding_for(&comparison, space, title_of(&comparison, call));
        avi_add_call(&finding, call, view);
        report(&finding, &comparison);
    }
}

static const AviAttachedDevice *attachment_with(AviMappings *mappings,
                                            const AviLink *root)
{
    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        if (mappings->tracker->devices[attachment->device].translation ==
            root) {
            return attachment;
        }
    }
    return NULL;
}

static AviDomain *paging_domain_of(AviMappings *mappings,
                                   const AviAttachedDevice *attachment)
{
    AviDomain *domain = attachment ?
                        avi_find_domain(mappings, attachment->domain) : NULL;

    return domain && avi_has_own_tables(domain) ? domain : NULL;
}

/*
 * Another CPU may have changed the entry again by now. So a difference counts
 * only if a walk from the root finds it too.
 */
void avi_check_page_entry(void *opaque, AviPlace place, AviTableId table,
                          const AviDecoded *old, const AviDecoded *entry)
{
    AviMappings *mappings = opaque;
    const AviAttachedDevice *attachment = attachment_with(mappings, place.root);
    AviDomain *domain = paging_domain_of(mappings, attachment);
    uint64_t first = place.address;
    uint64_t last = first | avi_offset_mask(avi_level_shift(table.level));
    Comparison comparison = {
        mappings, domain, first, last, table.kind == AVI_TABLE_GUEST, true
    };
    const AviRange *mount;
    AviAddressSpace space;
    AviFinding finding;

    if (!domain || place.pasid || table.kind == AVI_TABLE_GCR3) {
        return;
    }
    mount = mount_around(domain, first, last);
    if (mount && mount->iovas.last - mount->iovas.start > last - first) {
        return;
    }
    if (old->table.kind && !avi_leads_to_same(old, entry)) {
        avi_note_unlinked_table(mappings, old->table.address);
    }
    if (agrees_entry(&comparison, first, last, entry, AVI_READ_WRITE)) {
        domain->stored += entry->shift ? last - first + 1 : 1;
        return;
    }
    domain->stored++;
    space = avi_address_space_of(mappings, attachment->device, 0);
    if (!agrees(&comparison, &space)) {
        finding = finding_for(&comparison, &space, title_of(&comparison, NULL));
        finding.store = &avi_current_store(mappings->tracker)->store;
        if (avi_knows_kernel(mappings->guest)) {
            report(&finding, &comparison);
        }
    }
}

void avi_check_freed_iovas(void *opaque, uint64_t tag, uint64_t first,
                           uint64_t last)
{
    AviMappings *mappings = opaque;

    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        const AviLink *root =
            mappings->tracker->devices[attachment->device].translation;
        Comparison comparison = { mappings, NULL, first, last };
        AviAddressSpace space;
        AviFinding finding;
        AviMoment moment;

        if (!root || root->user.id != avi_get(tag, AVI_TAG_DOMAIN)) {
            continue;
        }
        comparison.domain = paging_domain_of(mappings, attachment);
        if (comparison.domain && !agrees_absent(&comparison, first, last)) {
            space = avi_address_space_of(mappings, attachment->device, 0);
            finding = finding_for(&comparison, &space,
                                  "IOVA freed while it is still mapped");
            moment = avi_current_moment(mappings->checker);
            avi_add_moment(&finding, "freed", &moment);
            avi_add_range_fact(&finding, "asked", comparison.asked);
            avi_report(&finding, NULL);
        }
        return;
    }
}
