/*
 * Which call is to blame, and the facts that findings about mappings share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

const AviCoreCall *avi_current_call(AviMappings *mappings)
{
    AVI_FOREACH_ITEM(AviCoreCall, call, mappings->calls) {
        if (avi_is_within(mappings->guest, call->slot)) {
            return call;
        }
    }
    return NULL;
}

/* The function has left the stack, so its frame is put back on top. */
AviMoment avi_moment_of_return(const AviCoreCall *call, AviView *view)
{
    AviBacktrace backtrace;

    avi_unwind(view, &backtrace);
    backtrace.own_depth = MIN(backtrace.own_depth + 1, AVI_MAX_FRAMES);
    memmove(backtrace.frames + 1, backtrace.frames,
            (backtrace.own_depth - 1) * sizeof(*backtrace.frames));
    backtrace.frames[0] = (AviFrame) {
        call->function, avi_code_at(view, call->function)
    };
    return avi_moment_with(view->guest, &backtrace);
}

void avi_add_call(AviFinding *finding, const AviCoreCall *call, AviView *view)
{
    AviMoment moment = avi_moment_of_return(call, view);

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
