/*
 * Which of the commands that the guest has sent cover a pending invalidation
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* How far after a store to look for the command that was sent for it */
#define MAX_UNWAITED    4096

static bool covers_domain(const AviCommand *command, const AviCacheEntry *entry)
{
    const AviTarget *root = &entry->value.target;
    bool is_guest = !root->level;
    unsigned span = is_guest ? AVI_WHOLE_RANGE :
                    MIN(avi_level_shift(root->level + 1), AVI_WHOLE_RANGE);

    return command->opcode == AVI_INVALIDATE_IOMMU_ALL ||
           (command->opcode == AVI_INVALIDATE_IOMMU_PAGES &&
            avi_host_tag(command->source.domain) == entry->block.tag &&
            (is_guest || command->source.pasid == AVI_NO_PASID) &&
            (command->raw[1] & AVI_CMD1_PDE) && !command->range.address &&
            command->range.shift >= span);
}

bool avi_covers(const AviCommand *command, const AviPending *pending)
{
    AviBlock range = command->range;

    switch (pending->cache) {
    case AVI_CACHE_DOMAIN:
        return covers_domain(command, pending->entry);
    case AVI_CACHE_ATS:
        range.tag = avi_tag(command->source.device, command->source.pasid);
        return command->opcode == AVI_INVALIDATE_IOTLB_PAGES &&
               avi_ats_covers(range, pending->entry->block);
    default:
        return avi_command_covers(command, pending->cache,
                                  pending->entry->block);
    }
}

bool avi_is_sent(AviTracker *tracker, const AviPending *pending)
{
    uint64_t first = MAX(pending->first_command,
                         tracker->state.completed_up_to);
    uint64_t end = MIN(tracker->state.history_length, first + MAX_UNWAITED);

    for (uint64_t i = first; i < end; i++) {
        AviCommand command = avi_recorded_command(avi_history_at(tracker, i));

        if (command.injection != AVI_INJECT_DROP &&
            avi_covers(&command, pending)) {
            return true;
        }
    }
    return false;
}
