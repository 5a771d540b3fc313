/*
 * amd-iommu-shared: the files of records, which are the trace and any others
 *
 * A file begins when the machine first runs, is written within 50 ms of a
 * record, and lacks its end record if it was cut short. The trace is opened
 * last and written last, since it may be a pipe that nobody reads.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "system/runstate.h"
#include "device.h"

#define FLUSH_DELAY_MS  50

struct AviOutput {
    AviDevice *device;
    AviTraceFile *file;
    bool has_ended;
    AviOutput *next;
};

#define FOREACH_OUTPUT(output, s) \
    for (AviOutput *output = (s)->outputs; output; output = output->next)

static void flush_timer_expired(void *opaque)
{
    AviDevice *s = opaque;

    QEMU_LOCK_GUARD(&s->lock);
    s->is_flush_due = false;
    FOREACH_OUTPUT(output, s) {
        if (avi_trace_file_has_begun(output->file)) {
            avi_trace_file_push(output->file);
        }
    }
}

static void run_state_changed(void *opaque, bool running, RunState state)
{
    AviDevice *s = opaque;

    QEMU_LOCK_GUARD(&s->lock);
    FOREACH_OUTPUT(output, s) {
        if (running && !avi_trace_file_has_begun(output->file)) {
            avi_trace_file_sync(output->file);
        }
    }
}

AviOutput *avi_open_output(AviDevice *s, const char *role, const char *path,
                           GBytes *header, Error **errp)
{
    AviTraceFile *file = avi_trace_file_open(role, path,
                                             s->properties.trace_append, header,
                                             errp);
    AviOutput **end = &s->outputs;

    g_bytes_unref(header);
    if (!file) {
        return NULL;
    }
    if (!s->outputs) {
        s->flush_timer = timer_new_ms(QEMU_CLOCK_REALTIME, flush_timer_expired,
                                      s);
        qemu_add_vm_change_state_handler(run_state_changed, s);
    }
    while (*end) {
        end = &(*end)->next;
    }
    *end = g_new(AviOutput, 1);
    **end = (AviOutput) { s, file };
    return *end;
}

void avi_output_add(AviOutput *output, const AviRecord *record)
{
    if (!output || output->has_ended) {
        return;
    }
    if (!output->device->is_flush_due) {
        output->device->is_flush_due = true;
        timer_mod(output->device->flush_timer,
                  qemu_clock_get_ms(QEMU_CLOCK_REALTIME) + FLUSH_DELAY_MS);
    }
    avi_trace_file_add(output->file, record);
}

uint64_t avi_output_sync(AviOutput *output)
{
    return output ? avi_trace_file_sync(output->file) : 0;
}

bool avi_output_read(const AviOutput *output, uint64_t index, AviRecord *record)
{
    return output && output->device->properties.trace_append &&
           avi_trace_file_read(output->file, index, record);
}

void avi_output_end(AviOutput *output, uint64_t left_out)
{
    if (avi_trace_file_has_begun(output->file)) {
        avi_output_add(output, &(AviRecord) {
            .kind = AVI_RECORD_END,
            .flags = AVI_NAMES_NO_DEVICE | AVI_NAMES_NO_DOMAIN,
            .pasid = AVI_NO_PASID,
            .cpu = AVI_NO_CPU,
            .time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL),
            .other.number = left_out,
        });
        avi_trace_file_sync(output->file);
    }
    output->has_ended = true;
}

bool avi_continues_outputs(AviDevice *s)
{
    FOREACH_OUTPUT(output, s) {
        if (!avi_trace_file_continues(output->file)) {
            return false;
        }
    }
    return true;
}

void avi_hide_restore(AviDevice *s)
{
    if (s->properties.trace_seamless) {
        FOREACH_OUTPUT(output, s) {
            avi_trace_file_take_back(output->file);
        }
        s->filtered_out = s->saved_filtered_out;
    }
}
