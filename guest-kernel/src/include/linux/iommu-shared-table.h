/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_IOMMU_SHARED_TABLE_H
#define _LINUX_IOMMU_SHARED_TABLE_H

#include <linux/iommu.h>

enum iommu_table_format {
	IOMMU_TABLE_AMD_V1,
};

/**
 * struct iommu_shared_table - page tables that a domain uses but does not own
 * @format: how the entries are laid out
 * @root: physical address of the top table
 * @size: bytes that the top table spans
 */
struct iommu_shared_table {
	enum iommu_table_format format;
	phys_addr_t root;
	size_t size;
};

int iommu_map_shared_table(struct iommu_domain *domain, unsigned long iova,
			   const struct iommu_shared_table *table, int prot,
			   gfp_t gfp);
int iommu_unmap_shared_table(struct iommu_domain *domain, unsigned long iova,
			     const struct iommu_shared_table *table);

#endif /* _LINUX_IOMMU_SHARED_TABLE_H */
