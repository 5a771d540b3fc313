/*
 * Rules on how a driver programs the IOMMU: its registers, rings and entries
 *
 * Data: each file is one AviCheck, with a state of its own. None uses another.
 *
 * Invariants: they need only the model's events, so they hold for any guest and
 * under KVM too. A state that a driver passes through while it sets things up
 * is reported only once a request meets it, or after the grace period.
 *
 * Locks: the IOMMU's lock is held for every call.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_PROTOCOL_PROTOCOL_H
#define DMA_CHECK_PROTOCOL_PROTOCOL_H

#include "../report/finding.h"

/* The control bits that @write has turned on, if it is to that register */
static inline uint64_t avi_controls_set(AviChecker *checker,
                                        const AviRegisterWrite *write)
{
    return write->offset == AVI_REG_CONTROL ?
           checker->iommu->state.control & ~write->old : 0;
}

/* Whether @store has happened, and its grace period is over */
static inline bool avi_is_long_ago(AviChecker *checker, const AviStore *store)
{
    return store->kind && avi_grace_is_over(checker, store->run_time);
}

#endif
