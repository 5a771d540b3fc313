// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memory for morsels.
 *
 * Pages and tables are zeroed, unmovable, off the LRU and in nobody's RSS. A
 * page is a folio that names the morsel's inode and its own index, which is how
 * a shared futex finds its key. It is in no page cache, though. The tree holds
 * one reference, and whoever has pinned it may keep it beyond the morsel's end.
 */
#include <linux/iommu-markers.h>
#include <linux/memcontrol.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "internal.h"

#define MORSEL_GFP	(GFP_KERNEL_ACCOUNT | __GFP_COMP | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* Too large for the page allocator, which would also have charged it. */
static struct page *alloc_gigantic(unsigned int order)
{
	struct page *page = NULL;

#ifdef CONFIG_CONTIG_ALLOC
	page = alloc_contig_frozen_pages(1UL << order, GFP_KERNEL | __GFP_COMP | __GFP_NOWARN,
					 numa_mem_id(), NULL);
#endif
	if (!page)
		return NULL;

	page_ref_unfreeze(page, 1);
	if (memcg_kmem_charge_page(page, MORSEL_GFP, order)) {
		put_page(page);
		return NULL;
	}
	return page;
}

static struct page *alloc_by_policy(struct morsel *morsel, unsigned int order, pgoff_t index)
{
	struct mempolicy *policy = mpol_shared_policy_lookup(&morsel->policy, index);
	struct folio *folio;

	if (!policy)
		return alloc_pages(MORSEL_GFP, order);

	folio = folio_alloc_mpol(MORSEL_GFP, order, policy, index >> order, numa_node_id());
	mpol_cond_put(policy);
	return folio ? &folio->page : NULL;
}

static struct page *alloc_zeroed(struct morsel *morsel, enum morsel_page_kind kind,
				 unsigned int order, pgoff_t index)
{
	struct mem_cgroup *old_memcg;
	long i, nr = 1L << order;
	struct page *page;

	if (!morsel_charge(&morsel->account, kind, nr))
		return NULL;

	old_memcg = set_active_memcg(morsel->account.memcg);
	page = order > MAX_PAGE_ORDER ? alloc_gigantic(order) :
					alloc_by_policy(morsel, order, index);
	set_active_memcg(old_memcg);
	if (!page) {
		morsel_uncharge(&morsel->account, kind, nr);
		return NULL;
	}

	for (i = 0; i < nr; i++) {
		clear_page(page_address(page) + i * PAGE_SIZE);
		cond_resched();
	}
	return page;
}

void *morsel_table_alloc(struct morsel *morsel)
{
	struct page *page = alloc_zeroed(morsel, MORSEL_TABLE, 0, 0);

	return page ? page_address(page) : NULL;
}

void *morsel_page_alloc(struct morsel *morsel, u64 offset)
{
	struct page *page = alloc_zeroed(morsel, MORSEL_DATA, get_order(morsel_page_size(morsel)),
					 PHYS_PFN(offset));

	if (!page)
		return NULL;
	page_folio(page)->mapping = morsel->inode->i_mapping;
	page_folio(page)->index = PHYS_PFN(offset);
	return page_address(page);
}

void morsel_page_free(struct morsel *morsel, enum morsel_page_kind kind, void *page)
{
	struct folio *folio = virt_to_folio(page);
	long nr = folio_nr_pages(folio);

	if (kind == MORSEL_TABLE) {
		iommu_mark_free_table(__pa(page));
	} else {
		/* Whoever dirties a pinned page reads its mapping under this lock. */
		folio_lock(folio);
		folio->mapping = NULL;
		folio_unlock(folio);
	}
	folio_put(folio);
	morsel_uncharge(&morsel->account, kind, nr);
}
