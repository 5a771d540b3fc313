/*
 * amd-iommu-shared: records, to QEMU's trace events and to the trace file
 *
 * Records are buffered, and written soon after the first one or when the buffer
 * is full. A file that lacks the end record was cut short.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "qemu/log.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "qapi/error.h"
#include "device.h"
#include "trace.h"

#define FLUSH_DELAY_MS  50

struct AviRecorder {
    AviDevice *device;
    int fd;     /* negative after a failed write, and after the end */
    QEMUTimer *flush_timer;
    uint64_t filtered_out;
    uint64_t file_size;
    size_t used;
    uint8_t buffer[256 * KiB];
};

static void flush(AviRecorder *recorder)
{
    if (recorder->fd >= 0 &&
        qemu_write_full(recorder->fd, recorder->buffer,
                        recorder->used) != recorder->used) {
        error_report(TYPE_AMD_IOMMU_SHARED ": cannot write the trace '%s': %s",
                     recorder->device->properties.trace, strerror(errno));
        qemu_close(recorder->fd);
        recorder->fd = -1;
    }
    recorder->file_size += recorder->used;
    recorder->used = 0;
}

static void flush_timer_expired(void *opaque)
{
    AviRecorder *recorder = opaque;

    QEMU_LOCK_GUARD(&recorder->device->lock);
    flush(recorder);
}

static void append(AviRecorder *recorder, const AviRecord *record)
{
    if (!avi_filter_keeps(&recorder->device->filter, record)) {
        recorder->filtered_out++;
        return;
    }
    if (!recorder->used && !timer_pending(recorder->flush_timer)) {
        timer_mod(recorder->flush_timer,
                  qemu_clock_get_ms(QEMU_CLOCK_REALTIME) + FLUSH_DELAY_MS);
    }
    avi_encode_record(record, recorder->buffer + recorder->used);
    recorder->used += AVI_RECORD_SIZE;
    if (recorder->used == sizeof(recorder->buffer)) {
        flush(recorder);
    }
}

uint64_t avi_flush_recorder(AviDevice *s)
{
    avi_record_counters(s->core);
    flush(s->recorder);
    return s->recorder->file_size;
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
    flush(recorder);
    if (recorder->fd >= 0) {
        qemu_close(recorder->fd);
        recorder->fd = -1;
    }
}

/* Returns the size of the file, or -1 and errno. */
static off_t start_file(AviDevice *s, int fd)
{
    g_autoptr(GBytes) header = avi_trace_header(&s->config,
                                                avi_filter_is_set(&s->filter));
    off_t existing = s->properties.trace_append ? lseek(fd, 0, SEEK_END) : 0;
    size_t size;
    const void *data = g_bytes_get_data(header, &size);

    if (existing) {
        return existing;
    }
    return qemu_write_full(fd, data, size) == size ? size : -1;
}

bool avi_open_recorder(AviDevice *s, Error **errp)
{
    int flags = O_WRONLY | (s->properties.trace_append ? O_APPEND : O_TRUNC);
    int fd = qemu_create(s->properties.trace, flags, 0666, errp);
    off_t size;

    if (fd < 0) {
        return false;
    }
    size = start_file(s, fd);
    if (size < 0) {
        error_setg_errno(errp, errno, "cannot write the trace '%s'",
                         s->properties.trace);
        qemu_close(fd);
        return false;
    }

    s->recorder = g_new0(AviRecorder, 1);
    s->recorder->device = s;
    s->recorder->fd = fd;
    s->recorder->file_size = size;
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
