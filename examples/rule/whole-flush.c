/*
 * An example of a rule: a driver flushes a whole address space
 *
 * That is legal, but it throws away translations that are still good.
 * docs/extending.md says how to add this file to the checker.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

static void command_done(void *checker, const AviCommand *command)
{
    /* One finding for each domain and stack. The rest count as its repeats. */
    AviFinding finding = {
        checker, AVI_RULE_WHOLE_FLUSH, "whole address space flushed",
        .source = &command->source, .command = command,
    };

    if (command->opcode == AVI_INVALIDATE_IOMMU_PAGES &&
        command->range.shift == AVI_WHOLE_RANGE) {
        avi_add_number(&finding, "translations_lost",
                       command->dropped[AVI_CACHE_TRANSLATION]);
        avi_report(&finding, "a flush of only what was unmapped would do");
    }
}

const AviCheck avi_check_whole_flush = {
    .observer.command_done = command_done,
};
