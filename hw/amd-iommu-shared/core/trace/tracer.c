/*
 * Making records
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracer.h"

AviRecord avi_record(AviTracer *tracer, AviRecordKind kind,
                     const AviSource *source)
{
    AviRecord record = {
        .kind = kind,
        .flags = AVI_NAMES_NO_DEVICE | AVI_NAMES_NO_DOMAIN,
        .pasid = AVI_NO_PASID,
        .cpu = tracer->host->cpu(tracer->iommu->opaque),
        .time = avi_now(tracer->iommu),
    };

    if (source) {
        record.flags = 0;
        record.device = source->device;
        record.domain = source->domain;
        record.pasid = source->pasid;
    }
    return record;
}

void avi_emit_growing(AviTracer *tracer)
{
    if (tracer->growing.kind) {
        tracer->host->record(tracer->iommu->opaque, &tracer->growing);
        tracer->growing.kind = 0;
    }
}

void avi_emit(AviTracer *tracer, const AviRecord *record)
{
    avi_emit_growing(tracer);
    tracer->host->record(tracer->iommu->opaque, record);
}

void avi_emit_payload(AviTracer *tracer, AviRecord *record, const void *data,
                      size_t size)
{
    avi_emit_growing(tracer);
    avi_send_with_payload(tracer->host->record, tracer->iommu->opaque, record,
                          data, size);
}

AviCaller avi_current_caller(AviTracer *tracer, bool with_user_frames)
{
    AviCaller caller = { .cpu = tracer->host->cpu(tracer->iommu->opaque) };

    if (tracer->record_stack) {
        caller.stack = tracer->record_stack(tracer->stack_opaque,
                                            with_user_frames);
    }
    return caller;
}
