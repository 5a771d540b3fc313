/*
 * Entries that a CPU and the IOMMU share, and would read differently
 *
 * Only host tables can differ: a guest table has the CPU's own format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "state.h"

/* In a directory entry: what lies below is a CPU's too. Hardware ignores it. */
#define MOUNT_MARK  AVI_BIT(1)

static const char *const linux_uses[64] = {
    [9] = "special pages",
    [10] = "userfaultfd write protection",
    [11] = "soft-dirty tracking",
    [57] = "device memory (devmap)",
    [58] = "the saved dirty bit",
    [59] = "protection keys",
    [60] = "protection keys",
};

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

static void add_bits(GString *json, uint64_t bits)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (; bits; bits &= bits - 1) {
        unsigned bit = __builtin_ctzll(bits);

        g_string_append_printf(text, "%sbit %u is set, which ",
                               text->len ? "; " : "", bit);
        if (linux_uses[bit]) {
            g_string_append_printf(text, "Linux uses for %s", linux_uses[bit]);
        } else {
            g_string_append(text, "a CPU ignores");
        }
        g_string_append(text, AVI_BIT(bit) & AVI_HOST_NEXT_LEVEL ?
                        " and the IOMMU reads as NextLevel" :
                        " and the IOMMU reserves");
    }
    avi_add_text(json, "note", "%s", text->str);
}

static void report(AviChecker *checker, const AviWalk *walk, uint64_t address,
                   const AviStep *step)
{
    uint64_t bits = software_bits(step);
    AviBlock block = avi_block(0, address, avi_level_shift(step->level));
    AviFindingKey key = {
        bits ? "software-bit" : "two-readings",
        bits ? "software bit in a shared entry" :
               "CPU and IOMMU read a shared entry differently",
        walk->source, { bits, step->level }
    };
    GString *json = avi_begin_finding(checker, &key, block);
    g_autofree char *as_cpu = NULL;
    g_autofree char *as_iommu = NULL;

    if (!json) {
        return;
    }
    as_cpu = avi_describe_as_cpu(step);
    as_iommu = avi_describe_as_iommu(step);
    avi_add_text(json, "present", "level %u entry 0x%" PRIx64 " at 0x%" PRIx64,
                 step->level, step->entry, step->address);
    avi_add_text(json, "as_cpu", "%s", as_cpu);
    avi_add_text(json, "as_iommu", "%s", as_iommu);
    if (bits) {
        add_bits(json, bits);
    }
    avi_end_finding(checker, &key, block, json);
}

/* A walk of its own, since the request's may have begun below the mark. */
void avi_check_shared_entries(AviChecker *checker, const AviWalk *walk,
                              const AviRequest *request)
{
    const AviPath *path = &checker->path;
    unsigned mark_level = 0, previous_level = 0;
    AviEvidence unused;

    if (!(walk->dte[0] & AVI_DTE0_MODE)) {
        return;
    }
    avi_verify_request(checker, request, &unused);

    for (const AviStep *step = path->steps; step < path->steps + path->length;
         previous_level = step++->level) {
        /* A nested request makes several host walks. */
        if (step->stage != AVI_STAGE_HOST || step->level >= previous_level) {
            mark_level = 0;
        }
        if (step->stage != AVI_STAGE_HOST ||
            !(step->entry & AVI_ENTRY_PRESENT)) {
            continue;
        }

        if (!mark_level) {
            mark_level = step->entry & MOUNT_MARK ? step->level : 0;
        } else if (software_bits(step) || readings_differ(step)) {
            report(checker, walk, request->address, step);
            return;
        }
    }
}
