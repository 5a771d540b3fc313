/*
 * The life of an IOMMU
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "internal.h"

static void power_on(AviIommu *iommu)
{
    const AviRing ring = { avi_put(AVI_RING_ORDER, AVI_RING_MIN_ORDER), 0, 0 };

    iommu->state = (AviState) {
        .control = AVI_CONTROL_COHERENT,
        .commands = ring,
        .events = ring,
        .page_requests = ring,
    };
    avi_update_counted_sources(iommu);
}

AviIommu *avi_new(const AviConfig *config, const AviHost *host, void *opaque)
{
    AviIommu *iommu = g_new0(AviIommu, 1);

    iommu->config = *config;
    iommu->host = host;
    iommu->opaque = opaque;
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        iommu->caches[id] = avi_cache_new(&config->caches[id], config->seed);
    }
    power_on(iommu);
    return iommu;
}

void avi_free(AviIommu *iommu)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        avi_cache_free(iommu->caches[id]);
    }
    g_free(iommu);
}

void avi_reset(AviIommu *iommu)
{
    AviRecord record = { .kind = AVI_RECORD_RESET, .pasid = AVI_NO_PASID };

    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        avi_cache_drop_all(iommu->caches[id]);
    }
    power_on(iommu);
    iommu->host->record(iommu->opaque, &record);
}

const AviCache *avi_cache(const AviIommu *iommu, AviCacheId cache)
{
    return iommu->caches[cache];
}
