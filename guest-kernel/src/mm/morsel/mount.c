// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mounting a morsel into a process.
 *
 * A mount is one shared VMA of exactly the morsel's size and alignment, so it
 * owns one slot in the process's tables: a PTE, PMD, PUD, P4D or PGD for
 * orders 0 to 4. The entry in that slot points at the morsel's root and carries
 * the mount's rights and the mark.
 *
 * The entry is only a cache of the VMA. Unmounting clears it, and the next
 * fault writes it again from the VMA's flags. That one mechanism serves
 * munmap, exit, fork and mprotect.
 *
 * The VMA keeps the tables above the slot alive. mm->page_table_lock guards
 * the slot at every level, since only this file writes it.
 *
 * A VMA joins the morsel's list before its entry is first written, and leaves
 * it in ->close(), which is after the last flush. The file's i_mmap would do
 * neither in time for eviction.
 */
#include <linux/mman.h>
#include <linux/mmu_notifier.h>
#include <linux/pkeys.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include <asm/tlbflush.h>

#include "internal.h"
#include "trace.h"

#define P4D_ORDER	3
#define PGD_ORDER	4

struct mm_mount {
	struct list_head node;
	struct morsel_hold hold;
	unsigned long start;
};

static_assert(MORSEL_V1_LEAF >> _PAGE_BIT_PKEY_BIT0 == ARCH_MORSEL_PKEY);

/* From the size, because a failed mmap() is unmounted without its file. */
static unsigned int vma_order(struct vm_area_struct *vma)
{
	return ilog2(vma_pages(vma)) / ilog2(PTRS_PER_PTE);
}

/* Returns NULL if a table above the slot is absent. */
static u64 *find_slot(struct vm_area_struct *vma)
{
	unsigned int order = vma_order(vma);
	unsigned long addr = vma->vm_start;
	pgd_t *pgd = pgd_offset(vma->vm_mm, addr);
	p4d_t *p4d;
	pud_t *pud;
	pmd_t *pmd;

	if (order == PGD_ORDER)
		return (u64 *)pgd;

	if (pgd_none(pgdp_get(pgd)))
		return NULL;
	p4d = p4d_offset(pgd, addr);
	if (order == P4D_ORDER)
		return (u64 *)p4d;

	if (p4d_none(p4dp_get(p4d)))
		return NULL;
	pud = pud_offset(p4d, addr);
	if (order == 2)
		return (u64 *)pud;

	if (pud_none(pudp_get(pud)))
		return NULL;
	pmd = pmd_offset(pud, addr);
	if (order == 1)
		return (u64 *)pmd;

	if (pmd_none(pmdp_get(pmd)))
		return NULL;
	return (u64 *)pte_offset_kernel(pmd, addr);
}

/* Returns NULL if a table above the slot cannot be allocated. */
static u64 *alloc_slot(struct vm_area_struct *vma)
{
	unsigned int order = vma_order(vma);
	struct mm_struct *mm = vma->vm_mm;
	unsigned long addr = vma->vm_start;
	p4d_t *p4d;
	pud_t *pud;
	pmd_t *pmd;

	if (order == PGD_ORDER)
		return (u64 *)pgd_offset(mm, addr);
	p4d = p4d_alloc(mm, pgd_offset(mm, addr), addr);
	if (!p4d || order == P4D_ORDER)
		return (u64 *)p4d;
	pud = pud_alloc(mm, p4d, addr);
	if (!pud || order == 2)
		return (u64 *)pud;
	pmd = pmd_alloc(mm, pud, addr);
	if (!pmd || order == 1)
		return (u64 *)pmd;
	return pte_alloc(mm, pmd) ? NULL : (u64 *)pte_offset_kernel(pmd, addr);
}

static void write_slot(struct vm_area_struct *vma, u64 *slot, u64 entry)
{
	lockdep_assert_held(&vma->vm_mm->page_table_lock);

	/* Page-table isolation keeps a second copy of the top level. */
	if (vma_order(vma) == PGD_ORDER)
		set_pgd((pgd_t *)slot, __pgd(entry));
	else if (vma_order(vma) == P4D_ORDER)
		set_p4d((p4d_t *)slot, __p4d(entry));
	else
		WRITE_ONCE(*slot, entry);
}

static u64 mount_entry(struct vm_area_struct *vma)
{
	struct morsel *morsel = vma_morsel(vma);
	u64 entry = __sme_pa(morsel->tree.root) | _PAGE_PRESENT | _PAGE_USER |
		    _PAGE_ACCESSED | _PAGE_MORSEL_MOUNT;

	/* Dirty without write would be a shadow stack, in a leaf. */
	if (vma->vm_flags & VM_WRITE)
		entry |= _PAGE_RW | _PAGE_DIRTY;
	if (!(vma->vm_flags & VM_EXEC))
		entry |= _PAGE_NX & __supported_pte_mask;
	/* This entry is the leaf: give it the key. Its mark reads "special". */
	if (!morsel->order && morsel->has_v1_bits)
		entry |= MORSEL_V1_LEAF;
	return entry;
}

int morsel_list_mount(struct vm_area_struct *vma)
{
	struct morsel *morsel = vma_morsel(vma);
	struct mm_mount *mount;

	/* Pairs with the release below. */
	if (smp_load_acquire(&vma->vm_private_data))
		return 0;

	mount = kmalloc_obj(*mount, GFP_KERNEL_ACCOUNT);
	if (!mount)
		return -ENOMEM;
	mount->start = vma->vm_start;

	guard(mutex)(&morsel->mm_lock);
	if (vma->vm_private_data) {
		kfree(mount);
	} else {
		morsel_hold_add(&mount->hold, morsel, vma->vm_mm);
		list_add(&mount->node, &morsel->mm_mounts);
		/* Whoever sees this may write the entry. */
		smp_store_release(&vma->vm_private_data, mount);
	}
	return 0;
}

/* After fork: the child's VMA joins the list on its first fault. */
static void morsel_vma_open(struct vm_area_struct *vma)
{
	vma->vm_private_data = NULL;
}

static void morsel_vma_close(struct vm_area_struct *vma)
{
	struct mm_mount *mount = vma->vm_private_data;

	if (!mount)
		return;
	scoped_guard(mutex, &vma_morsel(vma)->mm_lock)
		list_del(&mount->node);
	morsel_hold_remove(&mount->hold);
	vma->vm_private_data = NULL;
	kfree(mount);
}

/*
 * Tables may have gone too, which lazy CPUs must hear of. A secondary MMU hears
 * only after the change: it refills through GUP, which waits for the same lock.
 */
static void flush_process(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct mmu_notifier_range range;

	flush_tlb_mm_range(mm, start, end, PAGE_SHIFT, true);
	mmu_notifier_range_init(&range, MMU_NOTIFY_CLEAR, 0, mm, start, end);
	mmu_notifier_invalidate_range_start(&range);
	mmu_notifier_invalidate_range_end(&range);
}

void morsel_flush_cpus(struct morsel *morsel, u64 start, u64 end)
{
	struct mm_mount *mount;

	guard(mutex)(&morsel->mm_lock);
	list_for_each_entry(mount, &morsel->mm_mounts, node) {
		flush_process(mount->hold.mm, mount->start + start, mount->start + end);
		cond_resched();
	}
}

static int mount(struct vm_area_struct *vma)
{
	int ret = 0;
	u64 *slot;

	/* Any entry can be read through. A debugger faults even under PROT_NONE, and needs none. */
	if (!vma_is_accessible(vma))
		return 0;

	slot = alloc_slot(vma);
	if (!slot || morsel_list_mount(vma))
		return -ENOMEM;

	spin_lock(&vma->vm_mm->page_table_lock);
	if (!*slot)
		write_slot(vma, slot, mount_entry(vma));
	else if (!(*slot & _PAGE_MORSEL_MOUNT))
		ret = -EBUSY;
	spin_unlock(&vma->vm_mm->page_table_lock);
	return ret;
}

/* When this returns, no CPU reaches the tree through @vma's old entry. */
void morsel_unmount(struct vm_area_struct *vma)
{
	u64 *slot = find_slot(vma);

	if (slot) {
		spin_lock(&vma->vm_mm->page_table_lock);
		if (*slot & _PAGE_MORSEL_MOUNT)
			write_slot(vma, slot, 0);
		spin_unlock(&vma->vm_mm->page_table_lock);
	}

	/*
	 * Not through mmu_gather, which would take a cleared PUD for one 1 GiB
	 * page and leave the 4 KiB TLB entries. Flush even if the entry was
	 * gone: a walker that drops a bad entry does not.
	 */
	flush_process(vma->vm_mm, vma->vm_start, vma->vm_end);
}

/* The pager may be a thread of this process, so wait without the mm's locks where we can. */
static vm_fault_t wait_for_pager(struct vm_area_struct *vma, u64 offset, unsigned int flags)
{
	enum morsel_asker asker = morsel_fault_asker(flags);
	struct morsel *morsel = vma_morsel(vma);
	struct mm_struct *mm = vma->vm_mm;
	int ret;

	if (!morsel_pager_serves(morsel, asker))
		return VM_FAULT_SIGBUS;
	if (!(flags & FAULT_FLAG_ALLOW_RETRY))
		return morsel_pager_wait(morsel, offset, MORSEL_ASKER_MM) ? VM_FAULT_SIGBUS : 0;
	if (flags & FAULT_FLAG_RETRY_NOWAIT)
		return VM_FAULT_RETRY;

	morsel_get(morsel);
	if (flags & FAULT_FLAG_VMA_LOCK)
		vma_end_read(vma);
	else
		mmap_read_unlock(mm);
	ret = morsel_pager_wait(morsel, offset, asker);
	morsel_put(morsel);

	/* A retry would wait again. A fault that fails must return with the lock. */
	if (ret && asker == MORSEL_ASKER_EXIT && !(flags & FAULT_FLAG_VMA_LOCK)) {
		mmap_read_lock(mm);
		return VM_FAULT_SIGBUS;
	}
	return VM_FAULT_RETRY;
}

vm_fault_t morsel_fault(struct vm_area_struct *vma, unsigned long address, unsigned int flags)
{
	u64 offset = (address & PAGE_MASK) - vma->vm_start;
	int ret = morsel_add_page(vma_morsel(vma), offset);

	morsel_trace(fault, vma_morsel(vma), offset, PAGE_SIZE, ret);
	if (ret)
		return ret == -EAGAIN ? wait_for_pager(vma, offset, flags) : VM_FAULT_SIGBUS;

	ret = mount(vma);
	return ret ? vmf_error(ret) : 0;
}

/* For a core dump: the morsel that is mounted from @address, with a reference, or NULL */
struct morsel *morsel_get_at(struct mm_struct *mm, unsigned long address)
{
	struct morsel *morsel = NULL;
	struct vm_area_struct *vma;

	mmap_read_lock(mm);
	vma = vma_lookup(mm, address);
	if (vma && vma_is_morsel(vma) && vma->vm_start == address)
		morsel = morsel_get(vma_morsel(vma));
	mmap_read_unlock(mm);
	return morsel;
}

/* The leaves read as this key whatever the VMA says, so make it say so. */
static vm_flags_t key_flags(struct vm_area_struct *vma)
{
	if (!arch_pkeys_enabled() || !vma_morsel(vma)->has_v1_bits)
		return 0;
	return calc_vm_prot_bits(0, ARCH_MORSEL_PKEY);
}

static int morsel_vma_may_split(struct vm_area_struct *vma, unsigned long addr)
{
	return -EINVAL;
}

static int morsel_vma_mprotect(struct vm_area_struct *vma, unsigned long start,
			       unsigned long end, unsigned long newflags)
{
	return (newflags & ARCH_VM_PKEY_FLAGS) == key_flags(vma) ? 0 : -EINVAL;
}

#ifdef CONFIG_NUMA
/* As with shared memory, the policy is the object's, whoever adds a page. */
static int morsel_vma_set_policy(struct vm_area_struct *vma, struct mempolicy *policy)
{
	struct morsel *morsel = vma_morsel(vma);

	if (get_order(morsel_page_size(morsel)) > MAX_PAGE_ORDER)
		return -EINVAL;
	return mpol_set_shared_policy(&morsel->policy, vma, policy);
}

static struct mempolicy *morsel_vma_get_policy(struct vm_area_struct *vma, unsigned long addr,
					       pgoff_t *interleave_index)
{
	return mpol_shared_policy_lookup(&vma_morsel(vma)->policy, PHYS_PFN(addr - vma->vm_start));
}
#endif

static const struct vm_operations_struct morsel_vm_ops = {
	.open		= morsel_vma_open,
	.close		= morsel_vma_close,
	.may_split	= morsel_vma_may_split,
	.mprotect	= morsel_vma_mprotect,
#ifdef CONFIG_NUMA
	.set_policy	= morsel_vma_set_policy,
	.get_policy	= morsel_vma_get_policy,
#endif
};

/* Refuses here what it can: MAP_FIXED has not unmapped anything yet. */
unsigned long morsel_get_unmapped_area(struct file *file, unsigned long hint,
				       unsigned long len, unsigned long pgoff,
				       unsigned long flags)
{
	unsigned long addr;

	if (len != morsel_size(file->private_data) || pgoff ||
	    (flags & MAP_TYPE) == MAP_PRIVATE)
		return -EINVAL;

	/* Only a hint above 47 bits opens the addresses there. */
	if (len > DEFAULT_MAP_WINDOW && hint < len && !(flags & MAP_FIXED))
		hint = len;

	addr = mm_get_unmapped_area(NULL, hint, len, 0, flags);
	if (IS_ERR_VALUE(addr) || IS_ALIGNED(addr, len))
		return addr;
	if (flags & MAP_FIXED)
		return -EINVAL;

	addr = mm_get_unmapped_area(NULL, len > DEFAULT_MAP_WINDOW ? len : 0,
				    2 * len - PAGE_SIZE, 0, flags);
	return IS_ERR_VALUE(addr) ? addr : ALIGN(addr, len);
}

int morsel_mmap(struct file *file, struct vm_area_struct *vma)
{
	size_t size = morsel_size(file->private_data);
	int ret;

	if (vma->vm_end - vma->vm_start != size || !IS_ALIGNED(vma->vm_start, size) ||
	    vma->vm_pgoff || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	vm_flags_clear(vma, ARCH_VM_PKEY_FLAGS);
	vm_flags_set(vma, VM_MORSEL | VM_PFNMAP | VM_DONTEXPAND | key_flags(vma));
	vma->vm_ops = &morsel_vm_ops;

	ret = mount(vma);
	if (ret)
		morsel_vma_close(vma);
	morsel_trace(mount, vma_morsel(vma), vma->vm_start, size, ret);
	return ret;
}
