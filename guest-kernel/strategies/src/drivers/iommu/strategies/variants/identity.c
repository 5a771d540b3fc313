// SPDX-License-Identifier: GPL-2.0-only
/*
 * Dynamic identity mapping: a buffer's IOVA is its physical address, within one
 * of three regions for reading, for writing and for both.
 *
 * Buffers that share a page share its entry, so each entry has a count of users.
 * AMD's entries have no bits to spare, so the counts lie in pages of their own,
 * which stay as long as the domain does. A count is CHANGING while the one CPU
 * that took it from or to zero edits the entry. Entries are all of 4 KiB.
 */
#include <linux/slab.h>

#include "../variant.h"

#define RIGHTS		(IOMMU_READ | IOMMU_WRITE)
#define CHANGING	(-1)
/* What ten bits of an entry would hold. One more user gets an IOVA from Linux. */
#define MAX_USERS	1023
#define COUNTS_PER_PAGE	(PAGE_SIZE / sizeof(atomic_t))

static atomic_t *count_of(struct dma_space *space, dma_addr_t iova)
{
	struct xarray *pages = space->state[DMA_IOVA];
	unsigned long index = PHYS_PFN(iova) / COUNTS_PER_PAGE;
	atomic_t *counts;

	while (!(counts = xa_load(pages, index))) {
		int ret = -ENOMEM;

		counts = kzalloc(PAGE_SIZE, GFP_ATOMIC | __GFP_NOWARN);
		if (counts)
			ret = xa_insert(pages, index, counts, GFP_ATOMIC | __GFP_NOWARN);
		if (ret)
			kfree(counts);
		if (ret == -ENOMEM)
			return NULL;
	}
	return &counts[PHYS_PFN(iova) % COUNTS_PER_PAGE];
}

static int settled(atomic_t *count)
{
	return atomic_cond_read_acquire(count, VAL != CHANGING);
}

static bool get_page_entry(struct dma_space *space, dma_addr_t iova, phys_addr_t phys, int prot)
{
	atomic_t *count;
	bool is_mapped;
	int users;

	guard(irqsave)();
	count = count_of(space, iova);
	if (!count)
		return false;
	do {
		users = settled(count);
		if (users == MAX_USERS)
			return false;
	} while (!atomic_try_cmpxchg(count, &users, users ? users + 1 : CHANGING));
	if (users)
		return true;

	is_mapped = !iommu_map(space->domain, iova, phys, PAGE_SIZE, prot, GFP_ATOMIC);
	atomic_set_release(count, is_mapped);
	return is_mapped;
}

static bool put_page_entry(struct dma_space *space, dma_addr_t iova,
			   struct iommu_iotlb_gather *gather)
{
	atomic_t *count;
	int users;

	guard(irqsave)();
	count = count_of(space, iova);
	do {
		users = count ? settled(count) : 0;
		if (WARN_ON_ONCE(!users))
			return false;
	} while (!atomic_try_cmpxchg(count, &users, users > 1 ? users - 1 : CHANGING));
	if (users > 1)
		return false;

	dma_space_clear(space, iova, PAGE_SIZE, gather);
	atomic_set_release(count, 0);
	return true;
}

static bool identity_unmap(struct dma_space *space, dma_addr_t iova, size_t size,
			   struct iommu_iotlb_gather *gather)
{
	bool cleared = false;
	size_t done;

	for (done = 0; done < size; done += PAGE_SIZE)
		cleared |= put_page_entry(space, iova + done, gather);
	return cleared;
}

static dma_addr_t identity_map(struct dma_space *space, phys_addr_t phys, size_t size, int prot,
			       u64 limit)
{
	/* The regions are numbered by their rights, from 1. */
	u64 region_size = space->reserved_first;
	dma_addr_t iova = (prot & RIGHTS) * region_size + phys;
	size_t done;

	if (!(prot & RIGHTS) || (prot & IOMMU_PRIV) || phys + size > region_size ||
	    iova + size - 1 > limit)
		return 0;

	for (done = 0; done < size; done += PAGE_SIZE) {
		if (!get_page_entry(space, iova + done, phys + done, prot)) {
			dma_space_tear_down(space, iova, done);
			return 0;
		}
	}
	return iova;
}

static int identity_init(struct dma_space *space, struct device *dev)
{
	u64 region_size = dma_strategy_ram_ceiling();

	xa_init(space->state[DMA_IOVA]);
	return dma_space_reserve(space, region_size, RIGHTS * region_size);
}

static void identity_exit(struct dma_space *space)
{
	struct xarray *pages = space->state[DMA_IOVA];
	unsigned long index;
	atomic_t *counts;

	xa_for_each(pages, index, counts)
		kfree(counts);
	xa_destroy(pages);
}

DEFINE_DMA_VARIANT(identity, DMA_IOVA, "identity", .state_size = sizeof(struct xarray),
		   .init = identity_init, .exit = identity_exit,
		   .map = identity_map, .unmap = identity_unmap);
