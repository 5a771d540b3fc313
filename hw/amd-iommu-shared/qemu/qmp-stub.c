/*
 * amd-iommu-shared: QMP commands of a QEMU that lacks the device
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-amd-iommu.h"

static void *unavailable(Error **errp)
{
    error_setg(errp, "amd-iommu-shared is not available in this QEMU");
    return NULL;
}

AmdIommuCounterList *qmp_query_amd_iommu_counters(const char *iommu,
                                                  Error **errp)
{
    return unavailable(errp);
}

AmdIommuCacheEntryList *qmp_query_amd_iommu_caches(const char *name,
                                                   bool has_limit,
                                                   uint32_t limit,
                                                   const char *iommu,
                                                   Error **errp)
{
    return unavailable(errp);
}

AmdIommuDeviceInfo *qmp_query_amd_iommu_device(uint16_t device,
                                               const char *iommu, Error **errp)
{
    return unavailable(errp);
}

AmdIommuExplanation *qmp_query_amd_iommu_address(uint16_t device,
                                                 uint64_t address,
                                                 bool has_pasid, uint32_t pasid,
                                                 bool has_write, bool write,
                                                 const char *iommu,
                                                 Error **errp)
{
    return unavailable(errp);
}

void qmp_amd_iommu_inject(const char *fault, const char *iommu, Error **errp)
{
    unavailable(errp);
}

AmdIommuTracePosition *qmp_amd_iommu_sync_trace(const char *marker,
                                                const char *iommu, Error **errp)
{
    return unavailable(errp);
}

AmdIommuFeatureList *qmp_query_amd_iommu_features(const char *iommu,
                                                  Error **errp)
{
    return unavailable(errp);
}
