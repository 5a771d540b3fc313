/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef AMD_IOMMU_SHARED_TABLE_H
#define AMD_IOMMU_SHARED_TABLE_H

#include <linux/iommu-shared-table.h>

#include "amd_iommu_types.h"

/* Marks an entry that points at a shared table. Hardware ignores the bit. */
#define IOMMU_PTE_SHARED	BIT_ULL(1)

int amd_iommu_map_shared_table(struct iommu_domain *dom, unsigned long iova,
			       const struct iommu_shared_table *table,
			       int prot, gfp_t gfp);
int amd_iommu_unmap_shared_table(struct iommu_domain *dom, unsigned long iova,
				 const struct iommu_shared_table *table);
bool amd_iommu_v1_overlaps_shared(struct amd_io_pgtable *pgtable,
				  unsigned long iova, size_t size);

/* In io_pgtable.c */
u64 *amd_iommu_v1_alloc_slot(struct amd_io_pgtable *pgtable, unsigned long iova,
			     size_t size, gfp_t gfp);
void amd_iommu_v1_clear_slot(u64 *slot, struct list_head *freelist);

#endif /* AMD_IOMMU_SHARED_TABLE_H */
