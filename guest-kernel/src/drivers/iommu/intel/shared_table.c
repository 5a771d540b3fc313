// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shared tables in first- and second-stage domains.
 *
 * A mount is one directory entry with DMA_PTE_SHARED, at which iommu.c stops.
 */
#include <asm/cacheflush.h>

#include "shared_table.h"

static bool is_leaf(u64 entry)
{
	return entry & DMA_PTE_LARGE_PAGE;
}

static int describe(struct iommu_domain *dom, struct iommu_sharing *sharing)
{
	struct dmar_domain *domain = to_dmar_domain(dom);

	/* An erratum rules out read-only mappings there. */
	if (domain->nested_parent)
		return -EOPNOTSUPP;

	sharing->format.layout = domain->use_first_level ? IOMMU_TABLE_X86_64 : IOMMU_TABLE_VTD;
	sharing->format.snoop = domain->set_pte_snp;
	sharing->format.incoherent = !domain->iommu_coherency;
	sharing->root = &domain->pgd->val;
	sharing->level = agaw_to_level(domain->agaw) - 1;
	sharing->present = DMA_PTE_READ | DMA_PTE_WRITE;
	sharing->mark = DMA_PTE_SHARED;
	sharing->is_leaf = is_leaf;
	return 0;
}

static void write_slot(struct dmar_domain *domain, u64 *slot, u64 entry)
{
	WRITE_ONCE(*slot, entry);
	if (!domain->iommu_coherency)
		clflush_cache_range(slot, sizeof(*slot));
}

static void mount(struct iommu_domain *dom, u64 *slot,
		  const struct iommu_shared_table *table, int prot)
{
	struct dmar_domain *domain = to_dmar_domain(dom);
	u64 entry = table->root | DMA_PTE_SHARED;

	entry |= prot & IOMMU_READ ? DMA_PTE_READ : 0;
	entry |= prot & IOMMU_WRITE ? DMA_PTE_WRITE : 0;
	if (domain->use_first_level)
		entry |= DMA_FL_PTE_US | DMA_FL_PTE_ACCESS;

	/* So that snooping cannot be promised later, for leaves that lack the bit */
	domain->has_mappings = true;
	write_slot(domain, slot, entry);
}

/* With no invalidation hint, so that directories go too. */
static void flush(struct iommu_domain *dom, unsigned long iova, size_t size)
{
	cache_tag_flush_range(to_dmar_domain(dom), iova, iova + size - 1, 0);
}

static void unmount(struct iommu_domain *dom, u64 *slot, unsigned long iova,
		    size_t size)
{
	write_slot(to_dmar_domain(dom), slot, 0);
	flush(dom, iova, size);
}

const struct iommu_shared_table_ops intel_iommu_shared_table_ops = {
	.describe	= describe,
	.alloc_slot	= intel_iommu_alloc_slot,
	.mount		= mount,
	.unmount	= unmount,
	.flush		= flush,
};
