/*
 * A directory that was unlinked, and invalidated by only a part of its span
 *
 * Hardware may not take that for enough, even where strict-pde lets the model.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

static void check_directory(const AviCacheEntry *entry, void *opaque)
{
    AviChecker *checker = opaque;
    const AviRecord *command = &checker->tracer->last_command;
    const AviPending *pending = avi_pending_of(entry);
    AviFinding finding = {
        checker, AVI_RULE_PARTIAL_DIRECTORY, "directory invalidated in part",
        &pending->source, entry->block, AVI_NAMES_NO_DEVICE,
        &pending->blamed.store
    };

    if (entry->block.shift <= command->shift || !avi_has_store(pending)) {
        return;
    }
    if (avi_is_new(&finding)) {
        avi_add_required(&finding, pending);
        avi_add_command(&finding, command, "part-of-span");
    }
    avi_report(&finding, NULL);
}

static void command_done(void *opaque, const AviCommand *command)
{
    AviChecker *checker = opaque;

    /* A directory that is larger than the range holds its first address. */
    if (command->opcode == AVI_INVALIDATE_IOMMU_PAGES &&
        (command->raw[1] & AVI_CMD1_PDE)) {
        avi_cache_foreach_overlapping(
            checker->tracker->pending_in[AVI_CACHE_DIRECTORY],
            avi_tag(command->source.domain, command->source.pasid),
            command->range.address, command->range.address, check_directory,
            checker);
    }
}

const AviCheck avi_check_partial_flushes = {
    .observer.command_done = command_done,
};
