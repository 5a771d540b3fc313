/*
 * amd-iommu-shared: records, to QEMU's trace events and to the trace file
 *
 * A file that lacks the end record was cut short.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/log.h"
#include "qemu/timer.h"
#include "device.h"
#include "trace.h"

#define FLUSH_DELAY_MS  50

struct AviRecorder {
    AviDevice *device;
    AviTraceFile *file;
    QEMUTimer *flush_timer;
    bool is_flush_due;
    bool has_ended;
    uint64_t filtered_out;
};

static void flush_timer_expired(void *opaque)
{
    AviRecorder *recorder = opaque;

    QEMU_LOCK_GUARD(&recorder->device->lock);
    recorder->is_flush_due = false;
    avi_trace_file_push(recorder->file);
}

static void append(AviRecorder *recorder, const AviRecord *record)
{
    if (recorder->has_ended ||
        !avi_filter_keeps(&recorder->device->filter, record)) {
        recorder->filtered_out++;
        return;
    }
    if (!recorder->is_flush_due) {
        recorder->is_flush_due = true;
        timer_mod(recorder->flush_timer,
                  qemu_clock_get_ms(QEMU_CLOCK_REALTIME) + FLUSH_DELAY_MS);
    }
    avi_trace_file_add(recorder->file, record);
}

uint64_t avi_flush_recorder(AviDevice *s)
{
    avi_record_counters(s->core);
    return avi_trace_file_sync(s->recorder->file);
}

void avi_close_recorder(AviDevice *s)
{
    AviRecorder *recorder = s->recorder;

    if (!recorder) {
        return;
    }
    avi_record_counters(s->core);
    append(recorder, &(AviRecord) {
        .kind = AVI_RECORD_END,
        .flags = AVI_NAMES_NO_DEVICE | AVI_NAMES_NO_DOMAIN,
        .pasid = AVI_NO_PASID,
        .cpu = AVI_NO_CPU,
        .time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL),
        .other.number = recorder->filtered_out,
    });
    recorder->has_ended = true;
    avi_trace_file_sync(recorder->file);
}

bool avi_open_recorder(AviDevice *s, Error **errp)
{
    g_autoptr(GBytes) header = avi_trace_header(&s->config,
                                                avi_filter_is_set(&s->filter));
    AviTraceFile *file = avi_trace_file_open(s->properties.trace,
                                             s->properties.trace_append, header,
                                             errp);

    if (!file) {
        return false;
    }
    s->recorder = g_new0(AviRecorder, 1);
    s->recorder->device = s;
    s->recorder->file = file;
    s->recorder->flush_timer = timer_new_ms(QEMU_CLOCK_REALTIME,
                                            flush_timer_expired, s->recorder);
    return true;
}

static void trace_command(const AviRecord *r)
{
    const char *name = avi_command_name(r->code);
    bool pde = r->code == AVI_INVALIDATE_IOMMU_PAGES &&
               (r->command.raw[1] & AVI_CMD1_PDE);

    trace_amd_iommu_shared_command(name, r->device, r->command.raw[0],
                                   r->command.raw[1]);
    if (r->code != AVI_COMPLETION_WAIT && r->code != AVI_COMPLETE_PPR_REQUEST) {
        trace_amd_iommu_shared_invalidate(
            name, r->device, r->domain, r->pasid, r->address,
            r->address | avi_offset_mask(r->shift), pde,
            r->command.pages_and_directories,
            r->command.pages_and_directories >> 32,
            r->command.others_and_stack);
    }
}

static void trace_fault(const AviRecord *r)
{
    const char *reason = avi_reason_text(r->fault.reason);
    const char *event = avi_event_name(r->code);

    trace_amd_iommu_shared_fault(event, r->device, r->domain, r->pasid,
                                 r->address, r->flags, reason);
    qemu_log_mask(LOG_GUEST_ERROR, TYPE_AMD_IOMMU_SHARED ": %s, device 0x%04x, "
                  "address 0x%" PRIx64 ": %s\n", event, r->device, r->address,
                  reason);
}

void avi_emit_record(AviDevice *s, const AviRecord *r)
{
    switch (r->kind) {
    case AVI_RECORD_RESET:
        trace_amd_iommu_shared_reset();
        break;
    case AVI_RECORD_COMMAND:
        trace_command(r);
        break;
    case AVI_RECORD_FAULT:
        trace_fault(r);
        break;
    case AVI_RECORD_PAGE_REQUEST:
        trace_amd_iommu_shared_page_request(r->device, r->pasid, r->address,
                                            r->page_request.raw[0]);
        break;
    case AVI_RECORD_TRANSLATION:
        trace_amd_iommu_shared_translation(r->device, r->domain, r->pasid,
                                           r->address, r->translation.target,
                                           r->flags,
                                           r->translation.table_reads);
        break;
    }

    if (s->recorder) {
        append(s->recorder, r);
    }
}
