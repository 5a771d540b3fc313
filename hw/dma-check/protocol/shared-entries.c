/*
 * Entries of host tables that a CPU reads too, as those of a morsel are
 *
 * They are the entries below a directory entry with AVI_MOUNT_MARK. A guest
 * table needs no such check, since it has the CPU's own format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define REGION_SHIFT    21

/* The last 2 MiB in which a walk met no mark, while no directory has changed */
typedef struct Unshared {
    AviChecker *checker;
    AviBlock region;
} Unshared;

/* Bits that are free to a CPU's software, and not to the IOMMU */
static uint64_t software_bits(const AviStep *step)
{
    if (step->level == 1) {
        return step->entry & (AVI_HOST_LEAF_MBZ | AVI_HOST_NEXT_LEVEL);
    }
    return step->entry & (avi_guest_is_leaf(step->entry, step->level) ?
                          AVI_HOST_LEAF_MBZ : AVI_HOST_DIRECTORY_MBZ);
}

static bool readings_differ(const AviStep *step)
{
    unsigned next_level = avi_get(step->entry, AVI_HOST_NEXT_LEVEL);

    /* To the IOMMU that is no mapping at all, whatever its shape. */
    if (!(step->entry & (AVI_HOST_IR | AVI_HOST_IW))) {
        return false;
    }
    if (!avi_guest_is_leaf(step->entry, step->level)) {
        return next_level != step->level - 1 ||
               (step->entry & avi_guest_reserved(step->entry, step->level));
    }
    return next_level ||
           (step->level > 1 && (step->entry & AVI_GUEST_LARGE_PAT));
}

static void report(AviChecker *checker, const AviWalk *walk,
                   const AviStep *step)
{
    uint64_t bits = software_bits(step);
    g_autofree char *as_cpu = avi_describe_as_cpu(step);
    g_autofree char *as_iommu = avi_describe_as_iommu(step);
    AviFinding finding = {
        checker, bits ? AVI_RULE_SOFTWARE_BIT : AVI_RULE_TWO_READINGS,
        bits ? "software bit in a shared entry" :
               "CPU and IOMMU read a shared entry differently", &walk->source,
        avi_block(0, walk->request->address, avi_level_shift(step->level)),
        .variant = bits | step->level
    };

    AVI_ADD_FACT(&finding, "present", NULL, { "level", step->level },
                 { "entry", step->entry }, { "address", step->address });
    avi_add_text(&finding, "as_cpu", as_cpu);
    avi_add_text(&finding, "as_iommu", as_iommu);
    if (bits) {
        AVI_ADD_FACT(&finding, "note", NULL, { "software_bits", bits });
    }
    avi_report(&finding, NULL);
}

/* Walks anew, since the request's own walk may have begun below the mark. */
static bool check_path(AviChecker *checker, const AviWalk *walk)
{
    unsigned previous_level = 0;
    bool is_shared = false, has_met_mark = false;
    AVI_UNINITIALIZED AviPath path;
    AviFault fault;
    AviPage page;

    avi_explain(checker->iommu, walk->request, &path, &page, &fault);
    for (const AviStep *step = path.steps; step < path.steps + path.length;
         previous_level = step++->level) {
        /* A nested request makes several host walks. */
        is_shared &= step->stage == AVI_STAGE_HOST &&
                     step->level < previous_level;
        if (step->stage != AVI_STAGE_HOST ||
            !(step->entry & AVI_ENTRY_PRESENT)) {
            continue;
        }
        if (is_shared && (software_bits(step) || readings_differ(step))) {
            report(checker, walk, step);
            break;
        }
        is_shared |= !!(step->entry & AVI_MOUNT_MARK);
        has_met_mark |= is_shared;
    }
    return has_met_mark;
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    Unshared *unshared = opaque;
    uint8_t lookup = walk->lookup.flags;
    AviBlock region = avi_block(walk->source.domain, request->address,
                                REGION_SHIFT);
    bool has_cached_path = (lookup & AVI_LOOKUP_DIRECTORY_HIT) &&
                           !(walk->flags & AVI_FLAG_GN);

    if (!(lookup & AVI_LOOKUP_MADE) || (lookup & AVI_LOOKUP_PAGE_HIT) ||
        !(walk->dte[0] & AVI_DTE0_MODE) ||
        (has_cached_path && unshared->region.shift &&
         unshared->region.tag == region.tag &&
         unshared->region.address == region.address)) {
        return;
    }
    if (!check_path(unshared->checker, walk) && !(walk->flags & AVI_FLAG_GN)) {
        unshared->region = region;
    }
}

static void entry_cached(void *opaque, const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry)
{
    if (cache == AVI_CACHE_DIRECTORY) {
        ((Unshared *)opaque)->region.shift = 0;
    }
}

const AviCheck avi_check_shared_entries = { sizeof(Unshared), {
    .translated = translated,
    .entry_cached = entry_cached,
} };
