// SPDX-License-Identifier: GPL-2.0-only
/*
 * Adding pages to a morsel, taking them out, and asking which are there.
 *
 * A page that a CPU can reach is in every mirror: a program may point a device
 * at a page that another thread has only just faulted in.
 */
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "internal.h"

/* How much is done before the lock is let go */
#define POPULATE_CHUNK	SZ_2M
#define RESIDENCY_PAGES	256

static void *find_page(struct morsel *morsel, u64 offset)
{
	return morsel_tree_next_page(morsel, &offset, offset + 1);
}

/* All tables first, so that the page goes into every tree or into none. */
static int add_page(struct morsel *morsel, u64 offset)
{
	struct morsel_tree *mirror;
	void *page;
	u64 *slot;

	if (offset >= morsel->limit)
		return find_page(morsel, offset) ? 0 : -ENOSPC;

	slot = morsel_tree_alloc_slot(morsel, &morsel->tree, offset);
	if (!slot)
		return -ENOMEM;
	if (READ_ONCE(*slot))
		return 0;
	list_for_each_entry(mirror, &morsel->mirrors, node) {
		if (!morsel_tree_alloc_slot(morsel, mirror, offset))
			return -ENOMEM;
	}

	page = morsel_page_alloc(morsel, MORSEL_DATA);
	if (!page)
		return -ENOMEM;
	list_for_each_entry(mirror, &morsel->mirrors, node)
		morsel_tree_set_page(morsel, mirror,
				     morsel_tree_alloc_slot(morsel, mirror, offset), page);
	if (!morsel_tree_set_page(morsel, &morsel->tree, slot, page))
		morsel_page_free(morsel, MORSEL_DATA, page);
	return 0;
}

static int add_pages(struct morsel *morsel, u64 start, u64 end)
{
	/* Losing a race would spoil a mirror, or waste a huge page. */
	bool takes_turns = morsel->page_level || !list_empty(&morsel->mirrors);
	u64 offset;
	int ret = 0;

	lockdep_assert_held(&morsel->lock);

	if (!morsel->order)
		return 0;
	start = ALIGN_DOWN(start, morsel_page_size(morsel));
	end = ALIGN(end, morsel_page_size(morsel));

	if (takes_turns)
		mutex_lock(&morsel->fill_lock);
	for (offset = start; offset < end && !ret; offset += morsel_page_size(morsel))
		ret = add_page(morsel, offset);
	if (takes_turns)
		mutex_unlock(&morsel->fill_lock);

	morsel_domains_added(morsel, start, end);
	return ret;
}

/* Valid while morsel->lock is held. Returns NULL if the page cannot be added. */
void *morsel_byte_at(struct morsel *morsel, u64 offset)
{
	if (add_pages(morsel, offset, offset + 1))
		return NULL;
	return find_page(morsel, offset) + offset % morsel_page_size(morsel);
}

int morsel_populate(struct morsel *morsel, u64 start, u64 end)
{
	u64 chunk = max_t(u64, POPULATE_CHUNK, morsel_page_size(morsel));
	u64 next;
	int ret = 0;

	/* Hopeless, and trying would hold most of RAM until the last close. */
	if (PHYS_PFN(end - start) > totalram_pages())
		return -ENOMEM;

	for (; start < end && !ret; start = next) {
		next = min(ALIGN(start + 1, chunk), end);
		if (fatal_signal_pending(current) || down_read_killable(&morsel->lock))
			return -EINTR;
		ret = add_pages(morsel, start, next);
		up_read(&morsel->lock);
		cond_resched();
	}
	return ret;
}

static void evict_locked(struct morsel *morsel, u64 start, u64 end)
{
	struct morsel_garbage garbage;
	struct morsel_tree *mirror;

	morsel_garbage_init(&garbage);
	morsel_domains_will_lose(morsel, start, end);
	morsel_tree_clear(morsel, &morsel->tree, start, end, &garbage);
	list_for_each_entry(mirror, &morsel->mirrors, node)
		morsel_tree_clear(morsel, mirror, start, end, &garbage);

	morsel_flush_cpus(morsel, start, end);
	morsel_flush_domains(morsel, start, end);
	morsel_garbage_free(morsel, &garbage);
}

int morsel_evict(struct morsel *morsel, u64 start, u64 end, bool force)
{
	int ret = 0;

	/* Order 0 has no table from which its page could go. */
	if (!morsel->order || !IS_ALIGNED(start | end, morsel_page_size(morsel)))
		return -EINVAL;

	if (down_write_killable(&morsel->lock))
		return -EINTR;
	if (!force && !morsel_devices_can_fault(morsel))
		ret = -EBUSY;
	else if (start < end)
		evict_locked(morsel, start, end);
	up_write(&morsel->lock);
	return ret;
}

/* Returns the bytes present. @vec, if given, gets a 0 or 1 for each 4 KiB. */
s64 morsel_residency(struct morsel *morsel, u64 start, u64 end, u8 __user *vec)
{
	s64 resident = 0;
	u64 next;

	for (; start < end; start = next) {
		u8 present[RESIDENCY_PAGES] = { };
		u64 offset;

		if (fatal_signal_pending(current) || down_read_killable(&morsel->lock))
			return -EINTR;
		/* Without a vector to fill, a hole takes no time. */
		if (!vec && !morsel_tree_next_page(morsel, &start, end))
			start = end;
		next = min(start + RESIDENCY_PAGES * PAGE_SIZE, end);
		for (offset = start; morsel_tree_next_page(morsel, &offset, next);
		     offset += PAGE_SIZE) {
			present[PHYS_PFN(offset - start)] = 1;
			resident += PAGE_SIZE;
		}
		up_read(&morsel->lock);

		if (vec) {
			if (copy_to_user(vec, present, PHYS_PFN(next - start)))
				return -EFAULT;
			vec += PHYS_PFN(next - start);
		}
		cond_resched();
	}
	return resident;
}

#if IS_ENABLED(CONFIG_MORSEL_TEST)
/* Needs morsel->lock. Returns the leaf of a page that is present, or NULL. */
u64 *morsel_find_leaf(struct morsel *morsel, u64 offset)
{
	if (!morsel->order || offset >= morsel_size(morsel) || !find_page(morsel, offset))
		return NULL;
	return morsel_tree_alloc_slot(morsel, &morsel->tree, offset);
}
EXPORT_SYMBOL_NS_GPL(morsel_find_leaf, MORSEL_TEST);
#endif
