// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mounting a morsel into an IOMMU domain.
 *
 * The caller owns the IOVA range, and holds a reference on the morsel from
 * before the mount until it has unmounted it or freed the domain.
 */
#include <linux/export.h>
#include <linux/iommu-shared-table.h>

#include "internal.h"

static struct iommu_shared_table shared_table(struct morsel *morsel)
{
	return (struct iommu_shared_table) {
		.format = IOMMU_TABLE_AMD_V1,
		.root = __pa(morsel->root),
		.size = morsel_size(morsel),
	};
}

int morsel_iommu_map(struct morsel *morsel, struct iommu_domain *domain,
		     unsigned long iova, int iommu_prot)
{
	struct iommu_shared_table table = shared_table(morsel);

	/* Order 0 has no table to share. */
	if (!morsel->order)
		return iommu_map(domain, iova, table.root, PAGE_SIZE,
				 iommu_prot | IOMMU_CACHE, GFP_KERNEL_ACCOUNT);

	return iommu_map_shared_table(domain, iova, &table, iommu_prot,
				      GFP_KERNEL_ACCOUNT);
}
EXPORT_SYMBOL_GPL(morsel_iommu_map);

/* Does nothing if the range is empty. Returns after the IOTLB is flushed. */
void morsel_iommu_unmap(struct morsel *morsel, struct iommu_domain *domain,
			unsigned long iova)
{
	struct iommu_shared_table table = shared_table(morsel);

	if (morsel->order)
		iommu_unmap_shared_table(domain, iova, &table);
	else
		iommu_unmap(domain, iova, PAGE_SIZE);
}
EXPORT_SYMBOL_GPL(morsel_iommu_unmap);
