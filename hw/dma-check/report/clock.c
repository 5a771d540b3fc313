/*
 * Run time, and the grace period for flushes that no event makes due
 *
 * Run time is time in which each CPU has either executed the guest or been idle
 * by the guest's choice. Virtual time will not do, since it also passes while a
 * busy host keeps a CPU from running.
 *
 * A kernel that crashes is not to blame for the flushes that it had queued, and
 * its crash kernel may take many grace periods to boot. So where another kernel
 * may take over, a grace period is over only once the IOMMU's driver has shown
 * that it is alive, by sending any command after that period.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "checker.h"

/* So that a guest which stands still does not keep the host's timer busy */
#define MIN_WAIT_NS 1000000

void avi_add_run_time(AviChecker *checker, uint64_t nanoseconds)
{
    checker->clock.is_given = true;
    checker->clock.run_time += nanoseconds;
}

uint64_t avi_run_time(const AviChecker *checker)
{
    return checker->clock.is_given ? checker->clock.run_time :
                                     avi_now(checker->iommu);
}

uint64_t avi_tick_for_run_time(const AviChecker *checker, uint64_t run_time)
{
    uint64_t so_far = checker->clock.run_time;

    if (run_time == AVI_NEVER || !checker->clock.is_given) {
        return run_time;
    }
    return run_time <= so_far ? 0 :
           avi_now(checker->iommu) + MAX(run_time - so_far, MIN_WAIT_NS);
}

bool avi_grace_is_over(const AviChecker *checker, uint64_t since)
{
    uint64_t until = checker->options.expects_takeover ?
                     checker->clock.driver_seen_at : avi_run_time(checker);

    return until >= since && until - since >= checker->options.grace_ns;
}

void avi_note_driver_alive(AviChecker *checker)
{
    checker->clock.driver_seen_at = avi_run_time(checker);
}
