// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mounting somebody else's page tables into an IOMMU domain.
 *
 * generic_pt writes the entry, and the driver's usual operations flush. As with
 * iommu_map(), callers must not work on overlapping ranges at the same time.
 */
#include <linux/export.h>
#include <linux/iommu-markers.h>
#include <linux/iommu-shared-table.h>
#include <linux/log2.h>
#include <trace/events/iommu.h>

#include "amd/planted_bugs.h"

#define BITS_PER_LEVEL	(PAGE_SHIFT - ilog2(sizeof(u64)))

/* NULL if nothing can be mounted into @domain */
static struct pt_iommu *table_of(struct iommu_domain *domain)
{
	struct pt_iommu *pt = iommupt_from_domain(domain);

	/* Clearing a dirty bit would edit the tree under all who share it. */
	return pt && pt->ops->shared && !domain->dirty_ops ? pt : NULL;
}

/* Of the entry that points at @table. No entry at level 0 can, so 0 is for a bad size. */
static unsigned int level_of(const struct iommu_shared_table *table)
{
	unsigned int bits = ilog2(table->size | PAGE_SIZE) - PAGE_SHIFT;

	return is_power_of_2(table->size) && !(bits % BITS_PER_LEVEL) ? bits / BITS_PER_LEVEL : 0;
}

/**
 * iommu_get_shared_format() - say what can be mounted into a domain
 * @domain: any
 * @format: the answer
 *
 * Return: 0, or -EOPNOTSUPP if nothing can.
 */
int iommu_get_shared_format(struct iommu_domain *domain, struct pt_format *format)
{
	struct pt_iommu *pt = table_of(domain);

	if (!pt)
		return -EOPNOTSUPP;
	format->ops = pt->ops->shared;
	format->features = format->ops->get_features(pt);
	return 0;
}
EXPORT_SYMBOL_GPL(iommu_get_shared_format);

/**
 * iommu_map_shared_table() - mount a tree of page tables
 * @domain: a paging domain
 * @iova: where, aligned to the table's size
 * @table: a tree in @domain's format, which must outlive the mount
 * @prot: IOMMU_READ, IOMMU_WRITE or both; limits the tree's own rights
 * @gfp: for the domain's tables above the mount
 *
 * Return: 0; -EADDRINUSE if anything is mapped in the range; -EOPNOTSUPP if
 * @domain takes no tree, or none with just those rights; or another error.
 */
int iommu_map_shared_table(struct iommu_domain *domain, unsigned long iova,
			   const struct iommu_shared_table *table, int prot, gfp_t gfp)
{
	struct pt_iommu *pt = table_of(domain);
	int ret;

	might_sleep_if(gfpflags_allow_blocking(gfp));

	if (!pt)
		return -EOPNOTSUPP;
	if (!PAGE_ALIGNED(table->root) || !(prot & (IOMMU_READ | IOMMU_WRITE)))
		return -EINVAL;

	ret = pt->ops->shared->mount(pt, iova, level_of(table), table->root, prot, gfp);
	if (ret)
		return ret;

	trace_map(iova, table->root, table->size);
	iommu_mark_map(domain, iova, table->root, table->size, prot);
	iommu_sync_shared_table(domain, iova, table->size);
	return 0;
}
EXPORT_SYMBOL_GPL(iommu_map_shared_table);

static void flush_with_tables(struct iommu_domain *domain, unsigned long iova, size_t size)
{
	struct iommu_iotlb_gather gather;

	iommu_iotlb_gather_init(&gather);
	iommu_iotlb_gather_add_range(&gather, iova, size);
	/* Only the tree's owner knows at which levels it has entries. */
	gather.pt.leaf_levels_bitmap = U8_MAX;
	gather.pt.table_levels_bitmap = U8_MAX & ~BIT(0);
	iommu_iotlb_sync(domain, &gather);
}

/**
 * iommu_unmap_shared_table() - undo iommu_map_shared_table()
 * @domain: the domain that has the mount
 * @iova: where the tree was mounted
 * @table: the tree
 *
 * Return: 0 once no device can reach the tree through this mount; -ENOENT,
 * with nothing changed, if @table is not what is mounted at @iova.
 */
int iommu_unmap_shared_table(struct iommu_domain *domain, unsigned long iova,
			     const struct iommu_shared_table *table)
{
	struct pt_iommu *pt = table_of(domain);

	iommu_mark_range(IOMMU_MARK_EDIT, domain, iova, table->size);
	if (!pt || pt->ops->shared->unmount(pt, iova, level_of(table), table->root))
		return -ENOENT;
	if (!planted(PLANT_NO_FLUSH))
		flush_with_tables(domain, iova, table->size);

	trace_unmap(iova, table->size, table->size);
	iommu_mark_range(IOMMU_MARK_UNMAP, domain, iova, table->size);
	iommu_mark_range(IOMMU_MARK_REVOKE, domain, iova, table->size);
	return 0;
}
EXPORT_SYMBOL_GPL(iommu_unmap_shared_table);

/* After entries were added to a mounted tree: some IOMMUs cache absent ones. */
void iommu_sync_shared_table(struct iommu_domain *domain, unsigned long iova, size_t size)
{
	WARN_ON_ONCE(iommu_sync_map(domain, iova, size));
}

/* After entries were removed from it. On return no device can use them. */
void iommu_flush_shared_table(struct iommu_domain *domain, unsigned long iova, size_t size)
{
	flush_with_tables(domain, iova, size);
	iommu_mark_range(IOMMU_MARK_REVOKE, domain, iova, size);
}
