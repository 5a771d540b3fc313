// SPDX-License-Identifier: GPL-2.0-only
/* Linux's tree of IOVAs without the magazines in front of it: one lock for every call. */
#include "../variant.h"

static dma_addr_t tree_alloc(struct dma_space *space, size_t size, u64 limit)
{
	/* Above 4 GiB it is left to Linux, which has its reasons to go there last. */
	struct iova *iova = alloc_iova(space->iovad, PHYS_PFN(size),
				       PHYS_PFN(min(limit, DMA_BIT_MASK(32))), true);

	return iova ? PFN_PHYS(iova->pfn_lo) : 0;
}

static bool tree_free(struct dma_space *space, dma_addr_t iova, size_t size)
{
	free_iova(space->iovad, PHYS_PFN(iova));
	return true;
}

DEFINE_DMA_VARIANT(tree, DMA_IOVA, "tree", .alloc = tree_alloc, .free = tree_free);
