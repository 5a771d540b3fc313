/*
 * Table entries that are illegal, forbidden or absent when a request meets them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define ERRATUM_SHIFT 39

enum { MEMORY = 1, INTERRUPTS = 2 };

typedef struct OpenDevices {
    AviChecker *checker;
    uint8_t reported[UINT16_MAX + 1];   /* or else each DMA would be a repeat */
} OpenDevices;

static void faulted(void *opaque, const AviFault *fault, AviLogResult result)
{
    const char *reason = avi_reason_text(fault->reason);
    AviFinding finding = {
        ((OpenDevices *)opaque)->checker, AVI_RULE_ILLEGAL_ENTRY, NULL,
        &fault->source, avi_block(0, fault->address, AVI_PAGE_SHIFT)
    };

    switch (fault->reason) {
    case AVI_DTE_RESERVED_BIT:
    case AVI_DTE_RESERVED_VALUE:
    case AVI_DTE_BAD_MODE:
        finding.title = "illegal device table entry";
        avi_report(&finding, "%s", reason);
        break;
    case AVI_INTERRUPT_BAD_ENTRY:
        finding.title = "illegal interrupt entry";
        avi_report(&finding, "%s", reason);
        break;
    case AVI_RESERVED_BIT:
    case AVI_BAD_NEXT_LEVEL:
    case AVI_BAD_PAGE_SIZE:
    case AVI_MISALIGNED_PAGE:
        finding.title = "illegal page table entry";
        avi_report(&finding, "%s (level %u entry 0x%" PRIx64 ")", reason,
                   fault->level, fault->entry);
        break;
    default:
        break;
    }
}

static bool overlaps_interrupts(uint64_t first, unsigned shift)
{
    return first <= AVI_INTERRUPT_LAST &&
           (first | avi_offset_mask(shift)) >= AVI_INTERRUPT_FIRST;
}

static void entry_cached(void *opaque, const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry)
{
    const AviTarget *target = &entry->value.target;
    AviBlock block = entry->block;
    const char *title;

    if (!walk || cache != AVI_CACHE_TRANSLATION ||
        (target->rights & AVI_ABSENT)) {
        return;
    }
    if (block.shift == ERRATUM_SHIFT) {
        title = "page of 512 GiB";
    } else if (overlaps_interrupts(target->address, block.shift)) {
        title = "page that leads to the interrupt range";
    } else if (!(block.tag & AVI_TAG_GUEST) &&
               overlaps_interrupts(block.address, block.shift)) {
        title = "page that lies over the interrupt range";
    } else {
        return;
    }
    avi_report(&(AviFinding) {
        ((OpenDevices *)opaque)->checker, AVI_RULE_FORBIDDEN_PAGE, title,
        &walk->source, block
    }, "it is mapped to 0x%" PRIx64, target->address);
}

static void report_open(OpenDevices *open, const AviWalk *walk, unsigned what)
{
    open->reported[walk->source.device] |= what;
    avi_report(&(AviFinding) {
        open->checker, AVI_RULE_OPEN_DEVICE,
        what == MEMORY ? "DMA passed unchecked" : "interrupt passed unchecked",
        &walk->source
    }, "its device table entry has %s=0", what == MEMORY ? "V" : "IV");
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    OpenDevices *open = opaque;
    AVI_UNINITIALIZED AviWalk own;

    /* In the exclusion range, a walk may not have fetched the entry. */
    if (page && !(walk->dte[0] & AVI_DTE0_V) &&
        !(open->reported[request->device] & MEMORY) &&
        !avi_peek_dte(open->checker->iommu, request->device, &own)) {
        report_open(open, walk, MEMORY);
    }
}

static void interrupt_walked(void *opaque, const AviWalk *walk, uint32_t data,
                             AviRemap result)
{
    OpenDevices *open = opaque;

    if (result == AVI_REMAP_UNCHANGED && !(walk->dte[2] & AVI_DTE2_IV) &&
        !(open->reported[walk->source.device] & INTERRUPTS)) {
        report_open(open, walk, INTERRUPTS);
    }
}

const AviCheck avi_check_entries = { sizeof(OpenDevices), {
    .faulted = faulted,
    .entry_cached = entry_cached,
    .translated = translated,
    .interrupt_walked = interrupt_walked,
} };
