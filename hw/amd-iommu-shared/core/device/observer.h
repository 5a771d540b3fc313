/*
 * The callbacks through which the tracer and the checker observe the model
 *
 * The guest sees the same translations, events and counters with an observer as
 * without. Only AVI_REG_MARKERS differs, after avi_ask_for_markers().
 *
 * Observers are called in the order in which they were attached. Any
 * function may be NULL. Each gets the @opaque that came with the observer.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_DEVICE_OBSERVER_H
#define AVI_DEVICE_OBSERVER_H

#include "../walk/walk.h"
#include "archive.h"
#include "markers.h"

/* What became of an event or a page request */
typedef enum AviLogResult {
    AVI_LOGGED,
    AVI_LOG_SUPPRESSED,
    AVI_LOG_OFF,
    AVI_LOG_OVERFLOWED,
    AVI_LOG_UNWRITABLE,
} AviLogResult;

/* Both masks and values are in their places in the register's quadword. */
typedef struct AviRegisterWrite {
    uint64_t offset;    /* of the quadword */
    uint64_t bytes;     /* a mask of those that were written */
    uint64_t value;
    uint64_t old;       /* what the register held */
} AviRegisterWrite;

typedef struct AviObserver {
    /* After a memory request's walk. @page is NULL if it faulted. */
    void (*translated)(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page);
    /* Instead of translated(), while the IOMMU is off */
    void (*passed_through)(void *opaque, const AviRequest *request);
    /* After an interrupt's walk, if the IOMMU is on */
    void (*interrupt_walked)(void *opaque, const AviWalk *walk, uint32_t data,
                             AviRemap result);
    /* When the access is really made, which may be well after its walk */
    void (*faulted)(void *opaque, const AviFault *fault, AviLogResult result);
    /* @entry is as the log holds it. */
    void (*page_requested)(void *opaque, const AviSource *source,
                           const uint64_t entry[2], AviLogResult result);
    /* Any of the three logs has written an entry there. */
    void (*logged)(void *opaque, uint64_t address);
    void (*buffer_held)(void *opaque, const AviRequest *request,
                        uint64_t length, const void *pointer);
    void (*buffer_released)(void *opaque, uint16_t device, const void *pointer);

    /* @walk is NULL for an entry that comes from a saved state. */
    void (*entry_cached)(void *opaque, const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry);
    void (*entry_used)(void *opaque, const AviWalk *walk,
                       const AviCacheEntry *entry, uint64_t address);
    /* It must not change the cache that @entry is leaving. */
    void (*entry_departs)(void *opaque, AviCacheEntry *entry, AviDeparture how);

    /* After a write to a register that holds state, before any command runs */
    void (*register_written)(void *opaque, const AviRegisterWrite *write);
    void (*register_read)(void *opaque, uint64_t offset, uint64_t bytes);

    /* The guest has enabled the command ring, which was off. */
    void (*ring_started)(void *opaque);
    /* The guest has written the ring's tail. */
    void (*commands_queued)(void *opaque, uint64_t old_tail);
    /* It may say who queued the command at @offset in the ring. */
    void (*name_caller)(void *opaque, uint64_t offset, AviCaller *caller);
    /* Before anything is dropped; not if fault injection drops the command */
    void (*invalidation_begins)(void *opaque, const AviCommand *command);
    /* Before a completion wait stores or interrupts */
    void (*wait_begins)(void *opaque, const AviCommand *command);
    /* An ATS invalidation is about to go to @device. */
    void (*device_invalidated)(void *opaque, uint16_t device, uint32_t pasid,
                               AviBlock range);
    /* Any legal command, even one that fault injection has dropped */
    void (*command_done)(void *opaque, const AviCommand *command);

    /* For each marker of a kind that any observer has asked for */
    void (*marker)(void *opaque, const AviMarker *marker);

    /* Returns the time at which to call tick(), or AVI_NEVER. */
    uint64_t (*next_tick)(void *opaque);
    void (*tick)(void *opaque);

    /* A reset or a restore calls these three in turn. */
    void (*caches_ending)(void *opaque);
    void (*counters_ending)(void *opaque);
    void (*restarted)(void *opaque, bool is_restore);

    /* Saves or loads all that it knows. Loading comes after restarted(). */
    void (*archive)(void *opaque, AviArchive *archive);

    /* Called in reverse order of attachment, after the caches are freed */
    void (*free)(void *opaque);
} AviObserver;

/* Call these before the IOMMU's first use. */
void avi_observe(AviIommu *iommu, const AviObserver *observer, void *opaque);
/* Adds @kinds, a bit for each AviMarkerKind, to those offered to the guest. */
void avi_ask_for_markers(AviIommu *iommu, uint64_t kinds);
/* Gives the walk that translated() gets a journal, which takes time. */
void avi_ask_for_journal(AviIommu *iommu);

#endif
