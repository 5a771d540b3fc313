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

static void uncharge_locked_page(struct morsel_account *account)
{
	if (account->user)
		atomic_long_dec(&account->user->locked_vm);
}

static bool charge_locked_page(struct morsel_account *account)
{
	if (!account->user ||
	    atomic_long_inc_return(&account->user->locked_vm) <= account->lock_limit)
		return true;

	uncharge_locked_page(account);
	return false;
}

void *morsel_page_alloc(struct morsel_account *account,
			enum morsel_page_kind kind)
{
	struct mem_cgroup *old_memcg;
	void *page;

	if (si_mem_available() < totalram_pages() / MORSEL_RESERVE_RATIO ||
	    !charge_locked_page(account))
		return NULL;

	old_memcg = set_active_memcg(account->memcg);
	page = (void *)get_zeroed_page(MORSEL_GFP);
	set_active_memcg(old_memcg);
	if (!page) {
		uncharge_locked_page(account);
		return NULL;
	}

	atomic_long_inc(&account->nr[kind]);
	atomic_long_inc(&totals[kind]);
	return page;
}

void morsel_page_free(struct morsel_account *account,
		      enum morsel_page_kind kind, void *page)
{
	if (kind == MORSEL_TABLE)
		iommu_mark_free_table(__pa(page));
	free_page((unsigned long)page);
	uncharge_locked_page(account);
	atomic_long_dec(&account->nr[kind]);
	atomic_long_dec(&totals[kind]);
}

long morsel_pages_total(enum morsel_page_kind kind)
{
	return atomic_long_read(&totals[kind]);
}
