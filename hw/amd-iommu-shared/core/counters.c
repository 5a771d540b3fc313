/*
 * Running totals, and the hardware's performance counters
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "internal.h"

const char *avi_counter_name(AviCounter counter)
{
    static const char *const names[AVI_COUNTER_COUNT] = {
        [AVI_COUNT_PASSED] = "passed-untranslated",
        [AVI_COUNT_PASSED_TRANSLATED] = "passed-pretranslated",
        [AVI_COUNT_PASSED_EXCLUDED] = "passed-excluded",
        [AVI_COUNT_ABORTED] = "aborted",
        [AVI_COUNT_REQUESTS] = "requests",
        [AVI_COUNT_PTE_HITS] = "iotlb-hits",
        [AVI_COUNT_PTE_MISSES] = "iotlb-misses",
        [AVI_COUNT_PDE_HITS] = "pde-hits",
        [AVI_COUNT_PDE_MISSES] = "pde-misses",
        [AVI_COUNT_DTE_HITS] = "dte-hits",
        [AVI_COUNT_DTE_MISSES] = "dte-misses",
        [AVI_COUNT_TABLE_READS] = "table-reads",
        [AVI_COUNT_HOST_TABLE_READS] = "host-table-reads",
        [AVI_COUNT_GUEST_TABLE_READS] = "guest-table-reads",
        [AVI_COUNT_INTERRUPT_DTE_HITS] = "interrupt-dte-hits",
        [AVI_COUNT_INTERRUPT_DTE_MISSES] = "interrupt-dte-misses",
        [AVI_COUNT_COMMANDS] = "commands",
        [AVI_COUNT_INVALIDATIONS] = "invalidations",
        [AVI_COUNT_PAGE_INVALIDATIONS] = "page-invalidations",
        [AVI_COUNT_GCR3_HITS] = "gcr3-hits",
        [AVI_COUNT_GCR3_MISSES] = "gcr3-misses",
        [AVI_COUNT_GCR3_READS] = "gcr3-reads",
        [AVI_COUNT_GUEST_WALKS] = "guest-walks",
        [AVI_COUNT_ATS_REQUESTS] = "ats-requests",
        [AVI_COUNT_PAGE_REQUESTS] = "page-requests",
        [AVI_COUNT_EVENTS] = "events",
    };

    return names[counter];
}

uint64_t avi_counter(const AviIommu *iommu, AviCounter counter)
{
    return iommu->state.totals[counter];
}

static bool matches(uint64_t filter, uint32_t id)
{
    uint64_t differing = id ^ avi_get(filter, AVI_PC_MATCH_VALUE);

    return !(filter & AVI_PC_MATCH_ENABLE) ||
           !(differing & avi_get(filter, AVI_PC_MATCH_MASK));
}

void avi_count_in_hardware(AviIommu *iommu, AviCounter counter,
                           const AviSource *source)
{
    for (unsigned i = 0; i < AVI_PC_BANKS * AVI_PC_PER_BANK; i++) {
        uint64_t *regs = iommu->state.pc[i];

        if (regs[AVI_PC_REG_SOURCE] == counter &&
            matches(regs[AVI_PC_REG_DEVICE], source->device) &&
            matches(regs[AVI_PC_REG_DOMAIN], source->domain) &&
            matches(regs[AVI_PC_REG_PASID],
                    source->pasid == AVI_NO_PASID ? 0 : source->pasid)) {
            regs[AVI_PC_REG_COUNT] = (regs[AVI_PC_REG_COUNT] + 1) &
                                     AVI_PC_COUNT;
        }
    }
}

void avi_update_counted_sources(AviIommu *iommu)
{
    iommu->counted_sources = 0;
    for (unsigned i = 0; i < AVI_PC_BANKS * AVI_PC_PER_BANK; i++) {
        uint64_t source = iommu->state.pc[i][AVI_PC_REG_SOURCE];

        if (source <= AVI_COUNT_LAST_SOURCE) {
            iommu->counted_sources |= AVI_BIT(source);
        }
    }
}

uint64_t *avi_pc_register(AviIommu *iommu, uint64_t offset, uint64_t *writable)
{
    const uint64_t filter = AVI_PC_MATCH_VALUE | AVI_PC_MATCH_ENABLE |
                            AVI_PC_MATCH_MASK;
    const uint64_t masks[AVI_PC_REG_TOTAL] = {
        [AVI_PC_REG_COUNT] = AVI_PC_COUNT,
        [AVI_PC_REG_SOURCE] = AVI_PC_SOURCE,
        [AVI_PC_REG_PASID] = filter,
        [AVI_PC_REG_DOMAIN] = filter,
        [AVI_PC_REG_DEVICE] = filter,
    };
    unsigned bank = avi_get(offset, AVI_PC_OFFSET_BANK);
    unsigned counter = avi_get(offset, AVI_PC_OFFSET_COUNTER);
    unsigned reg = avi_get(offset, AVI_PC_OFFSET_REGISTER);

    if (!avi_has(iommu, AVI_EFR_PC) || offset < AVI_REG_PC_FIRST ||
        offset >= AVI_MMIO_SIZE_WITH_PC || bank >= AVI_PC_BANKS ||
        counter >= AVI_PC_PER_BANK || reg >= AVI_PC_REG_TOTAL) {
        return NULL;
    }
    *writable = masks[reg];
    return &iommu->state.pc[bank * AVI_PC_PER_BANK + counter][reg];
}
