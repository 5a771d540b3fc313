// SPDX-License-Identifier: GPL-2.0-only
/*
 * A mapping's way through the chosen variants.
 *
 * A space belongs to its domain's cookie. dma_spaces_lock guards only the list
 * of them, and no lock of this file is taken to map or unmap.
 */
#include <linux/crash_dump.h>
#include <linux/iommu-markers.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "../iommu-pages.h"
#include "internal.h"

#define reuse		dma_chosen[DMA_REUSE]
#define invalidation	dma_chosen[DMA_INVALIDATION]
#define placement	dma_chosen[DMA_IOVA]

LIST_HEAD(dma_spaces);
DEFINE_MUTEX(dma_spaces_lock);

static void free_space(struct dma_space *space, int nr_initialised)
{
	int choice;

	for (choice = 0; choice < DMA_NR_CHOICES; choice++) {
		if (choice < nr_initialised && dma_chosen[choice]->exit)
			dma_chosen[choice]->exit(space);
		kvfree(space->state[choice]);
	}
	dma_meter_forget(space);
	kfree(space);
}

static int init_variant(struct dma_space *space, enum dma_choice choice, struct device *dev)
{
	const struct dma_variant *variant = dma_chosen[choice];

	space->state[choice] = kvzalloc(variant->state_size, GFP_KERNEL);
	if (!space->state[choice])
		return -ENOMEM;
	return variant->init ? variant->init(space, dev) : 0;
}

struct dma_space *dma_space_create(struct iommu_domain *domain,
				   struct iova_domain *iovad, struct device *dev)
{
	struct dma_space *space;
	int choice, ret;

	/* The one must have strict protection, and the other attaches at its first map. */
	if ((dev_is_pci(dev) && to_pci_dev(dev)->untrusted) || is_kdump_kernel())
		return NULL;
	dma_strategy_check_domain(domain);

	space = kzalloc_obj(*space, GFP_KERNEL);
	if (!space)
		return ERR_PTR(-ENOMEM);
	space->domain = domain;
	space->iovad = iovad;
	xa_init(&space->metered_iovas);
	xa_init(&space->metered_pages);

	for (choice = 0; choice < DMA_NR_CHOICES; choice++) {
		ret = init_variant(space, choice, dev);
		if (ret) {
			free_space(space, choice);
			return ERR_PTR(ret);
		}
	}

	guard(mutex)(&dma_spaces_lock);
	list_add_tail(&space->node, &dma_spaces);
	return space;
}

/* In this order, since each makes work for the next. */
void dma_space_drain(struct dma_space *space)
{
	int choice;

	for (choice = 0; choice < DMA_NR_CHOICES; choice++) {
		if (dma_chosen[choice]->drain)
			dma_chosen[choice]->drain(space);
	}
}

/* The caller has drained @space, and Linux's flush queues too. */
void dma_space_destroy(struct dma_space *space)
{
	scoped_guard(mutex, &dma_spaces_lock)
		list_del(&space->node);
	free_space(space, DMA_NR_CHOICES);
}

int dma_space_reserve(struct dma_space *space, dma_addr_t first, u64 size)
{
	if (!reserve_iova(space->iovad, PHYS_PFN(first), PHYS_PFN(first + size - 1)))
		return -ENOMEM;
	space->reserved_first = first;
	space->reserved_size = size;
	return 0;
}

u64 dma_space_limit(const struct dma_space *space, struct device *dev)
{
	const struct iommu_domain_geometry *geometry = &space->domain->geometry;
	u64 limit = min_not_zero(dma_get_mask(dev), dev->bus_dma_limit);

	return geometry->force_aperture ? min_t(u64, limit, geometry->aperture_end) : limit;
}

static bool is_fixed(const struct dma_space *space, dma_addr_t iova)
{
	return placement->map && dma_space_is_reserved(space, iova);
}

dma_addr_t dma_space_alloc_iova(struct dma_space *space, size_t size, u64 limit)
{
	dma_addr_t iova = placement->alloc ? placement->alloc(space, size, limit) : 0;

	if (!iova && (placement->alloc || placement->map))
		dma_strategy_count(DMA_FELL_BACK);
	return iova;
}

void dma_space_free_iova(struct dma_space *space, dma_addr_t iova, size_t size)
{
	if (!placement->free || !placement->free(space, iova, size))
		free_iova_fast(space->iovad, PHYS_PFN(iova), PHYS_PFN(size));
}

void dma_space_mapped(struct dma_space *space, dma_addr_t iova, size_t size, int prot)
{
	dma_meter(space, DMA_MAPPED, iova, size, prot);
}

void dma_space_reused(struct dma_space *space, dma_addr_t iova, size_t size)
{
	dma_strategy_count(DMA_REUSED);
	dma_meter(space, DMA_LENT, iova, size, 0);
}

dma_addr_t dma_space_make(struct dma_space *space, struct device *dev,
			  phys_addr_t phys, size_t size, int prot)
{
	dma_addr_t iova = 0;

	if (placement->map)
		iova = placement->map(space, phys, size, prot, dma_space_limit(space, dev));
	if (!iova)
		return __iommu_dma_map(dev, phys, size, prot, dma_get_mask(dev));

	dma_space_mapped(space, iova, size, prot);
	return iova;
}

dma_addr_t dma_space_map_buffer(struct dma_space *space, struct device *dev,
				phys_addr_t phys, size_t size, int prot)
{
	size_t offset = offset_in_page(phys);
	dma_addr_t iova;

	dma_strategy_count(DMA_REQUESTED);
	size = PAGE_ALIGN(size + offset);
	if (reuse->get)
		iova = reuse->get(space, dev, phys - offset, size, prot);
	else
		iova = dma_space_make(space, dev, phys - offset, size, prot);
	return iova == DMA_MAPPING_ERROR ? iova : iova + offset;
}

void dma_space_clear(struct dma_space *space, dma_addr_t iova, size_t size,
		     struct iommu_iotlb_gather *gather)
{
	WARN_ON(iommu_unmap_fast(space->domain, iova, size, gather) != size);
	dma_meter(space, DMA_CLEARED, iova, size, 0);
}

void dma_space_release(struct dma_space *space, dma_addr_t iova, size_t size,
		       struct iommu_pages_list *tables)
{
	/* A fixed address is never revoked: it may be in use again by now, for the same page. */
	if (!is_fixed(space, iova)) {
		iommu_mark_range(IOMMU_MARK_REVOKE, space->domain, iova, size);
		dma_space_free_iova(space, iova, size);
	}
	if (tables) {
		iommu_put_pages_list(tables);
		INIT_LIST_HEAD(&tables->pages);
	}
}

void dma_space_flushed(struct dma_space *space, dma_addr_t iova, size_t size)
{
	dma_meter(space, DMA_FLUSHED, iova, size, 0);
	dma_space_release(space, iova, size, NULL);
}

void dma_space_flushed_all(struct dma_space *space)
{
	dma_strategy_count(DMA_LOCKED_DOMAIN);
	dma_meter(space, DMA_FLUSHED, 0, SIZE_MAX, 0);
}

void dma_space_tear_down(struct dma_space *space, dma_addr_t iova, size_t size)
{
	struct iommu_domain *domain = space->domain;
	struct iommu_iotlb_gather gather;

	iommu_iotlb_gather_init(&gather);
	gather.queued = READ_ONCE(domain->type) == IOMMU_DOMAIN_DMA_FQ &&
			!invalidation->invalidate;
	/* sysfs sets up the queues, and only then changes the type. */
	smp_rmb();

	if (!is_fixed(space, iova))
		dma_space_clear(space, iova, size, &gather);
	else if (!placement->unmap(space, iova, size, &gather))
		return;

	if (gather.queued) {
		iommu_dma_free_iova(domain, iova, size, &gather);
	} else if (invalidation->invalidate && iommu_pages_list_empty(&gather.freelist)) {
		invalidation->invalidate(space, iova, size);
	} else {
		dma_strategy_count(DMA_LOCKED_DOMAIN);
		iommu_iotlb_sync(domain, &gather);
		dma_space_flushed(space, iova, size);
	}
}

void dma_space_unmap(struct dma_space *space, dma_addr_t iova, size_t size)
{
	dma_meter(space, DMA_RETURNED, iova, size, 0);
	dma_space_tear_down(space, iova, size);
}

void dma_space_unmap_buffer(struct dma_space *space, phys_addr_t phys,
			    dma_addr_t iova, size_t size)
{
	size_t offset = offset_in_page(iova);

	iova -= offset;
	size = PAGE_ALIGN(size + offset);
	dma_meter(space, DMA_RETURNED, iova, size, 0);
	if (reuse->put)
		reuse->put(space, phys - offset, iova, size);
	else
		dma_space_tear_down(space, iova, size);
}
