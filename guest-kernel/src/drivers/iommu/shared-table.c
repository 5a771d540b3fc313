// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mounting somebody else's page tables into an IOMMU domain.
 *
 * The driver writes one entry of its own that points at the shared root, and
 * never reads, edits or frees what lies below it. As with iommu_map(), callers
 * must not work on overlapping ranges at the same time.
 */
#include <linux/export.h>
#include <linux/iommu-markers.h>
#include <linux/iommu-shared-table.h>
#include <linux/log2.h>
#include <trace/events/iommu.h>

static int check_mount(struct iommu_domain *domain, unsigned long iova,
		       const struct iommu_shared_table *table)
{
	if (!domain->ops->map_shared_table)
		return -EOPNOTSUPP;
	if (!(domain->type & __IOMMU_DOMAIN_PAGING) || !PAGE_ALIGNED(table->root) ||
	    !is_power_of_2(table->size) || !IS_ALIGNED(iova, table->size))
		return -EINVAL;
	return 0;
}

/**
 * iommu_map_shared_table() - mount a tree of page tables
 * @domain: a paging domain
 * @iova: where, aligned to the table's size
 * @table: the tree, which must outlive the mount
 * @prot: IOMMU_READ, IOMMU_WRITE or both; limits the tree's own rights
 * @gfp: for the domain's tables above the mount
 *
 * Return: 0; -EOPNOTSUPP if @domain cannot walk the table's format; -EEXIST if
 * anything is mapped in the range; -EINVAL; -ENOMEM.
 */
int iommu_map_shared_table(struct iommu_domain *domain, unsigned long iova,
			   const struct iommu_shared_table *table, int prot,
			   gfp_t gfp)
{
	const struct iommu_domain_ops *ops = domain->ops;
	int ret = check_mount(domain, iova, table);

	might_sleep_if(gfpflags_allow_blocking(gfp));

	if (ret)
		return ret;
	if (!(prot & (IOMMU_READ | IOMMU_WRITE)))
		return -EINVAL;
	/* Clearing a dirty bit would edit the tree under all who share it. */
	if (domain->dirty_ops)
		return -EOPNOTSUPP;

	ret = ops->map_shared_table(domain, iova, table, prot, gfp);
	if (ret)
		return ret;
	trace_map(iova, table->root, table->size);
	iommu_mark_map(domain, iova, table->root, table->size);

	if (ops->iotlb_sync_map)
		ret = ops->iotlb_sync_map(domain, iova, table->size);
	if (ret)
		iommu_unmap_shared_table(domain, iova, table);
	return ret;
}
EXPORT_SYMBOL_GPL(iommu_map_shared_table);

/**
 * iommu_unmap_shared_table() - undo iommu_map_shared_table()
 * @domain: as given to iommu_map_shared_table()
 * @iova: likewise
 * @table: likewise
 *
 * Return: 0 once no device can reach the tree through this mount; -ENOENT,
 * with nothing changed, if @table is not what is mounted at @iova.
 */
int iommu_unmap_shared_table(struct iommu_domain *domain, unsigned long iova,
			     const struct iommu_shared_table *table)
{
	int ret = check_mount(domain, iova, table);

	if (!ret)
		ret = domain->ops->unmap_shared_table(domain, iova, table);
	if (ret)
		return ret;

	trace_unmap(iova, table->size, table->size);
	iommu_mark_range(IOMMU_MARK_UNMAP, domain, iova, table->size);
	iommu_mark_range(IOMMU_MARK_REVOKE, domain, iova, table->size);
	return 0;
}
EXPORT_SYMBOL_GPL(iommu_unmap_shared_table);
