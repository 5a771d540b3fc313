/*
 * The tracer: an observer that turns the model's events into records
 *
 * Data: one AviTracer for each IOMMU. It passes each AviRecord to the host,
 * which filters it and writes it to a file. Later observers may add records.
 *
 * Invariants:
 * - Records reach the host in order. Only @growing is held back, so that
 *   adjacent maps or unmaps can be merged into it.
 * - The tracer cannot read a guest's stack. Records have one only if
 *   @record_stack has been set.
 *
 * Locks: none. The host serialises every call.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_TRACE_TRACER_H
#define AVI_TRACE_TRACER_H

#include "../device/commands.h"
#include "record.h"

/* Each gets the opaque of the IOMMU's own host. */
typedef struct AviTracerHost {
    AviRecordSink *record;
    /* The CPU whose instruction led here, or AVI_NO_CPU */
    uint16_t (*cpu)(void *opaque);
} AviTracerHost;

/*
 * Records the current CPU's stack, and returns its number, or 0. For a map or
 * an unmap, it may go on into the program that made the system call.
 */
typedef uint32_t AviStackRecorder(void *opaque, bool with_user_frames);

typedef struct AviTracer {
    AviIommu *iommu;
    const AviTracerHost *host;
    AviTraceOptions options;
    AviObserver observer;

    AviStackRecorder *record_stack;
    void *stack_opaque;
    /* Who queued the command in each slot of the ring; NULL if not recorded */
    AviCaller *callers;

    /* So that a later observer of the same event agrees with its record */
    AviRecord last_command;

    /* A map or unmap that may yet grow, emitted before the next record */
    AviRecord growing;

    uint64_t recorded_totals[AVI_RECORDED_COUNTERS];
} AviTracer;

/* It lives as long as @iommu. */
AviTracer *avi_attach_tracer(AviIommu *iommu, const AviTraceOptions *options,
                             const AviTracerHost *host);

/* The host calls this, since only it can tell a guest's access from its own. */
void avi_record_register(AviTracer *tracer, uint64_t offset, unsigned size,
                         uint64_t value, bool is_write);
/* Records what each counter has gained since the last call. */
void avi_record_counters(AviTracer *tracer);
void avi_mark_text(AviTracer *tracer, const char *text, size_t length);
void avi_record_marker(void *tracer, const AviMarker *marker);

/*
 * These build a record, but do not emit it. If @source is NULL, the record
 * names no device or domain.
 */
AviRecord avi_record(AviTracer *tracer, AviRecordKind kind,
                     const AviSource *source);
AviRecord avi_command_record(AviTracer *tracer, const AviCommand *command);
AviRecord avi_restart_record(AviTracer *tracer, bool is_restore);

void avi_emit(AviTracer *tracer, const AviRecord *record);
void avi_emit_payload(AviTracer *tracer, AviRecord *record, const void *data,
                      size_t size);
void avi_emit_growing(AviTracer *tracer);

/* The current CPU, and its stack if there is an AviStackRecorder */
AviCaller avi_current_caller(AviTracer *tracer, bool with_user_frames);

#endif
