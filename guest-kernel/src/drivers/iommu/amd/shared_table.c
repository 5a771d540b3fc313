// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shared tables in a host (v1) domain.
 *
 * A mount is one directory entry with IOMMU_PTE_SHARED set. Everything in
 * io_pgtable.c stops at that mark, and so does everything here. Levels count
 * from 0, as they do there: a level 0 table holds the 4 KiB leaves.
 *
 * Like map and unmap, these functions take domain->lock only to flush.
 */
#include <linux/iommu-markers.h>

#include "amd_iommu.h"
#include "planted_bugs.h"
#include "shared_table.h"
#include "../iommu-pages.h"

static bool is_leaf(u64 entry)
{
	return PM_PTE_LEVEL(entry) == PAGE_MODE_NONE ||
	       PM_PTE_LEVEL(entry) == PAGE_MODE_7_LEVEL;
}

static bool is_own_directory(u64 entry)
{
	return IOMMU_PTE_PRESENT(entry) && !is_leaf(entry) &&
	       !(entry & IOMMU_PTE_SHARED);
}

/* Returns the root, and its level in @level, as a consistent pair. */
static u64 *read_root(struct amd_io_pgtable *pgtable, int *level)
{
	unsigned int seq;
	u64 *root;

	do {
		seq = read_seqcount_begin(&pgtable->seqcount);
		root = pgtable->root;
		*level = pgtable->mode - 1;
	} while (read_seqcount_retry(&pgtable->seqcount, seq));
	return root;
}

/* Is there a leaf or mount in [iova, last] that has one of @bits set? */
static bool table_maps(u64 *table, int level, unsigned long iova,
		       unsigned long last, u64 bits)
{
	for (;;) {
		unsigned long entry_last = min(last, iova | PM_LEVEL_SIZE(level));
		u64 entry = READ_ONCE(table[PM_LEVEL_INDEX(level, iova)]);

		if (!is_own_directory(entry)) {
			if (entry & bits)
				return true;
		} else if (table_maps(IOMMU_PTE_PAGE(entry), level - 1, iova,
				      entry_last, bits)) {
			return true;
		}

		if (entry_last == last)
			return false;
		iova = entry_last + 1;
	}
}

static bool range_maps(struct amd_io_pgtable *pgtable, unsigned long iova,
		       size_t size, u64 bits)
{
	int level;
	u64 *root = read_root(pgtable, &level);
	unsigned long last = min(iova + size - 1, PM_LEVEL_SIZE(level + 1));

	return iova <= last && table_maps(root, level, iova, last, bits);
}

bool amd_iommu_v1_overlaps_shared(struct amd_io_pgtable *pgtable,
				  unsigned long iova, size_t size)
{
	return range_maps(pgtable, iova, size, IOMMU_PTE_SHARED);
}

/* Returns the entry that spans exactly @size bytes at @iova, if it exists. */
static u64 *find_slot(struct amd_io_pgtable *pgtable, unsigned long iova,
		      size_t size)
{
	int slot_level = PAGE_SIZE_LEVEL(size);
	int level;
	u64 *table = read_root(pgtable, &level);

	if (level < slot_level || iova > PM_LEVEL_SIZE(level + 1))
		return NULL;

	for (; level > slot_level; level--) {
		u64 entry = READ_ONCE(table[PM_LEVEL_INDEX(level, iova)]);

		if (!is_own_directory(entry))
			return NULL;
		table = IOMMU_PTE_PAGE(entry);
	}
	return &table[PM_LEVEL_INDEX(level, iova)];
}

/* Not PM_LEVEL_PDE(), which always grants both rights. */
static u64 mount_entry(const struct iommu_shared_table *table)
{
	return __sme_set(table->root) | IOMMU_PTE_PR | IOMMU_PTE_SHARED |
	       PM_LEVEL_ENC(PAGE_SIZE_LEVEL(table->size));
}

/* Drops cached directory entries too, and waits. */
static void flush_range(struct protection_domain *domain, unsigned long iova,
			size_t size)
{
	guard(spinlock_irqsave)(&domain->lock);
	amd_iommu_domain_flush_pages(domain, iova, size);
}

int amd_iommu_map_shared_table(struct iommu_domain *dom, unsigned long iova,
			       const struct iommu_shared_table *table,
			       int prot, gfp_t gfp)
{
	struct protection_domain *domain = to_pdomain(dom);
	int level = PAGE_SIZE_LEVEL(table->size);
	u64 entry = mount_entry(table);
	u64 *slot;

	if (table->format != IOMMU_TABLE_AMD_V1 || domain->pd_mode != PD_MODE_V1)
		return -EOPNOTSUPP;
	if (level < 1 || table->size != PTE_LEVEL_PAGE_SIZE(level))
		return -EINVAL;
	if (range_maps(&domain->iop, iova, table->size, IOMMU_PTE_PR))
		return -EEXIST;

	slot = amd_iommu_v1_alloc_slot(&domain->iop, iova, table->size, gfp);
	if (!slot)
		return -ENOMEM;

	/* Unmapping leaves empty tables behind, which may still be cached. */
	if (IOMMU_PTE_PRESENT(READ_ONCE(*slot))) {
		LIST_HEAD(freelist);

		amd_iommu_v1_clear_slot(slot, &freelist);
		flush_range(domain, iova, table->size);
		iommu_put_pages_list(&freelist);
	}

	if (prot & IOMMU_READ)
		entry |= IOMMU_PTE_IR;
	if (prot & IOMMU_WRITE)
		entry |= IOMMU_PTE_IW;

	atomic_inc(&domain->iop.nr_shared);
	WRITE_ONCE(*slot, entry);
	return 0;
}

int amd_iommu_unmap_shared_table(struct iommu_domain *dom, unsigned long iova,
				 const struct iommu_shared_table *table)
{
	const u64 identity = PM_ADDR_MASK | IOMMU_PTE_PR | IOMMU_PTE_SHARED |
			     PM_LEVEL_ENC(PAGE_MODE_7_LEVEL);
	struct protection_domain *domain = to_pdomain(dom);
	u64 *slot;

	if (domain->pd_mode != PD_MODE_V1)
		return -ENOENT;

	slot = find_slot(&domain->iop, iova, table->size);
	if (!slot || (READ_ONCE(*slot) & identity) != mount_entry(table))
		return -ENOENT;

	iommu_mark_range(IOMMU_MARK_EDIT, dom, iova, table->size);
	WRITE_ONCE(*slot, 0);
	atomic_dec(&domain->iop.nr_shared);
	if (!planted(PLANT_NO_FLUSH))
		flush_range(domain, iova, table->size);
	return 0;
}
