// SPDX-License-Identifier: GPL-2.0-only
/*
 * Memory for morsels.
 *
 * Pages and tables are zeroed, unmovable, off the LRU and in nobody's RSS, so
 * neither reclaim nor the OOM killer can get them back. They are therefore
 * charged to the creator, whoever faults them in, and an allocation fails
 * rather than push the system into killing an innocent process.
 *
 * The lock limit is counted per user, as io_uring and iommufd do, because a
 * morsel can outlive the process that made it.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/iommu-markers.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>

#include "internal.h"

#define MORSEL_GFP	(GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* Morsels leave this fraction of RAM to everything else. */
#define MORSEL_RESERVE_RATIO	64

static atomic_long_t totals[MORSEL_NR_KINDS];

void morsel_account_init(struct morsel_account *account)
{
	account->memcg = get_mem_cgroup_from_mm(current->mm);
	if (!capable(CAP_IPC_LOCK)) {
		account->user = get_uid(current_user());
		account->lock_limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	}
}

void morsel_account_destroy(struct morsel_account *account)
{
	mem_cgroup_put(account->memcg);
	free_uid(account->user);
}

static void uncharge_locked(struct morsel_account *account, long nr)
{
	if (account->user)
		atomic_long_sub(nr, &account->user->locked_vm);
}

static bool charge_locked(struct morsel_account *account, long nr)
{
	if (!account->user ||
	    atomic_long_add_return(nr, &account->user->locked_vm) <= account->lock_limit)
		return true;

	uncharge_locked(account, nr);
	return false;
}

static unsigned int page_order_of(struct morsel *morsel, enum morsel_page_kind kind)
{
	return kind == MORSEL_DATA ? get_order(morsel_page_size(morsel)) : 0;
}

/* Too large for the page allocator, which would also have charged it. */
static struct page *alloc_gigantic(unsigned int order)
{
	struct page *page = NULL;

#ifdef CONFIG_CONTIG_ALLOC
	page = alloc_contig_pages(1UL << order, GFP_KERNEL | __GFP_NOWARN, numa_mem_id(), NULL);
#endif
	if (page && memcg_kmem_charge_page(page, MORSEL_GFP, order)) {
		free_contig_range(page_to_pfn(page), 1UL << order);
		return NULL;
	}
	return page;
}

static void free_gigantic(struct page *page, unsigned int order)
{
	if (folio_memcg_kmem(page_folio(page)))
		memcg_kmem_uncharge_page(page, order);
	free_contig_range(page_to_pfn(page), 1UL << order);
}

void *morsel_page_alloc(struct morsel *morsel, enum morsel_page_kind kind)
{
	struct morsel_account *account = &morsel->account;
	unsigned int order = page_order_of(morsel, kind);
	struct mem_cgroup *old_memcg;
	long i, nr = 1L << order;
	struct page *page;

	if (si_mem_available() < nr + totalram_pages() / MORSEL_RESERVE_RATIO ||
	    !charge_locked(account, nr))
		return NULL;

	old_memcg = set_active_memcg(account->memcg);
	page = order > MAX_PAGE_ORDER ? alloc_gigantic(order) : alloc_pages(MORSEL_GFP, order);
	set_active_memcg(old_memcg);
	if (!page) {
		uncharge_locked(account, nr);
		return NULL;
	}

	for (i = 0; i < nr; i++) {
		clear_page(page_address(page) + i * PAGE_SIZE);
		cond_resched();
	}
	atomic_long_add(nr, &account->nr[kind]);
	atomic_long_add(nr, &totals[kind]);
	return page_address(page);
}

void morsel_page_free(struct morsel *morsel, enum morsel_page_kind kind, void *page)
{
	unsigned int order = page_order_of(morsel, kind);
	long nr = 1L << order;

	if (kind == MORSEL_TABLE)
		iommu_mark_free_table(__pa(page));
	if (order > MAX_PAGE_ORDER)
		free_gigantic(virt_to_page(page), order);
	else
		free_pages((unsigned long)page, order);

	uncharge_locked(&morsel->account, nr);
	atomic_long_sub(nr, &morsel->account.nr[kind]);
	atomic_long_sub(nr, &totals[kind]);
}

long morsel_pages_total(enum morsel_page_kind kind)
{
	return atomic_long_read(&totals[kind]);
}
