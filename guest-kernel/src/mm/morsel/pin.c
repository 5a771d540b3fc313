// SPDX-License-Identifier: GPL-2.0-only
/*
 * References to a morsel's pages: for get_user_pages(), and for read() and write().
 *
 * A reference is only taken under morsel->lock, since fast GUP stops at a mount.
 * So a page that eviction finds with none but the tree's stays that way.
 */
#include "../internal.h"
#include "internal.h"

/* Needs morsel->lock. Returns the page that has the byte at @offset, or NULL. */
static struct folio *find_for_pin(struct morsel *morsel, u64 offset, bool write)
{
	u64 *leaf = morsel_tree_next_leaf(morsel, &offset, offset + 1);

	if (!morsel->order)
		return virt_to_folio(morsel->tree.root);
	if (!leaf)
		return NULL;

	WRITE_ONCE(morsel->was_pinned, true);
	if (write)
		set_bit(_PAGE_BIT_DIRTY, (unsigned long *)leaf);
	return virt_to_folio(morsel_entry_child(READ_ONCE(*leaf)));
}

/* Returns the page with a reference, NULL if it is absent, or ERR_PTR(-EINTR). */
struct folio *morsel_grab(struct morsel *morsel, u64 offset, bool write)
{
	struct folio *folio;

	if (down_read_killable(&morsel->lock))
		return ERR_PTR(-EINTR);
	folio = find_for_pin(morsel, offset, write);
	if (folio)
		folio_get(folio);
	up_read(&morsel->lock);
	return folio;
}

/* As follow_page_mask(). GUP has checked the mount's rights. */
struct page *morsel_follow_page(struct vm_area_struct *vma, unsigned long address,
				unsigned int flags, unsigned long *page_mask)
{
	struct morsel *morsel = vma_morsel(vma);
	u64 offset = address - vma->vm_start;
	struct folio *folio;
	int ret;

	/* The caller may keep no reference, and rely on its MMU notifier. */
	ret = morsel_list_mount(vma) ?: down_read_killable(&morsel->lock);
	if (ret)
		return ERR_PTR(ret);
	folio = find_for_pin(morsel, offset, flags & FOLL_WRITE);
	if (folio)
		ret = try_grab_folio(folio, 1, flags);
	up_read(&morsel->lock);

	if (ret)
		return ERR_PTR(ret);
	/* A core dump adds no page. */
	if (!folio)
		return flags & FOLL_DUMP ? ERR_PTR(-EFAULT) : NULL;
	*page_mask = PHYS_PFN(morsel_page_size(morsel)) - 1;
	return folio_page(folio, PHYS_PFN(offset) & *page_mask);
}

/* Needs morsel->lock, held exclusively. */
bool morsel_is_pinned(struct morsel *morsel, u64 leaf)
{
	return morsel->was_pinned && folio_ref_count(virt_to_folio(morsel_entry_child(leaf))) > 1;
}
