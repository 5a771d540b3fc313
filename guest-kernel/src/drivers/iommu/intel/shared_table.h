/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef INTEL_IOMMU_SHARED_TABLE_H
#define INTEL_IOMMU_SHARED_TABLE_H

#include <linux/iommu-shared-table.h>

#include "iommu.h"

/* Marks an entry that points at a shared table. Both stages ignore the bit. */
#define DMA_PTE_SHARED	BIT_ULL(10)

extern const struct iommu_shared_table_ops intel_iommu_shared_table_ops;

/* iommu.c */
u64 *intel_iommu_alloc_slot(struct iommu_domain *domain, unsigned long iova,
			    size_t size, gfp_t gfp);

#endif /* INTEL_IOMMU_SHARED_TABLE_H */
