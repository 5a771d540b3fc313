/* SPDX-License-Identifier: GPL-2.0-only */
/* Mounting somebody else's page tables into an IOMMU domain. See generic_pt/shared.h. */
#ifndef _LINUX_IOMMU_SHARED_TABLE_H
#define _LINUX_IOMMU_SHARED_TABLE_H

#include <linux/generic_pt/shared.h>
#include <uapi/linux/morsel.h>

/*
 * With IOMMU_HWPT_ALLOC_DEMAND_PAGING, the domain translates a device's requests
 * with this PASID as well as those without one. The domain's owner must set an
 * iopf_handler before attaching a device.
 */
#define IOMMU_DEMAND_PASID	1

#define IOMMU_GUEST_DOMAIN_FLAGS \
	(IOMMU_HWPT_ALLOC_GUEST_TABLES | IOMMU_HWPT_ALLOC_DEMAND_PAGING)

/**
 * struct iommu_shared_table - page tables that a domain uses but does not own
 * @root: physical address of the top table
 * @size: bytes that the top table spans
 */
struct iommu_shared_table {
	phys_addr_t root;
	size_t size;
};

int iommu_get_shared_format(struct iommu_domain *domain, struct pt_format *format);
int iommu_map_shared_table(struct iommu_domain *domain, unsigned long iova,
			   const struct iommu_shared_table *table, int prot, gfp_t gfp);
int iommu_unmap_shared_table(struct iommu_domain *domain, unsigned long iova,
			     const struct iommu_shared_table *table);

/* Call the first after adding entries to a mounted tree, the second after removing some. */
void iommu_sync_shared_table(struct iommu_domain *domain, unsigned long iova, size_t size);
void iommu_flush_shared_table(struct iommu_domain *domain, unsigned long iova, size_t size);

/*
 * Returns whether the IOMMU sets dirty bits in this domain's mounted trees. With
 * @enable, it first tries to turn that on.
 */
static inline bool iommu_shared_dirty(struct iommu_domain *domain, bool enable)
{
	return domain->ops->shared_dirty && domain->ops->shared_dirty(domain, enable);
}

/* For drivers */
int iommu_route_pasid_faults(struct iommu_domain *domain, struct device *dev,
			     ioasid_t pasid, struct iommu_attach_handle *handle);

#endif /* _LINUX_IOMMU_SHARED_TABLE_H */
