/*
 * State and functions that the core's files share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_INTERNAL_H
#define AVI_INTERNAL_H

#include <string.h>
#include "iommu.h"

/* As on the Ryzen parts whose boot logs are public */
#define AVI_PC_BANKS    2
#define AVI_PC_PER_BANK 4

enum {
    AVI_PC_REG_COUNT,
    AVI_PC_REG_SOURCE,
    AVI_PC_REG_PASID,
    AVI_PC_REG_DOMAIN,
    AVI_PC_REG_DEVICE,
    AVI_PC_REG_TOTAL,
};

typedef struct AviRing {
    uint64_t base;
    uint64_t head;
    uint64_t tail;
} AviRing;

/* All quadwords: it is saved as an array of them. */
typedef struct AviState {
    uint64_t control;
    uint64_t status;
    uint64_t device_table;
    uint64_t exclusion_base;
    uint64_t exclusion_limit;
    AviRing commands;
    AviRing events;
    AviRing page_requests;
    uint64_t hw_error[2];
    uint64_t hw_error_status;
    uint64_t xt_event;
    uint64_t xt_ppr;
    uint64_t xt_ga;
    uint64_t pc[AVI_PC_BANKS * AVI_PC_PER_BANK][AVI_PC_REG_TOTAL];
    uint64_t totals[AVI_COUNTER_COUNT];
} AviState;

struct AviIommu {
    AviConfig config;
    const AviHost *host;
    void *opaque;

    AviState state;
    AviCache *caches[AVI_CACHE_COUNT];
    uint64_t counted_sources;   /* a bit for each AviCounter */
    /* False only if the domain has no guest entry in any cache */
    bool has_guest_entries[UINT16_MAX + 1];
};

static inline bool avi_has(const AviIommu *iommu, uint64_t efr_flag)
{
    return iommu->config.efr & efr_flag;
}

static inline bool avi_enabled(const AviIommu *iommu, uint64_t control_flag)
{
    return iommu->state.control & control_flag;
}

static inline uint64_t avi_ring_size(const AviRing *ring)
{
    uint64_t order = avi_get(ring->base, AVI_RING_ORDER);

    return (uint64_t)AVI_RING_ENTRY_SIZE << MAX(order, AVI_RING_MIN_ORDER);
}

/* Software can point a head or a tail past the ring's end. */
static inline uint64_t avi_ring_wrap(const AviRing *ring, uint64_t offset)
{
    return offset & (avi_ring_size(ring) - 1);
}

static inline uint64_t avi_ring_address(const AviRing *ring, uint64_t offset)
{
    return (ring->base & AVI_ADDRESS) + avi_ring_wrap(ring, offset);
}

static inline AviRecord avi_record(AviRecordKind kind, const AviSource *source)
{
    return (AviRecord) {
        .kind = kind,
        .device = source->device,
        .domain = source->domain,
        .pasid = source->pasid,
    };
}

/* registers.c: changes the status and sends the interrupts that follow */
void avi_set_status(AviIommu *iommu, uint64_t set, uint64_t clear);

/* counters.c */
uint64_t *avi_pc_register(AviIommu *iommu, uint64_t offset, uint64_t *writable);
void avi_update_counted_sources(AviIommu *iommu);
void avi_count_in_hardware(AviIommu *iommu, AviCounter counter,
                           const AviSource *source);

static inline void avi_count(AviIommu *iommu, AviCounter counter,
                             const AviSource *source)
{
    iommu->state.totals[counter]++;
    if (iommu->counted_sources & AVI_BIT(counter)) {
        avi_count_in_hardware(iommu, counter, source);
    }
}

#endif
