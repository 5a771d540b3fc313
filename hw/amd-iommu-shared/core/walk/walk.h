/*
 * Walking the device, page and interrupt tables for one request
 *
 * Data: an AviWalk lasts for one request, and has a copy of its device table
 * entry (DTE). The AviWalker gives it the IOMMU's registers, caches and RAM.
 *
 * Invariants:
 * - A walk changes only caches, counters, and accessed and dirty bits. A dry
 *   run changes none of them, and uses no cached translation or directory.
 * - A walk that fails fills in its AviFault. Logging that is up to the caller.
 *
 * Locks: none. The host serialises walks, but CPUs write to the tables
 * meanwhile. So accessed and dirty bits are set by compare-and-swap, and a wide
 * entry is read until two reads agree. Both retry a bounded number of times.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_WALK_H
#define AVI_WALK_H

#include <string.h>
#include "../formats/request.h"
#include "journal.h"
#include "walker.h"

#define AVI_ALL_RIGHTS  (AVI_READ | AVI_WRITE | AVI_USER | AVI_EXECUTE)

/* Receives the entry that a dry run would have added to @cache. */
typedef struct AviCatch {
    AviCacheId cache;
    AviBlock block;     /* set the tag, and for a directory the size */
    bool caught;
    AviCacheValue value;
} AviCatch;

struct AviWalk {
    AviWalker *walker;
    AviSource source;
    uint16_t flags;     /* AVI_FLAG_*, for a fault */
    uint64_t dte[AVI_DTE_WORDS];

    /* Use no cache, count nothing and write nothing. */
    bool is_dry_run;
    AviFault *fault;

    /* Of the stage that is under way, and the guest level that it serves */
    AviLookup lookup;
    unsigned guest_level;

    /* Optional */
    const AviRequest *request;
    AviPath *path;
    AviJournal *journal;
    AviCatch *catch;
};

/* What one stage of translation is asked for */
typedef struct AviAccess {
    uint64_t address;
    unsigned need;      /* rights without which it faults */
    bool dirtying;      /* mark the page dirty, if it is writable */
} AviAccess;

/* An entry of a table, as read */
typedef struct AviEntry {
    uint64_t address;   /* in system memory */
    uint64_t value;
    unsigned level;
} AviEntry;

/* The result of visiting one table entry */
typedef enum AviProgress {
    AVI_DESCENDED,
    AVI_ARRIVED,
    AVI_FAILED,
    AVI_RACED,          /* the entry changed under an update; look again */
} AviProgress;

/* Reads @table's entry. Moves @table down, or fills in @page, or faults. */
typedef AviProgress AviVisit(AviWalk *walk, AviAccess access, AviTarget *table,
                             AviEntry *entry, AviPage *page);

static inline bool avi_allows(uint64_t rights, unsigned need)
{
    return (rights & need) == need;
}

static inline unsigned avi_host_rights(uint64_t entry)
{
    return (entry & AVI_HOST_IR ? AVI_READ : 0) |
           (entry & AVI_HOST_IW ? AVI_WRITE : 0) | AVI_USER | AVI_EXECUTE;
}

static inline unsigned avi_guest_rights(uint64_t entry)
{
    return AVI_READ | (entry & AVI_GUEST_WRITE ? AVI_WRITE : 0) |
           (entry & AVI_GUEST_USER ? AVI_USER : 0) |
           (entry & AVI_GUEST_NX ? 0 : AVI_EXECUTE);
}

static inline bool avi_walk_has(const AviWalk *walk, uint64_t efr_flag)
{
    return walk->walker->efr & efr_flag;
}

static inline bool avi_walk_enabled(const AviWalk *walk, uint64_t control_flag)
{
    return walk->walker->state->control & control_flag;
}

static inline bool avi_walk_read(const AviWalk *walk, uint64_t address,
                                 uint64_t *words, unsigned count)
{
    return walk->walker->read(walk->walker->ram, address, words, count);
}

static inline void avi_walk_count(AviWalk *walk, AviCounter counter)
{
    if (!walk->is_dry_run) {
        avi_count(walk->walker, counter, &walk->source);
    }
}

/* walk.c. Each avi_fail function fills in the fault, and returns false. */
bool avi_fail(AviWalk *walk, AviReason reason, uint64_t address);
bool avi_fail_at(AviWalk *walk, AviReason reason, uint64_t address,
                 const AviEntry *entry);
bool avi_fail_cached(AviWalk *walk, AviReason reason, uint64_t address,
                     unsigned level);
bool avi_read_whole(const AviWalk *walk, uint64_t address, uint64_t *words,
                    unsigned count);
bool avi_read_entry(AviWalk *walk, AviStage stage, AviEntry *entry);
bool avi_set_entry_bits(AviWalk *walk, const AviEntry *entry, uint64_t bits);
bool avi_descend(AviWalk *walk, AviVisit *visit, AviAccess access,
                 AviTarget table, AviPage *page);
AviCacheEntry *avi_walk_lookup(AviWalk *walk, AviCacheId cache, uint64_t tag,
                               uint64_t address);
void avi_walk_use(AviWalk *walk, AviCacheId cache, AviCacheEntry *entry,
                  uint64_t address);
void avi_walk_miss(AviWalk *walk, AviCacheId cache, const AviCacheEntry *unfit);
void avi_walk_remember(AviWalk *walk, AviCacheId cache, AviBlock block,
                       AviCacheValue value);

/* device-table.c: fills in walk->dte and the domain, whether or not legal */
bool avi_fetch_dte(AviWalk *walk, uint64_t address);
/* Judges the half for memory requests. interrupts.c judges the other. */
bool avi_check_dte(AviWalk *walk, uint64_t address);
bool avi_guest_translation_is_on(const AviWalk *walk);
bool avi_dte_has_giov(const AviWalk *walk);

/* host-walk.c and guest-walk.c. Neither applies the DTE's IR and IW. */
bool avi_host_translate(AviWalk *walk, AviAccess access, AviPage *page);
bool avi_guest_translate(AviWalk *walk, AviAccess access, AviPage *page);
unsigned avi_guest_levels(const AviWalk *walk);

/* request.c */
AviOutcome avi_walk_request(AviWalk *walk, const AviRequest *request,
                            AviPage *page);

/* interrupts.c: for a walk that has its device, and AVI_FLAG_I */
AviRemap avi_walk_interrupt(AviWalk *walk, uint64_t address, uint32_t data,
                            AviInterrupt *interrupt);

#endif
