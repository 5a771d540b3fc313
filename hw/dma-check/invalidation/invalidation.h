/*
 * The tracker of invalidations, as the host sees it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_INVALIDATION_INVALIDATION_H
#define DMA_CHECK_INVALIDATION_INVALIDATION_H

#include "../report/finding.h"

/* A CPU's store of up to 16 bytes, within one page */
typedef struct AviCpuStore {
    uint64_t address;
    unsigned size;
    /* The aligned quadwords that it touches */
    uint64_t before[3];
    uint64_t after[3];
    /* Equal for stores by one instruction on one stack; 0 if unknown */
    uint64_t site;
    uint64_t stack_pointer; /* 0 if unknown */
} AviCpuStore;

static inline unsigned avi_store_words(const AviCpuStore *store)
{
    return (store->address % 8 + store->size + 7) / 8;
}

/* Why the pending invalidations are being checked */
typedef enum AviOccasion {
    AVI_IN_PASSING,         /* the guest runs on, as in a periodic sweep */
    /* The guest has had its grace period to finish what it had begun. */
    AVI_SETTLED,
    AVI_SETTLED_FOR_GOOD,   /* and the run ends */
    /* With these the emulator exits. They are ignored if the run has ended. */
    AVI_POWERED_OFF,        /* by the guest */
    AVI_CRASHED,            /* the guest has reset the machine */
    AVI_CUT_SHORT,          /* by the host, at any instruction */
} AviOccasion;

void avi_attach_tracker(AviChecker *checker);
/* The host calls this if it will report stores with avi_check_store(). */
void avi_watch_stores(AviChecker *checker);
/* Just after a store to a watched page, while that CPU is the current one */
void avi_check_store(AviChecker *checker, const AviCpuStore *store);
/* Just before a load from the page that was given to watch_loads() */
void avi_check_load(AviChecker *checker);
/* For a host that also calls avi_code_reached(), if the guest is described */
void avi_watch_calls(AviChecker *checker);

/*
 * Verifies every cached entry, and reports the invalidations that are due.
 * Returns the run time at which the oldest of the others became pending, or
 * AVI_NEVER. That leaves out those that are dormant or have no deadline.
 */
uint64_t avi_check_now(AviChecker *checker, AviOccasion occasion);

#endif
