/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What dma-iommu.c, iova.c and the strategies need of each other. A variant
 * needs drivers/iommu/strategies/variant.h instead.
 */
#ifndef _LINUX_DMA_STRATEGY_H
#define _LINUX_DMA_STRATEGY_H

#include <linux/jump_label.h>
#include <linux/percpu.h>
#include <linux/types.h>

struct device;
struct dma_space;
struct iommu_domain;
struct iommu_iotlb_gather;
struct iommu_pages_list;
struct iova_domain;

enum dma_event {
	DMA_REQUESTED,		/* a streaming buffer, segment or whole list */
	DMA_REUSED,		/* of those, served by a mapping that was there */
	DMA_FELL_BACK,		/* to Linux's allocator, from another variant */
	/* A lock that all CPUs share was taken: */
	DMA_LOCKED_TREE,
	DMA_LOCKED_DEPOT,
	DMA_LOCKED_QUEUE,
	DMA_LOCKED_CACHE,
	DMA_LOCKED_DOMAIN,
	DMA_NR_EVENTS,
};

DECLARE_PER_CPU(u64, dma_events[DMA_NR_EVENTS]);

#ifdef CONFIG_DMA_STRATEGIES
DECLARE_STATIC_KEY_FALSE(dma_strategy_key);
#define dma_strategy_chosen()	static_branch_unlikely(&dma_strategy_key)
#else
#define dma_strategy_chosen()	false
#endif

static inline void dma_strategy_count(enum dma_event event)
{
	if (dma_strategy_chosen())
		this_cpu_inc(dma_events[event]);
}

/* Call these only if dma_strategy_chosen(). Addresses and sizes are in whole pages. */
unsigned int dma_strategy_single_queue(void);
bool dma_strategy_reuses(void);
/* NULL if that device must be left to Linux, or an ERR_PTR() */
struct dma_space *dma_space_create(struct iommu_domain *domain,
				   struct iova_domain *iovad, struct device *dev);
void dma_space_drain(struct dma_space *space);
void dma_space_destroy(struct dma_space *space);

dma_addr_t dma_space_alloc_iova(struct dma_space *space, size_t size, u64 limit);
void dma_space_free_iova(struct dma_space *space, dma_addr_t iova, size_t size);
void dma_space_mapped(struct dma_space *space, dma_addr_t iova, size_t size, int prot);
void dma_space_unmap(struct dma_space *space, dma_addr_t iova, size_t size);
void dma_space_flushed_all(struct dma_space *space);
void dma_space_release(struct dma_space *space, dma_addr_t iova, size_t size,
		       struct iommu_pages_list *tables);

/* These two take a buffer as the driver gives it. */
dma_addr_t dma_space_map_buffer(struct dma_space *space, struct device *dev,
				phys_addr_t phys, size_t size, int prot);
void dma_space_unmap_buffer(struct dma_space *space, phys_addr_t phys,
			    dma_addr_t iova, size_t size);

/* dma-iommu.c's own */
dma_addr_t __iommu_dma_map(struct device *dev, phys_addr_t phys, size_t size,
			   int prot, u64 dma_mask);
void iommu_dma_free_iova(struct iommu_domain *domain, dma_addr_t iova,
			 size_t size, struct iommu_iotlb_gather *gather);

#endif /* _LINUX_DMA_STRATEGY_H */
