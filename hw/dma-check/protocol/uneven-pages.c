/*
 * The slots of a page with NextLevel 7 do not all hold the same entry
 *
 * They are written one at a time, so they may differ for a moment. A page that
 * is uneven when it is cached is looked at again a little later.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define MAX_UNEVEN      256
#define GRACE_DIVISOR   10
/* The other bits are ignored, or are the IOMMU's to set. */
#define COMPARED (AVI_ENTRY_PRESENT | AVI_HOST_NEXT_LEVEL | AVI_ADDRESS | \
                  AVI_BITS(62, 52))

/* The first slot that differs from the one that a walk used */
typedef struct OddSlot {
    uint64_t slot;
    uint64_t entry;
    uint64_t expected;
} OddSlot;

typedef struct UnevenPage {
    AviSource source;
    uint64_t address;
    uint64_t due;   /* a run time */
    OddSlot odd;
} UnevenPage;

typedef struct UnevenPages {
    AviChecker *checker;
    unsigned count;
    UnevenPage all[MAX_UNEVEN];  /* the oldest first */
} UnevenPages;

static bool find_odd_slot(AviIommu *iommu, uint16_t device, uint64_t address,
                          OddSlot *odd)
{
    uint64_t entries[1 << AVI_INDEX_BITS], first;
    const AviStep *leaf;
    unsigned count;
    AviFault fault;
    AviPath path;
    AviPage page;
    AviWalk walk;

    if (!avi_peek_dte(iommu, device, &walk) ||
        avi_get(walk.dte[0], AVI_DTE0_MODE) > AVI_HOST_MAX_LEVELS) {
        return false;
    }
    path.length = 0;
    walk.path = &path;
    walk.fault = &fault;
    if (!avi_host_translate(&walk, (AviAccess) { address }, &page) ||
        !path.length) {
        return false;
    }

    leaf = &path.steps[path.length - 1];
    count = 1 << (page.shift - avi_level_shift(leaf->level));
    first = leaf->address & -(count * sizeof(*entries));
    if (!avi_walk_read(&walk, first, entries, count)) {
        return false;
    }
    for (unsigned i = 0; i < count; i++) {
        if ((entries[i] ^ leaf->entry) & COMPARED) {
            *odd = (OddSlot) {
                first + i * sizeof(*entries), entries[i], leaf->entry
            };
            return true;
        }
    }
    return false;
}

static void entry_cached(void *opaque, const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry)
{
    UnevenPages *pages = opaque;
    AviChecker *checker = pages->checker;
    AviBlock block = entry->block;
    UnevenPage page;

    if (!walk || cache != AVI_CACHE_TRANSLATION ||
        (block.tag & AVI_TAG_GUEST) ||
        block.shift == avi_level_shift(avi_shift_level(block.shift))) {
        return;
    }
    page = (UnevenPage) { walk->source, block.address };
    if (walk->request && !(walk->flags & AVI_FLAG_GN)) {
        page.address = walk->request->address;
    }
    if (!find_odd_slot(checker->iommu, walk->source.device, page.address,
                       &page.odd)) {
        return;
    }
    if (pages->count == MAX_UNEVEN) {
        avi_note_unchecked(checker, "more than 256 large pages at a time whose "
                           "slots differed");
        return;
    }
    page.due = avi_run_time(checker) +
                  checker->options.grace_ns / GRACE_DIVISOR;
    pages->all[pages->count++] = page;
}

static uint64_t next_tick(void *opaque)
{
    UnevenPages *pages = opaque;

    return pages->count ?
           avi_tick_for_run_time(pages->checker, pages->all[0].due) :
           AVI_NEVER;
}

static void look_again(AviChecker *checker, const UnevenPage *page)
{
    OddSlot now;

    if (find_odd_slot(checker->iommu, page->source.device, page->address,
                      &now) && !memcmp(&now, &page->odd, sizeof(now))) {
        avi_report(&(AviFinding) {
            checker, AVI_RULE_UNEVEN_PAGE, "the slots of a large page differ",
            &page->source, avi_block(0, page->address, AVI_PAGE_SHIFT)
        }, "its entry is 0x%" PRIx64 ", but the slot at 0x%" PRIx64 " holds 0x%"
           PRIx64, now.expected, now.slot, now.entry);
    }
}

static void tick(void *opaque)
{
    UnevenPages *pages = opaque;
    UnevenPage *all = pages->all;

    while (pages->count && all->due <= avi_run_time(pages->checker)) {
        look_again(pages->checker, all);
        memmove(all, all + 1, --pages->count * sizeof(*all));
    }
}

static void restarted(void *opaque, bool is_restore)
{
    ((UnevenPages *)opaque)->count = 0;
}

const AviCheck avi_check_uneven_pages = { sizeof(UnevenPages), {
    .entry_cached = entry_cached,
    .next_tick = next_tick,
    .tick = tick,
    .restarted = restarted,
} };
