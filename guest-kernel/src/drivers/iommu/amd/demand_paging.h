/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef AMD_IOMMU_DEMAND_PAGING_H
#define AMD_IOMMU_DEMAND_PAGING_H

#include "amd_iommu_types.h"

bool amd_iommu_can_demand_page(struct device *dev);

/* Each does nothing unless the domain has demand paging. */
int amd_iommu_start_demand_paging(struct iommu_dev_data *dev_data);
void amd_iommu_stop_demand_paging(struct iommu_dev_data *dev_data);
void amd_iommu_flush_demand_pasid(struct protection_domain *domain, u64 address, u64 last);

void amd_iommu_report_page_request(struct device *dev, struct iopf_fault *event);

#endif /* AMD_IOMMU_DEMAND_PAGING_H */
