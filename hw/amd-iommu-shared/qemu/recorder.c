/*
 * amd-iommu-shared: the tracer's records, to QEMU's trace events and the trace
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/log.h"
#include "device.h"
#include "trace.h"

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

    if (s->trace && avi_filter_keeps(&s->filter, r)) {
        avi_output_add(s->trace, r);
    } else if (s->trace) {
        s->filtered_out++;
    }
}
