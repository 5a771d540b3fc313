/*
 * amd-iommu-shared: writing the trace file, on a thread of its own
 *
 * Records gather in one buffer while the other is written. If the file cannot
 * keep up, the guest waits: no record is lost.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "qemu/thread.h"
#include "qemu/units.h"
#include "qapi/error.h"
#include "device.h"

#define BUFFER_SIZE (512 * KiB)

typedef struct Buffer {
    size_t used;
    uint8_t data[BUFFER_SIZE];
} Buffer;

struct AviTraceFile {
    const char *path;
    int fd;
    uint64_t size;      /* with what is still buffered */
    Buffer buffers[2];
    Buffer *filling;

    QemuThread thread;
    QemuSemaphore has_work;
    QemuSemaphore is_idle;
    Buffer *writing;
};

static void *write_buffers(void *opaque)
{
    AviTraceFile *file = opaque;
    bool has_failed = false;

    for (;;) {
        Buffer *buffer;

        qemu_sem_wait(&file->has_work);
        buffer = file->writing;
        if (!has_failed && qemu_write_full(file->fd, buffer->data,
                                           buffer->used) != buffer->used) {
            error_report(TYPE_AMD_IOMMU_SHARED ": cannot write the trace '%s': "
                         "%s", file->path, strerror(errno));
            has_failed = true;
        }
        buffer->used = 0;
        qemu_sem_post(&file->is_idle);
    }
    return NULL;
}

void avi_trace_file_push(AviTraceFile *file)
{
    qemu_sem_wait(&file->is_idle);
    file->writing = file->filling;
    file->filling = &file->buffers[file->writing == &file->buffers[0]];
    qemu_sem_post(&file->has_work);
}

uint64_t avi_trace_file_sync(AviTraceFile *file)
{
    avi_trace_file_push(file);
    qemu_sem_wait(&file->is_idle);
    qemu_sem_post(&file->is_idle);
    return file->size;
}

void avi_trace_file_add(AviTraceFile *file, const AviRecord *record)
{
    Buffer *buffer = file->filling;

    avi_encode_record(record, buffer->data + buffer->used);
    buffer->used += AVI_RECORD_SIZE;
    file->size += AVI_RECORD_SIZE;
    if (buffer->used == BUFFER_SIZE) {
        avi_trace_file_push(file);
    }
}

/* Returns the size of the file, or -1 and errno. */
static off_t start(int fd, bool append, GBytes *header)
{
    off_t existing = append ? lseek(fd, 0, SEEK_END) : 0;
    size_t size;
    const void *data = g_bytes_get_data(header, &size);

    if (existing) {
        return existing;
    }
    return qemu_write_full(fd, data, size) == size ? size : -1;
}

AviTraceFile *avi_trace_file_open(const char *path, bool append, GBytes *header,
                                  Error **errp)
{
    int fd = qemu_create(path, O_WRONLY | (append ? O_APPEND : O_TRUNC), 0666,
                         errp);
    AviTraceFile *file;
    off_t size;

    if (fd < 0) {
        return NULL;
    }
    size = start(fd, append, header);
    if (size < 0) {
        error_setg_errno(errp, errno, "cannot write the trace '%s'", path);
        qemu_close(fd);
        return NULL;
    }

    file = g_new0(AviTraceFile, 1);
    file->path = path;
    file->fd = fd;
    file->size = size;
    file->filling = &file->buffers[0];
    qemu_sem_init(&file->has_work, 0);
    qemu_sem_init(&file->is_idle, 1);
    qemu_thread_create(&file->thread, "iommu-trace", write_buffers, file,
                       QEMU_THREAD_DETACHED);
    return file;
}
