// SPDX-License-Identifier: GPL-2.0-only
/*
 * A tree of page tables over a morsel's pages. The entries of the CPU's tree are
 * encoded here, and those of a mirror by its format in generic_pt.
 *
 * Invariants:
 *  - Under morsel->lock held shared, an entry only goes from 0 to its value,
 *    by one cmpxchg, or becomes dirty. Held exclusively, it can go back.
 *  - Every entry grants all rights. All walkers AND the rights along the
 *    path, so each mount restricts them in its own mount entry.
 *  - In the CPU's tree accessed and dirty are preset, so no hardware writes
 *    it until a pager has cleaned a leaf: see dirty.c.
 */
#include <linux/bitfield.h>
#include <linux/export.h>
#include <linux/mem_encrypt.h>

#include <asm/cacheflush.h>

#include "internal.h"

#define CPU_ENTRY	(_PAGE_PRESENT | _PAGE_RW | _PAGE_USER | _PAGE_ACCESSED)

/* generic_pt gives an entry the level that we give to what it points at. */
static u64 table_entry(const struct morsel *morsel, const struct morsel_tree *tree,
		       void *table, unsigned int table_level)
{
	const struct pt_format *format = &tree->format;
	u64 v1_bits = MORSEL_V1_DIRECTORY | FIELD_PREP(MORSEL_V1_NEXT_LEVEL, table_level);

	if (format->ops)
		return format->ops->table_entry(format->features, table_level, __pa(table));
	return __sme_pa(table) | CPU_ENTRY | (morsel->has_v1_bits ? v1_bits : 0);
}

/* Nothing reads the dirty bits of a mirror. */
static u64 leaf_entry(const struct morsel *morsel, const struct morsel_tree *tree,
		      void *page, bool dirty)
{
	const struct pt_format *format = &tree->format;
	u64 huge = morsel->page_level ? _PAGE_PSE : 0;

	/*
	 * Only a mirror has @ops. AMD's host walk ignores PS, but a checker
	 * cannot tell a mirror from a tree that a CPU reads too, so set it.
	 */
	if (format->ops)
		return format->ops->leaf_entry(format->features, morsel->page_level, __pa(page)) |
		       (format->ops->layout == PT_LAYOUT_AMDV1 ? huge : 0);
	return __sme_pa(page) | CPU_ENTRY | huge | (dirty ? _PAGE_DIRTY : 0) |
	       (morsel->has_v1_bits ? MORSEL_V1_LEAF : 0);
}

static void *child_of(const struct morsel_tree *tree, u64 *slot, unsigned int child_level)
{
	const struct pt_format *format = &tree->format;
	u64 entry = READ_ONCE(*slot);

	if (format->ops)
		return __va(format->ops->entry_address(format->features, child_level, entry));
	return morsel_entry_child(entry);
}

static u64 *slot_in(u64 *table, unsigned int level, u64 offset)
{
	return &table[(offset >> (PAGE_SHIFT + (level - 1) * ilog2(PTRS_PER_PTE))) % PTRS_PER_PTE];
}

static void publish(const struct morsel_tree *tree, void *start, size_t size)
{
	if (pt_format_is_incoherent(tree->format))
		clflush_cache_range(start, size);
}

static void *alloc_table(struct morsel *morsel, const struct morsel_tree *tree)
{
	void *table = morsel_table_alloc(morsel);

	if (table)
		publish(tree, table, PAGE_SIZE);
	return table;
}

/* Fully ordered: no walker sees the entry before the zeroes below it. */
static bool set_entry(const struct morsel_tree *tree, u64 *slot, u64 entry)
{
	bool was_empty = !cmpxchg64(slot, 0, entry);

	publish(tree, slot, sizeof(*slot));
	return was_empty;
}

int morsel_tree_init(struct morsel *morsel, struct morsel_tree *tree)
{
	tree->root = morsel->order ? alloc_table(morsel, tree) : morsel_page_alloc(morsel, 0);
	return tree->root ? 0 : -ENOMEM;
}

/* Returns the leaf entry for @offset, or NULL if memory for a table ran out. */
u64 *morsel_tree_alloc_slot(struct morsel *morsel, struct morsel_tree *tree, u64 offset)
{
	u64 *slot = slot_in(tree->root, morsel->order, offset);
	unsigned int level;

	for (level = morsel->order - 1; level > morsel->page_level; level--) {
		if (!READ_ONCE(*slot)) {
			void *table = alloc_table(morsel, tree);

			if (!table)
				return NULL;
			if (!set_entry(tree, slot, table_entry(morsel, tree, table, level)))
				morsel_page_free(morsel, MORSEL_TABLE, table);
		}
		slot = slot_in(child_of(tree, slot, level), level, offset);
	}
	return slot;
}

/* Returns false if @slot has a page already. */
bool morsel_tree_set_page(struct morsel *morsel, struct morsel_tree *tree,
			  u64 *slot, void *page, bool dirty)
{
	return set_entry(tree, slot, leaf_entry(morsel, tree, page, dirty));
}

/*
 * Returns the leaf of the first page that has a byte from *@offset up to @end,
 * and moves *@offset to that byte. If there is none, returns NULL, as it does
 * for order 0.
 */
u64 *morsel_tree_next_leaf(struct morsel *morsel, u64 *offset, u64 end)
{
	while (morsel->order && *offset < end) {
		unsigned int level = morsel->order;
		u64 *table = morsel->tree.root;

		for (;;) {
			u64 *slot = slot_in(table, level--, *offset);
			u64 entry = READ_ONCE(*slot);

			if (!entry)
				break;
			if (level == morsel->page_level)
				return slot;
			table = morsel_entry_child(entry);
		}
		*offset = ALIGN(*offset + 1, MORSEL_SIZE(level));
	}
	return NULL;
}
EXPORT_SYMBOL_NS_GPL(morsel_tree_next_leaf, "MORSEL_TEST");

/* The same for the page itself, in any order */
void *morsel_tree_next_page(struct morsel *morsel, u64 *offset, u64 end)
{
	u64 *leaf = morsel_tree_next_leaf(morsel, offset, end);

	if (!morsel->order)
		return *offset < end ? morsel->tree.root : NULL;
	return leaf ? morsel_entry_child(READ_ONCE(*leaf)) : NULL;
}

static void discard_table(struct morsel_garbage *garbage, void *table, u64 offset, u64 span)
{
	list_add(&virt_to_page(table)->lru, &garbage->tables);
	garbage->tables_start = min(garbage->tables_start, ALIGN_DOWN(offset, span));
	garbage->tables_end = max(garbage->tables_end, ALIGN(offset + 1, span));
}

static void clear_table(struct morsel *morsel, struct morsel_tree *tree,
			u64 *table, unsigned int level, u64 start, u64 end,
			struct morsel_garbage *garbage)
{
	u64 next;

	for (; start < end; start = next) {
		u64 *slot = slot_in(table, level, start);
		void *child;

		next = min(ALIGN(start + 1, MORSEL_SIZE(level - 1)), end);
		if (!*slot)
			continue;

		child = child_of(tree, slot, level - 1);
		if (level - 1 > morsel->page_level) {
			clear_table(morsel, tree, child, level - 1, start, next, garbage);
			if (memchr_inv(child, 0, PAGE_SIZE))
				continue;
			discard_table(garbage, child, start, MORSEL_SIZE(level - 1));
		} else if (tree == &morsel->tree) {
			list_add(&virt_to_page(child)->lru, &garbage->pages);
		}
		WRITE_ONCE(*slot, 0);
	}
	publish(tree, table, PAGE_SIZE);
	cond_resched();
}

/* Removes whole pages, and the tables below the root that this leaves empty. */
void morsel_tree_clear(struct morsel *morsel, struct morsel_tree *tree,
		       u64 start, u64 end, struct morsel_garbage *garbage)
{
	clear_table(morsel, tree, tree->root, morsel->order, start, end, garbage);
}

void morsel_garbage_init(struct morsel_garbage *garbage)
{
	INIT_LIST_HEAD(&garbage->pages);
	INIT_LIST_HEAD(&garbage->tables);
	garbage->tables_start = U64_MAX;
	garbage->tables_end = 0;
}

static void free_list(struct morsel *morsel, enum morsel_page_kind kind,
		      struct list_head *list)
{
	struct page *page, *next;

	list_for_each_entry_safe(page, next, list, lru) {
		list_del(&page->lru);
		morsel_page_free(morsel, kind, page_address(page));
		cond_resched();
	}
}

void morsel_garbage_free(struct morsel *morsel, struct morsel_garbage *garbage)
{
	free_list(morsel, MORSEL_DATA, &garbage->pages);
	free_list(morsel, MORSEL_TABLE, &garbage->tables);
}

/* Nothing may have it mounted, and whoever had has flushed. */
void morsel_tree_destroy(struct morsel *morsel, struct morsel_tree *tree)
{
	struct morsel_garbage garbage;

	if (morsel->order) {
		morsel_garbage_init(&garbage);
		morsel_tree_clear(morsel, tree, 0, morsel_size(morsel), &garbage);
		morsel_garbage_free(morsel, &garbage);
	}
	morsel_page_free(morsel, morsel->order ? MORSEL_TABLE : MORSEL_DATA, tree->root);
}
