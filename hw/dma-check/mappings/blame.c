/*
 * The facts that findings about mappings share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* The function has left the stack, so its frame is put back on top. */
void avi_add_call(AviFinding *finding, const AviCoreCall *call, AviView *view)
{
    AviGuest *guest = view->guest;
    AviMoment moment = {
        avi_now(guest->iommu),
        { .cpu = guest->tracer->host->cpu(guest->iommu->opaque) }
    };
    AviBacktrace backtrace;

    avi_unwind(view, &backtrace);
    backtrace.own_depth = MIN(backtrace.own_depth + 1, AVI_MAX_FRAMES);
    backtrace.depth = backtrace.own_depth;
    memmove(backtrace.frames + 1, backtrace.frames,
            (backtrace.depth - 1) * sizeof(*backtrace.frames));
    backtrace.frames[0] = (AviFrame) {
        call->function, avi_code_at(view, call->function)
    };
    moment.caller.stack = avi_record_stack(guest, &backtrace);
    avi_add_moment(finding, "returned", &moment);
}

void avi_add_range_fact(AviFinding *finding, const char *name,
                        const AviRange *range)
{
    if (range) {
        AVI_ADD_FACT(finding, name, range->is_mount ? "mount" : "pages",
                     { "first", range->iovas.start },
                     { "last", range->iovas.last },
                     { "target", range->target }, { "rights", range->rights });
    } else {
        avi_add_text(finding, name, "nothing");
    }
}
