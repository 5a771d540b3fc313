// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a morsel and of its mirrors.
 *
 * A mirror is built by the first mount that needs its format, in time that
 * grows with the pages present. It then serves every domain of that format.
 * It slows each fault, so it goes once nothing has mounted it for a while. Not
 * at once, or a program that maps and unmaps in turn would lose constant time.
 */
#include <linux/export.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "internal.h"

#define MIRROR_IDLE_TIME	HZ

static void free_mirror(struct morsel *morsel, struct morsel_tree *mirror)
{
	morsel_tree_destroy(morsel, mirror);
	kfree(mirror);
}

static int copy_leaves(struct morsel *morsel, struct morsel_tree *mirror)
{
	u64 offset = 0;
	void *page;

	while ((page = morsel_tree_next_page(morsel, &offset, morsel_size(morsel)))) {
		u64 *slot = morsel_tree_alloc_slot(morsel, mirror, offset);

		if (!slot)
			return -ENOMEM;
		if (fatal_signal_pending(current))
			return -EINTR;
		morsel_tree_set_page(morsel, mirror, slot, page, true);
		offset += morsel_page_size(morsel);
		cond_resched();
	}
	return 0;
}

struct morsel_tree *morsel_get_mirror(struct morsel *morsel, struct pt_format format)
{
	struct morsel_tree *mirror;
	int ret;

	lockdep_assert_held_write(&morsel->lock);

	list_for_each_entry(mirror, &morsel->mirrors, node) {
		if (mirror->format.ops == format.ops &&
		    mirror->format.features == format.features) {
			mirror->users++;
			return mirror;
		}
	}

	mirror = kzalloc_obj(*mirror, GFP_KERNEL_ACCOUNT);
	if (!mirror)
		return ERR_PTR(-ENOMEM);

	mirror->format = format;
	if (morsel_tree_init(morsel, mirror)) {
		kfree(mirror);
		return ERR_PTR(-ENOMEM);
	}

	ret = copy_leaves(morsel, mirror);
	if (ret) {
		free_mirror(morsel, mirror);
		return ERR_PTR(ret);
	}
	mirror->users = 1;
	list_add(&mirror->node, &morsel->mirrors);
	return mirror;
}

/* Call once no device can reach it through the mount. */
void morsel_put_mirror(struct morsel *morsel, struct morsel_tree *mirror)
{
	lockdep_assert_held_write(&morsel->lock);

	if (--mirror->users)
		return;
	mirror->last_used = jiffies;
	queue_delayed_work(system_dfl_wq, &morsel->mirror_reaper, MIRROR_IDLE_TIME);
}

static void reap_mirrors(struct work_struct *work)
{
	struct morsel *morsel = container_of(work, struct morsel, mirror_reaper.work);
	struct morsel_tree *mirror, *next;
	LIST_HEAD(idle);

	down_write(&morsel->lock);
	list_for_each_entry_safe(mirror, next, &morsel->mirrors, node) {
		if (mirror->users)
			continue;
		if (time_after_eq(jiffies, mirror->last_used + MIRROR_IDLE_TIME))
			list_move(&mirror->node, &idle);
		else
			queue_delayed_work(system_dfl_wq, &morsel->mirror_reaper,
					   MIRROR_IDLE_TIME);
	}
	up_write(&morsel->lock);

	list_for_each_entry_safe(mirror, next, &idle, node)
		free_mirror(morsel, mirror);
}

static void morsel_release(struct kref *ref)
{
	struct morsel *morsel = container_of(ref, struct morsel, ref);
	struct morsel_tree *mirror, *next;
	bool oom_killer_waits;

	WARN_ON(!list_empty(&morsel->mm_mounts) || !list_empty(&morsel->domain_mounts));

	scoped_guard(spinlock, &morsel->inode->i_lock)
		morsel->inode->i_private = NULL;
	cancel_delayed_work_sync(&morsel->mirror_reaper);

	oom_killer_waits = morsel_oom_begin_freeing();
	list_for_each_entry_safe(mirror, next, &morsel->mirrors, node)
		free_mirror(morsel, mirror);
	if (morsel->tree.root)
		morsel_tree_destroy(morsel, &morsel->tree);
	if (oom_killer_waits)
		morsel_oom_end_freeing();

	morsel_account_destroy(&morsel->account);
	mpol_free_shared_policy(&morsel->policy);
	put_pid(morsel->creator);
	iput(morsel->inode);
	kfree(morsel);
}

static int page_level_for(unsigned int order, u32 flags)
{
	switch (flags & ~MORSEL_CREATE_CPU_FORMAT) {
	case 0:
		return 0;
	case MORSEL_CREATE_HUGE_2M:
		return order > 1 ? 1 : -EINVAL;
	case MORSEL_CREATE_HUGE_1G:
		if (order <= 2)
			return -EINVAL;
		return IS_ENABLED(CONFIG_CONTIG_ALLOC) &&
		       boot_cpu_has(X86_FEATURE_GBPAGES) ? 2 : -EOPNOTSUPP;
	default:
		return -EINVAL;
	}
}

/* @inode is a new one, on which this takes its own reference. */
struct morsel *morsel_create(unsigned int order, u32 flags, struct inode *inode)
{
	int page_level = page_level_for(order, flags);
	struct morsel *morsel;

	if (order > MORSEL_MAX_ORDER)
		return ERR_PTR(-EINVAL);
	if (page_level < 0)
		return ERR_PTR(page_level);
	if (order == MORSEL_MAX_ORDER && !pgtable_l5_enabled())
		return ERR_PTR(-EOPNOTSUPP);

	morsel = kzalloc_obj(*morsel, GFP_KERNEL_ACCOUNT);
	if (!morsel)
		return ERR_PTR(-ENOMEM);

	kref_init(&morsel->ref);
	morsel->order = order;
	morsel->page_level = page_level;
	morsel->has_v1_bits = !(flags & MORSEL_CREATE_CPU_FORMAT);
	ihold(inode);
	morsel->inode = inode;
	morsel->creator = get_task_pid(current, PIDTYPE_TGID);
	morsel->limit = MORSEL_SIZE(order);
	init_rwsem(&morsel->lock);
	mutex_init(&morsel->fill_lock);
	mutex_init(&morsel->mm_lock);
	INIT_LIST_HEAD(&morsel->takers);
	INIT_LIST_HEAD(&morsel->mirrors);
	INIT_LIST_HEAD(&morsel->domain_mounts);
	INIT_LIST_HEAD(&morsel->mm_mounts);
	INIT_DELAYED_WORK(&morsel->mirror_reaper, reap_mirrors);
	mpol_shared_policy_init(&morsel->policy, NULL);
	morsel_pager_init(&morsel->pager);
	morsel_inode_init(morsel);

	if (morsel_account_init(&morsel->account) || morsel_tree_init(morsel, &morsel->tree)) {
		morsel_put(morsel);
		return ERR_PTR(-ENOMEM);
	}
	return morsel;
}

struct morsel *morsel_get(struct morsel *morsel)
{
	kref_get(&morsel->ref);
	return morsel;
}
EXPORT_SYMBOL_GPL(morsel_get);

/* May sleep. */
void morsel_put(struct morsel *morsel)
{
	kref_put(&morsel->ref, morsel_release);
}
EXPORT_SYMBOL_GPL(morsel_put);

size_t morsel_size(const struct morsel *morsel)
{
	return MORSEL_SIZE(morsel->order);
}
EXPORT_SYMBOL_GPL(morsel_size);
