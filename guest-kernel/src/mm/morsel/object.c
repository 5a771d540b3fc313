// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life of a morsel and of its mirrors.
 *
 * A mirror is built by the first mount that needs its format, in time that
 * grows with the pages present. It then serves every domain of that format,
 * and stays until the morsel goes, so that later mounts take constant time.
 */
#include <linux/export.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "internal.h"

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
		morsel_tree_set_page(morsel, mirror, slot, page);
		offset += morsel_page_size(morsel);
		cond_resched();
	}
	return 0;
}

struct morsel_tree *morsel_get_mirror(struct morsel *morsel,
				      struct iommu_table_format format)
{
	struct morsel_tree *mirror;
	int ret;

	lockdep_assert_held_write(&morsel->lock);

	list_for_each_entry(mirror, &morsel->mirrors, node) {
		if (mirror->format.layout == format.layout &&
		    mirror->format.snoop == format.snoop &&
		    mirror->format.incoherent == format.incoherent)
			return mirror;
	}

	mirror = kzalloc(sizeof(*mirror), GFP_KERNEL_ACCOUNT);
	if (!mirror || morsel_tree_init(morsel, mirror, format)) {
		kfree(mirror);
		return ERR_PTR(-ENOMEM);
	}

	ret = copy_leaves(morsel, mirror);
	if (ret) {
		free_mirror(morsel, mirror);
		return ERR_PTR(ret);
	}
	list_add(&mirror->node, &morsel->mirrors);
	return mirror;
}

static void morsel_release(struct kref *ref)
{
	struct morsel *morsel = container_of(ref, struct morsel, ref);
	struct morsel_tree *mirror, *next;

	WARN_ON(!list_empty(&morsel->mm_mounts) || !list_empty(&morsel->domain_mounts));

	list_for_each_entry_safe(mirror, next, &morsel->mirrors, node)
		free_mirror(morsel, mirror);
	if (morsel->tree.root)
		morsel_tree_destroy(morsel, &morsel->tree);
	morsel_account_destroy(&morsel->account);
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

struct morsel *morsel_create(unsigned int order, u32 flags)
{
	const struct iommu_table_format format = {
		.layout = flags & MORSEL_CREATE_CPU_FORMAT ? IOMMU_TABLE_X86_64 :
							     IOMMU_TABLE_AMD_V1,
	};
	int page_level = page_level_for(order, flags);
	struct morsel *morsel;

	if (order > MORSEL_MAX_ORDER)
		return ERR_PTR(-EINVAL);
	if (page_level < 0)
		return ERR_PTR(page_level);
	if (order == MORSEL_MAX_ORDER && !pgtable_l5_enabled())
		return ERR_PTR(-EOPNOTSUPP);

	morsel = kzalloc(sizeof(*morsel), GFP_KERNEL_ACCOUNT);
	if (!morsel)
		return ERR_PTR(-ENOMEM);

	kref_init(&morsel->ref);
	morsel->order = order;
	morsel->page_level = page_level;
	morsel->limit = MORSEL_SIZE(order);
	init_rwsem(&morsel->lock);
	mutex_init(&morsel->fill_lock);
	mutex_init(&morsel->mm_lock);
	INIT_LIST_HEAD(&morsel->mirrors);
	INIT_LIST_HEAD(&morsel->domain_mounts);
	INIT_LIST_HEAD(&morsel->mm_mounts);
	morsel_account_init(&morsel->account);

	if (morsel_tree_init(morsel, &morsel->tree, format)) {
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
