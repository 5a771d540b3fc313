/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * struct pt_shared_ops, for any format. This is a part of iommu_pt.h, and so is
 * compiled once for each.
 */
#ifndef __GENERIC_PT_IOMMU_PT_SHARED_H
#define __GENERIC_PT_IOMMU_PT_SHARED_H

#include <linux/generic_pt/shared.h>

/*
 * A table of one item that belongs to no domain. The format's functions write
 * and read items only in a table, so this is how an entry is encoded.
 */
struct pt_scratch {
	struct pt_common common;
	struct pt_range range;
	u64 item;
};

static __always_inline struct pt_state scratch_init(struct pt_scratch *scratch,
						    unsigned int features, unsigned int level)
{
	*scratch = (struct pt_scratch) {
		.common.features = features,
		.range.common = &scratch->common,
	};
	return pt_init(&scratch->range, level, (struct pt_table_p *)&scratch->item);
}

static __always_inline u64 NS(table_entry)(unsigned int features, unsigned int level,
					   phys_addr_t table)
{
	struct pt_write_attrs attrs = {};
	struct pt_scratch scratch;
	struct pt_state pts = scratch_init(&scratch, features, level);

	pt_install_table(&pts, table, &attrs);
	return pts.entry;
}

static u64 NS(leaf_entry)(unsigned int features, unsigned int level, phys_addr_t page)
{
	struct pt_write_attrs attrs = {};
	struct pt_scratch scratch;
	struct pt_state pts = scratch_init(&scratch, features, level);

	pt_iommu_set_prot(&scratch.common, &attrs, IOMMU_READ | IOMMU_WRITE | IOMMU_CACHE);
	pt_install_leaf_entry(&pts, page, pt_table_item_lg2sz(&pts), &attrs);
	return pts.entry;
}

static phys_addr_t NS(entry_address)(unsigned int features, unsigned int level, u64 entry)
{
	struct pt_scratch scratch;
	struct pt_state pts = scratch_init(&scratch, features, level);

	scratch.item = entry;
	return pt_load_entry_raw(&pts) == PT_ENTRY_OA ? pt_entry_oa(&pts) : pt_table_pa(&pts);
}

static unsigned int NS(get_features)(struct pt_iommu *iommu_table)
{
	return common_from_iommu(iommu_table)->features &
	       (BIT(PT_FEAT_DMA_INCOHERENT) | ~(BIT(PT_FEAT_FMT_START) - 1));
}

/* Whether an entry at @level can point at a table, and one starts exactly at @iova. */
static __always_inline bool is_entry_start(unsigned long iova, unsigned int level)
{
	struct pt_state pts = { .level = level };

	return level && level <= PT_MAX_TOP_LEVEL && pt_table_item_lg2sz(&pts) < BITS_PER_LONG &&
	       !log2_mod(iova, pt_table_item_lg2sz(&pts));
}

static __always_inline struct pt_range make_entry_range(struct pt_common *common,
							unsigned long iova, unsigned int level)
{
	struct pt_state pts = { .level = level };

	return pt_make_range(common, iova, log2_set_mod_max(iova, pt_table_item_lg2sz(&pts)));
}

/* Walks down to the level that the struct pt_state at @arg names, and loads that entry into it. */
static __always_inline int __do_find_entry(struct pt_range *range, void *arg, unsigned int level,
					   struct pt_table_p *table, pt_level_fn_t descend_fn)
{
	struct pt_state pts = pt_init(range, level, table);
	struct pt_state *found = arg;

	pt_load_single_entry(&pts);
	if (level == found->level) {
		*found = pts;
		return 0;
	}
	return pts.type == PT_ENTRY_TABLE ? pt_descend(&pts, arg, descend_fn) : -ENOENT;
}
PT_MAKE_LEVELS(__find_entry, __do_find_entry);

static __always_inline bool find_entry(struct pt_range *range, struct pt_state *pts)
{
	return !pt_check_range(range) && !pt_walk_range(range, __find_entry, pts);
}

/* Adds the tables above the entry at @level. */
static int add_tables(struct pt_range *range, unsigned int level, struct pt_write_attrs *attrs)
{
	struct pt_state pts = pt_init_top(range);
	int ret;

	while (pts.level > level) {
		if (pt_load_single_entry(&pts) == PT_ENTRY_EMPTY) {
			/* On EAGAIN another thread has added the table. */
			ret = pt_iommu_new_table(&pts, attrs);
			if (ret && ret != -EAGAIN)
				return ret;
		} else if (pts.type == PT_ENTRY_TABLE) {
			/* The thread that added the table may not have flushed this yet. */
			flush_writes_item(&pts);
			pts = pt_init(range, pts.level - 1, pts.table_lower);
		} else {
			return -EADDRINUSE;
		}
	}
	return 0;
}

/* Makes the entry at @pts->level exist and be empty, and loads it. */
static noinline int prepare_entry(struct pt_iommu *iommu_table, struct pt_range *range,
				  struct pt_state *pts, gfp_t gfp)
{
	struct pt_iommu_map_args map = { .attrs.gfp = gfp, .leaf_level = pts->level };
	struct iommu_iotlb_gather gather;
	int ret;

	ret = check_map_range(iommu_table, range, &map) ?: add_tables(range, pts->level, &map.attrs);
	if (ret)
		return ret;
	if (!find_entry(range, pts))
		return -ERANGE;

	/* Unmapping leaves empty tables behind, and the IOMMU may have cached them. */
	iommu_iotlb_gather_init(&gather);
	ret = clear_contig(pts, &gather, 1, pt_table_item_lg2sz(pts));
	iommu_iotlb_sync(&iommu_table->domain, &gather);
	pt_load_entry(pts);
	return ret;
}

static int NS(mount)(struct pt_iommu *iommu_table, unsigned long iova, unsigned int level,
		     phys_addr_t root, unsigned int prot, gfp_t gfp)
{
	struct pt_common *common = common_from_iommu(iommu_table);
	struct pt_state pts = { .level = level };
	struct pt_write_attrs attrs;
	struct pt_range range;
	u64 entry;
	int ret;

	/* Rights that the format refuses for a leaf are refused here too. */
	if (!is_entry_start(iova, level) || pt_iommu_set_prot(common, &attrs, prot))
		return -EINVAL;
	entry = pt_make_shared(NS(table_entry)(common->features, level, root), prot);
	if (!entry)
		return -EOPNOTSUPP;

	/* Where a tree has been mounted before, one walk is enough. */
	range = make_entry_range(common, iova, level);
	if (pt_feature(common, PT_FEAT_DMA_INCOHERENT) || !find_entry(&range, &pts) ||
	    pts.type != PT_ENTRY_EMPTY) {
		ret = prepare_entry(iommu_table, &range, &pts, gfp);
		if (ret)
			return ret;
	}

	if (!pt_table_install64(&pts, entry))
		return -EADDRINUSE;
	flush_writes_item(&pts);
	return 0;
}

static int NS(unmount)(struct pt_iommu *iommu_table, unsigned long iova, unsigned int level,
		       phys_addr_t root)
{
	struct pt_state pts = { .level = level };
	struct pt_range range;

	if (!is_entry_start(iova, level))
		return -ENOENT;

	range = make_entry_range(common_from_iommu(iommu_table), iova, level);
	if (!find_entry(&range, &pts) || pts.type != PT_ENTRY_SHARED || pt_table_pa(&pts) != root)
		return -ENOENT;

	pt_clear_entries(&pts, ilog2(1));
	flush_writes_item(&pts);
	return 0;
}

static const struct pt_shared_ops NS(shared_ops) = {
	.layout = PT_LAYOUT,
	.get_features = NS(get_features),
	.mount = NS(mount),
	.unmount = NS(unmount),
	.table_entry = NS(table_entry),
	.leaf_entry = NS(leaf_entry),
	.entry_address = NS(entry_address),
};

/* A shared tree is made of the CPU's pages, so a format with another granule cannot mount one. */
#define PT_SHARED_OPS (BIT(PT_GRANULE_LG2SZ) == PAGE_SIZE ? &NS(shared_ops) : NULL)

#endif /* __GENERIC_PT_IOMMU_PT_SHARED_H */
