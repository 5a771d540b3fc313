/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef AMD_IOMMU_GUEST_DOMAIN_H
#define AMD_IOMMU_GUEST_DOMAIN_H

#include <linux/iommu-shared-table.h>

#include "amd_iommu_types.h"

static inline bool pdom_has_demand_paging(struct protection_domain *domain)
{
	return domain->domain.type == IOMMU_DOMAIN_UNMANAGED &&
	       domain->pd_mode == PD_MODE_V2 && domain->domain.iopf_handler;
}

struct iommu_domain *amd_iommu_alloc_guest_domain(struct device *dev, u32 flags);

/* Each does nothing unless the domain has demand paging. */
int amd_iommu_start_demand_paging(struct iommu_dev_data *dev_data);
void amd_iommu_stop_demand_paging(struct iommu_dev_data *dev_data);
void amd_iommu_flush_demand_pasid(struct protection_domain *domain, u64 address,
				  size_t size);

void amd_iommu_report_page_request(struct device *dev, struct iopf_fault *event);

#endif /* AMD_IOMMU_GUEST_DOMAIN_H */
