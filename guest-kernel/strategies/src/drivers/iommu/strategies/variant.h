/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface of a variant. A strategy is one variant for each of three choices.
 *
 * A buffer goes down through them and back:
 *
 *	get -> dma_space_make() -> alloc, or map
 *	put -> dma_space_tear_down() -> invalidate -> dma_space_flushed() -> free
 *
 * Every operation is optional, and without it Linux does as it always has. All
 * but check, init, drain and exit may be called in any context, on many CPUs at
 * once. Addresses and sizes are in whole pages, and @limit is inclusive.
 *
 * A variant must grant no right that was not asked for, and must not let an
 * IOVA lead to another page before its flush.
 */
#ifndef DMA_STRATEGY_VARIANT_H
#define DMA_STRATEGY_VARIANT_H

#include <linux/dma-mapping.h>
#include <linux/dma-strategy.h>
#include <linux/iommu.h>
#include <linux/iova.h>

enum dma_choice {
	DMA_REUSE,
	DMA_INVALIDATION,
	DMA_IOVA,
	DMA_NR_CHOICES,
};

/* What the strategy keeps for one DMA domain */
struct dma_space {
	struct iommu_domain *domain;
	struct iova_domain *iovad;
	/* For each choice, state_size bytes that start out as zeroes */
	void *state[DMA_NR_CHOICES];

	/* private: */
	dma_addr_t reserved_first, reserved_size;
	struct xarray metered_iovas, metered_pages;
	struct list_head node;
};

struct dma_variant {
	enum dma_choice choice;
	const char *name;
	size_t state_size;

	/* At boot, if it is the one chosen. It may call dma_strategy_refuse(). */
	void (*check)(void);
	int (*init)(struct dma_space *space, struct device *dev);
	/* Finish all that was put off. */
	void (*drain)(struct dma_space *space);
	void (*exit)(struct dma_space *space);

	/* DMA_REUSE. Coherent memory does not come this way. */
	dma_addr_t (*get)(struct dma_space *space, struct device *dev,
			  phys_addr_t phys, size_t size, int prot);
	void (*put)(struct dma_space *space, phys_addr_t phys, dma_addr_t iova,
		    size_t size);
	/* Defaults of the parameters; 0 if it takes none */
	unsigned int quota, time_limit_ms;

	/* DMA_INVALIDATION: either this, which owes dma_space_flushed() a call, */
	void (*invalidate)(struct dma_space *space, dma_addr_t iova, size_t size);
	/* or Linux's flush queues: one of that many entries, or one for each CPU. */
	bool is_deferred;
	unsigned int single_queue;

	/*
	 * DMA_IOVA: either these, for a range aligned to its size rounded up to a
	 * power of two. 0 and false leave it to Linux's allocator.
	 */
	dma_addr_t (*alloc)(struct dma_space *space, size_t size, u64 limit);
	bool (*free)(struct dma_space *space, dma_addr_t iova, size_t size);
	/*
	 * Or these, for reserved addresses that each stand for one page for ever.
	 * unmap calls dma_space_clear(), and returns whether it did.
	 */
	dma_addr_t (*map)(struct dma_space *space, phys_addr_t phys, size_t size,
			  int prot, u64 limit);
	bool (*unmap)(struct dma_space *space, dma_addr_t iova, size_t size,
		      struct iommu_iotlb_gather *gather);

	/* private: */
	struct list_head node;
};

void dma_variant_register(struct dma_variant *variant);

#define DEFINE_DMA_VARIANT(variable, ...)				\
	static struct dma_variant variable = { __VA_ARGS__ };		\
	static int __init variable##_register(void)			\
	{								\
		dma_variant_register(&(variable));			\
		return 0;						\
	}								\
	core_initcall(variable##_register)

/* In pages, and as the command line or the variant's defaults have them */
extern unsigned int dma_strategy_quota, dma_strategy_time_limit_ms;

/* Stops the boot: to go on would be to protect less or more than was asked. */
#define dma_strategy_refuse(format, ...) panic("dma_strategy: " format, ##__VA_ARGS__)

/* A new mapping, or DMA_MAPPING_ERROR */
dma_addr_t dma_space_make(struct dma_space *space, struct device *dev,
			  phys_addr_t phys, size_t size, int prot);
/* A driver gets a mapping that was there already. */
void dma_space_reused(struct dma_space *space, dma_addr_t iova, size_t size);
void dma_space_tear_down(struct dma_space *space, dma_addr_t iova, size_t size);
void dma_space_clear(struct dma_space *space, dma_addr_t iova, size_t size,
		     struct iommu_iotlb_gather *gather);
void dma_space_flushed(struct dma_space *space, dma_addr_t iova, size_t size);

/* Keeps Linux's allocator out of one range. For init. */
int dma_space_reserve(struct dma_space *space, dma_addr_t first, u64 size);

static inline bool dma_space_is_reserved(const struct dma_space *space, dma_addr_t iova)
{
	return iova - space->reserved_first < space->reserved_size;
}

/* The highest address that @dev can use */
u64 dma_space_limit(const struct dma_space *space, struct device *dev);
/* A power of two above all RAM and above what the platform reserves */
u64 dma_strategy_ram_ceiling(void);
/* Whether exposure is being measured, so that time matters more than cost */
bool dma_strategy_is_metered(void);

#endif
