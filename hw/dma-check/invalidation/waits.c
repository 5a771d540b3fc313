/*
 * Deciding when the driver knows that a completion wait is over
 *
 * The model runs a wait at once, while the CPU is still writing the ring's
 * tail. A driver that never polled would therefore seem right. So unless the
 * wait raises an interrupt, we take it for finished only when a CPU then loads
 * from its semaphore's page, or reads the ring's head or the status register.
 *
 * A wait can also run later, as with command-delay-ns. That one is finished at
 * once. We hear of a load just before it happens, so the load that sees the
 * semaphore change may already have been reported, and no other would follow.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

static void commands_queued(void *opaque, uint64_t old_tail)
{
    AviTracker *tracker = opaque;

    tracker->state.ring_was_idle =
        old_tail == tracker->iommu->state.commands.head;
}

/* The first wait on a page counts at once, since TLBs may still skip us. */
static bool awaits_load(AviTracker *tracker, const AviCommand *command)
{
    const AviGuest *guest = tracker->guest;
    uint64_t page = command->raw[0] & AVI_ADDRESS;

    if (!tracker->call_log || (command->raw[0] & AVI_WAIT0_INTERRUPT) ||
        !tracker->state.ring_was_idle ||
        guest->tracer->host->cpu(tracker->iommu->opaque) == AVI_NO_CPU) {
        return false;
    }
    if (page != tracker->semaphore_page) {
        tracker->semaphore_page = page;
        guest->host->watch_loads(guest->opaque, page);
        return false;
    }
    return true;
}

void avi_complete_waited(AviTracker *tracker)
{
    if (tracker->state.completed_up_to < tracker->state.waited_up_to) {
        avi_check_owners(tracker);
        avi_complete(tracker, tracker->state.waited_up_to);
    }
}

static void wait_begins(void *opaque, const AviCommand *command)
{
    AviTracker *tracker = opaque;

    /* Nobody can know when a wait without either has completed. */
    if (command->raw[0] & (AVI_WAIT0_STORE | AVI_WAIT0_INTERRUPT)) {
        tracker->state.waited_up_to = tracker->state.history_length;
        if (!awaits_load(tracker, command)) {
            avi_complete_waited(tracker);
        }
    }
}

void avi_check_load(AviChecker *checker)
{
    avi_complete_waited(checker->tracker);
}

static void register_read(void *tracker, uint64_t offset, uint64_t bytes)
{
    if (offset == AVI_REG_COMMAND_HEAD || offset == AVI_REG_STATUS) {
        avi_complete_waited(tracker);
    }
}

/* A restored machine may be about to poll, with no page watched as yet. */
static void archive_waits(void *opaque, AviArchive *archive)
{
    AviTracker *tracker = opaque;

    AVI_ARCHIVE(archive, tracker->semaphore_page);
    if (avi_is_loading(archive) && tracker->semaphore_page) {
        tracker->guest->host->watch_loads(tracker->guest->opaque,
                                          tracker->semaphore_page);
    }
}

const AviObserver avi_waits_observer = {
    .commands_queued = commands_queued,
    .wait_begins = wait_begins,
    .register_read = register_read,
    .archive = archive_waits,
};
