/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Shared tables: a tree of page tables that a domain uses but does not own.
 *
 * The domain has one marked entry that points at the tree's root, and never
 * reads, edits or frees what lies below it. Every table of the tree is one page.
 * Levels are generic_pt's: a level 0 table holds the smallest pages.
 */
#ifndef __GENERIC_PT_SHARED_H
#define __GENERIC_PT_SHARED_H

#include <linux/generic_pt/iommu.h>

enum pt_layout {
	PT_LAYOUT_X86_64,	/* the CPU's: AMD v2, and VT-d's first stage */
	PT_LAYOUT_AMDV1,
	PT_LAYOUT_VTDSS,
	PT_LAYOUT_RISCV,
};

/**
 * struct pt_format - what a tree must be like for a domain to walk it
 * @ops: the format's operations. They are static, so they outlive the domain.
 * @features: those of &enum pt_features that change how an entry is written
 *
 * One tree can serve all domains whose formats are equal.
 */
struct pt_format {
	const struct pt_shared_ops *ops;
	unsigned int features;
};

/**
 * struct pt_shared_ops - what a page table format does for shared tables
 * @layout: how the bits of an entry are arranged
 * @get_features: return &pt_format.features
 * @mount: make @root the lower table of the entry that covers @iova at @level.
 *	   It returns -EINVAL if @iova is not where that entry starts, -ERANGE
 *	   if the domain does not reach so far, -EADDRINUSE if anything is
 *	   mapped there, and -EOPNOTSUPP if the format cannot limit a tree to
 *	   @prot.
 * @unmount: clear that entry, or return -ENOENT if it does not point at @root.
 *	     The caller flushes.
 * @table_entry: encode an entry at @level that points at a lower table
 * @leaf_entry: encode an entry at @level that maps a page for read and write
 * @entry_address: decode the address in either kind of entry
 *
 * The last three are for the tree's owner. As with map_range(), the caller of
 * @mount and @unmount must hold a write range lock.
 */
struct pt_shared_ops {
	enum pt_layout layout;
	unsigned int (*get_features)(struct pt_iommu *iommu_table);

	int (*mount)(struct pt_iommu *iommu_table, unsigned long iova, unsigned int level,
		     phys_addr_t root, unsigned int prot, gfp_t gfp);
	int (*unmount)(struct pt_iommu *iommu_table, unsigned long iova, unsigned int level,
		       phys_addr_t root);

	u64 (*table_entry)(unsigned int features, unsigned int level, phys_addr_t table);
	u64 (*leaf_entry)(unsigned int features, unsigned int level, phys_addr_t page);
	phys_addr_t (*entry_address)(unsigned int features, unsigned int level, u64 entry);
};

/* If true, whoever writes an entry must then flush it from the CPU's caches. */
static inline bool pt_format_is_incoherent(struct pt_format format)
{
	return format.features & BIT(PT_FEAT_DMA_INCOHERENT);
}

#endif /* __GENERIC_PT_SHARED_H */
