/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef DMA_STRATEGY_INTERNAL_H
#define DMA_STRATEGY_INTERNAL_H

#include "variant.h"

/* choice.c */
extern const struct dma_variant *dma_chosen[DMA_NR_CHOICES];
extern bool dma_is_metered;
/* Refuses the strategy if Linux has made the domain one that it cannot serve. */
void dma_strategy_check_domain(const struct iommu_domain *domain);
void dma_strategy_show(struct seq_file *file);

/* space.c */
extern struct list_head dma_spaces;
extern struct mutex dma_spaces_lock;

/* meter.c */
enum dma_step {
	DMA_MAPPED,	/* and lent */
	DMA_LENT,
	DMA_RETURNED,
	DMA_CLEARED,
	DMA_FLUSHED,
};

void __dma_meter(struct dma_space *space, enum dma_step step, dma_addr_t iova,
		 size_t size, int prot);
void dma_meter_forget(struct dma_space *space);
/* Both need dma_spaces_lock. */
void dma_meter_show(struct seq_file *file);
void dma_meter_reset(void);

/* @prot matters only to DMA_MAPPED. */
static inline void dma_meter(struct dma_space *space, enum dma_step step,
			     dma_addr_t iova, size_t size, int prot)
{
	if (READ_ONCE(dma_is_metered))
		__dma_meter(space, step, iova, size, prot);
}

#endif
