// SPDX-License-Identifier: GPL-2.0-only
/*
 * The tree of a morsel: x86-64 page tables that are also AMD IOMMU host tables.
 *
 * Levels are numbered as the IOMMU numbers them. A level 1 table points at
 * data pages, which count as level 0, and the root's level is the order.
 *
 * Invariants:
 *  - Only this file writes the tree. An entry goes from 0 to its final value
 *    by one cmpxchg and keeps it, so there is no lock and nothing to flush.
 *  - Every entry grants all rights. Both walkers AND the rights along the
 *    path, so each mount restricts them in its own mount entry.
 *  - Accessed and dirty are preset, so no hardware writes the tree either.
 *  - Whoever drops a reference has already flushed the TLBs behind its mount.
 */
#include <linux/bitfield.h>
#include <linux/export.h>
#include <linux/mem_encrypt.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "internal.h"

static enum morsel_page_kind kind_at(unsigned int level)
{
	return level ? MORSEL_TABLE : MORSEL_DATA;
}

static u64 make_entry(void *child, unsigned int child_level)
{
	u64 entry = __sme_pa(child) | _PAGE_PRESENT | _PAGE_RW | _PAGE_USER |
		    _PAGE_ACCESSED;

	if (!child_level)
		return entry | _PAGE_DIRTY | MORSEL_V1_LEAF;
	return entry | MORSEL_V1_DIRECTORY |
	       FIELD_PREP(MORSEL_V1_NEXT_LEVEL, child_level);
}

static void *entry_child(u64 entry)
{
	return __va(entry & PTE_PFN_MASK);
}

/* Returns what @table points at for @offset, allocating it if it is absent. */
static void *get_child(struct morsel *morsel, u64 *table, unsigned int level,
		       u64 offset)
{
	unsigned int child_level = level - 1;
	u64 *slot = &table[offset / MORSEL_SIZE(child_level) % PTRS_PER_PTE];
	u64 entry = READ_ONCE(*slot);
	void *child;

	if (entry)
		return entry_child(entry);

	child = morsel_page_alloc(&morsel->account, kind_at(child_level));
	if (!child)
		return NULL;

	/* Fully ordered: no walker sees the entry before the zeroes. */
	if (try_cmpxchg64(slot, &entry, make_entry(child, child_level)))
		return child;

	morsel_page_free(&morsel->account, kind_at(child_level), child);
	return entry_child(entry);
}

/* Returns the data page that holds @offset, or NULL if memory ran out. */
void *morsel_page_at(struct morsel *morsel, u64 offset)
{
	void *node = morsel->root;
	unsigned int level;

	for (level = morsel->order; level && node; level--)
		node = get_child(morsel, node, level, offset);
	return node;
}

int morsel_populate(struct morsel *morsel, u64 start, u64 end)
{
	u64 offset;

	/* Hopeless, and trying would hold most of RAM until the last close. */
	if (PHYS_PFN(end - start) > totalram_pages())
		return -ENOMEM;

	for (offset = start; offset < end; offset += PAGE_SIZE) {
		if (fatal_signal_pending(current))
			return -EINTR;
		if (!morsel_page_at(morsel, offset))
			return -ENOMEM;
		cond_resched();
	}
	return 0;
}

static void free_subtree(struct morsel *morsel, void *node, unsigned int level)
{
	if (level) {
		u64 *table = node;
		unsigned int i;

		for (i = 0; i < PTRS_PER_PTE; i++) {
			if (table[i])
				free_subtree(morsel, entry_child(table[i]), level - 1);
		}
		cond_resched();
	}
	morsel_page_free(&morsel->account, kind_at(level), node);
}

static void morsel_release(struct kref *ref)
{
	struct morsel *morsel = container_of(ref, struct morsel, ref);

	if (morsel->root)
		free_subtree(morsel, morsel->root, morsel->order);
	morsel_account_destroy(&morsel->account);
	kfree(morsel);
}

struct morsel *morsel_create(unsigned int order)
{
	struct morsel *morsel = kzalloc(sizeof(*morsel), GFP_KERNEL_ACCOUNT);

	if (!morsel)
		return NULL;

	kref_init(&morsel->ref);
	morsel->order = order;
	morsel_account_init(&morsel->account);
	morsel->root = morsel_page_alloc(&morsel->account, kind_at(order));
	if (!morsel->root) {
		morsel_put(morsel);
		return NULL;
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
