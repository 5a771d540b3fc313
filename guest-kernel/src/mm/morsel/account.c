// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who is charged for a morsel's memory, and how much they may have.
 *
 * Reclaim cannot get its pages back. They are therefore charged to the creator,
 * whoever faults them in, and an allocation fails rather than push the system
 * into killing an innocent process.
 *
 * The lock limit is counted per user, as io_uring and iommufd do, because a
 * morsel can outlive the process that made it. It can outlive its cgroup too,
 * whose charges then go to the parent. We keep that cgroup's limit in force.
 */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/memcontrol.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/seq_file.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/swap.h>

#include "../page_alloc.h"
#include "internal.h"

/*
 * Morsels leave this fraction of RAM to everything else, and at least this much.
 * The per-CPU lists could take all of it in a few refills, so the page allocator
 * keeps refills small near the watermarks, and drains the lists before it calls
 * the OOM killer.
 */
#define MORSEL_RESERVE_RATIO	64
#define MORSEL_LEAST_RESERVE	(SZ_16M / PAGE_SIZE)

/* The pages of all morsels that were created in one cgroup */
struct morsel_cgroup {
	struct list_head node;
	struct mem_cgroup *memcg;
	unsigned long morsels;
	atomic_long_t pages;
};

static LIST_HEAD(cgroups);
static DEFINE_MUTEX(cgroups_lock);

static atomic_long_t totals[MORSEL_NR_KINDS];

static struct morsel_cgroup *get_morsel_cgroup(struct mem_cgroup *memcg)
{
	struct morsel_cgroup *cgroup;

	guard(mutex)(&cgroups_lock);
	list_for_each_entry(cgroup, &cgroups, node) {
		if (cgroup->memcg == memcg) {
			cgroup->morsels++;
			return cgroup;
		}
	}

	cgroup = kzalloc_obj(*cgroup, GFP_KERNEL);
	if (cgroup) {
		cgroup->memcg = memcg;
		cgroup->morsels = 1;
		list_add(&cgroup->node, &cgroups);
	}
	return cgroup;
}

static void put_morsel_cgroup(struct morsel_cgroup *cgroup)
{
	guard(mutex)(&cgroups_lock);
	if (!--cgroup->morsels) {
		list_del(&cgroup->node);
		kfree(cgroup);
	}
}

/* It must be destroyed after a failure too. */
int morsel_account_init(struct morsel_account *account)
{
	account->memcg = get_mem_cgroup_from_mm(current->mm);
	if (!capable(CAP_IPC_LOCK)) {
		account->user = get_uid(current_user());
		account->lock_limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	}
	account->cgroup = get_morsel_cgroup(account->memcg);
	return account->cgroup ? 0 : -ENOMEM;
}

void morsel_account_destroy(struct morsel_account *account)
{
	if (account->cgroup)
		put_morsel_cgroup(account->cgroup);
	mem_cgroup_put(account->memcg);
	free_uid(account->user);
}

static unsigned long limit_of_removed_cgroups(struct mem_cgroup *memcg)
{
	unsigned long limit = ULONG_MAX;

#ifdef CONFIG_MEMCG
	for (; memcg && !mem_cgroup_online(memcg); memcg = parent_mem_cgroup(memcg))
		limit = min(limit, READ_ONCE(memcg->memory.max));
#endif
	return limit;
}

static long swappable_pages(void)
{
	return min_t(long, get_nr_swap_pages(), global_node_page_state(NR_ACTIVE_ANON) +
						global_node_page_state(NR_INACTIVE_ANON));
}

static bool system_can_spare(long nr)
{
	long wanted = nr + max(totalram_pages() / MORSEL_RESERVE_RATIO, MORSEL_LEAST_RESERVE);
	long available = si_mem_available();

	if (available >= wanted || (available && available + swappable_pages() >= wanted))
		return true;

	/* Pages that were just freed lie on the CPUs' own lists, which it leaves out. */
	drain_all_pages(NULL);
	return si_mem_available() + swappable_pages() >= wanted;
}

/* Returns false if trying would only hold most of RAM until the last close. */
bool morsel_could_hold(u64 bytes)
{
	return PHYS_PFN(bytes) <= totalram_pages();
}

static void unreserve(struct morsel_account *account, long nr)
{
	atomic_long_sub(nr, &account->cgroup->pages);
	if (account->user)
		atomic_long_sub(nr, &account->user->locked_vm);
}

/* Call before the allocation, which charges a cgroup that still exists. */
bool morsel_charge(struct morsel_account *account, enum morsel_page_kind kind, long nr)
{
	unsigned long in_cgroup = atomic_long_add_return(nr, &account->cgroup->pages);

	if ((account->user &&
	     atomic_long_add_return(nr, &account->user->locked_vm) > account->lock_limit) ||
	    in_cgroup > limit_of_removed_cgroups(account->memcg) || !system_can_spare(nr)) {
		unreserve(account, nr);
		return false;
	}
	atomic_long_add(nr, &account->nr[kind]);
	atomic_long_add(nr, &totals[kind]);
	return true;
}

void morsel_uncharge(struct morsel_account *account, enum morsel_page_kind kind, long nr)
{
	unreserve(account, nr);
	atomic_long_sub(nr, &account->nr[kind]);
	atomic_long_sub(nr, &totals[kind]);
}

long morsel_pages_total(enum morsel_page_kind kind)
{
	return atomic_long_read(&totals[kind]);
}

void morsel_report_meminfo(struct seq_file *m)
{
	seq_printf(m, "Morsels:        %8ld kB\nMorselTables:   %8ld kB\n",
		   morsel_pages_total(MORSEL_DATA) << (PAGE_SHIFT - 10),
		   morsel_pages_total(MORSEL_TABLE) << (PAGE_SHIFT - 10));
}
