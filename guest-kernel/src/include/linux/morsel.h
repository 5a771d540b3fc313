/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the rest of the kernel needs to know about morsels.
 *
 * The core mm must never edit, free or descend into a morsel's tables: they
 * are shared, and their entries hold IOMMU fields where Linux keeps software
 * bits. Code that has a VMA tests vma_is_morsel(). Code that has none tests
 * the mark in the process's own mount entry. The mark also makes that entry
 * p?d_bad(), so most walkers that test neither complain and drop the one
 * entry, which the next fault restores.
 */
#ifndef _LINUX_MORSEL_H
#define _LINUX_MORSEL_H

#include <linux/err.h>
#include <linux/mm.h>
#include <linux/nodemask.h>
#include <uapi/linux/morsel.h>

struct iommu_domain;
struct iopf_group;
struct morsel;
struct seq_file;

static inline bool vma_is_morsel(const struct vm_area_struct *vma)
{
	return vma->vm_flags & VM_MORSEL;
}

/* Called only under vma_is_morsel(), which is constant without CONFIG_MORSEL. */
vm_fault_t morsel_fault(struct vm_area_struct *vma, unsigned long address,
			unsigned int flags);
void morsel_unmount(struct vm_area_struct *vma);
struct page *morsel_follow_page(struct vm_area_struct *vma, unsigned long address,
				unsigned int flags, unsigned long *page_mask);
bool morsel_could_hold(u64 bytes);
long morsel_mincore(struct vm_area_struct *vma, unsigned long start,
		    unsigned long end, unsigned char *vec);
unsigned long morsel_vma_resident(struct vm_area_struct *vma, unsigned long *share);
bool morsel_is_misplaced(struct vm_area_struct *vma, const nodemask_t *nodes);

#ifdef CONFIG_MORSEL

#define _PAGE_MORSEL_MOUNT	_PAGE_SOFTW1

/* A huge leaf uses the same bit to say "special". */
static inline bool is_morsel_mount(u64 directory_entry)
{
	const u64 marked = _PAGE_PRESENT | _PAGE_MORSEL_MOUNT;

	return (directory_entry & (marked | _PAGE_PSE)) == marked;
}

int morsel_copy_args(void *args, size_t size, const void __user *user_args);
struct morsel *morsel_get_from_fd(int fd, bool write);
struct morsel *morsel_get_at(struct mm_struct *mm, unsigned long address);
struct morsel *morsel_get(struct morsel *morsel);
void morsel_put(struct morsel *morsel);
size_t morsel_size(const struct morsel *morsel);
u64 morsel_hole_size(struct morsel *morsel, u64 offset);
int morsel_iommu_map(struct morsel *morsel, struct iommu_domain *domain,
		     unsigned long iova, int iommu_prot);
void morsel_iommu_unmap(struct morsel *morsel, struct iommu_domain *domain,
			unsigned long iova);
int morsel_iopf_handler(struct iopf_group *group);
void morsel_report_meminfo(struct seq_file *m);
unsigned long morsel_pages_held_by(struct task_struct *task);
void morsel_note_oom_victim(struct task_struct *task);
bool morsel_oom_victim_is_leaving(void);

#else

static inline bool is_morsel_mount(u64 directory_entry)
{
	return false;
}

static inline int morsel_copy_args(void *args, size_t size,
				   const void __user *user_args)
{
	return -ENOTTY;
}

static inline struct morsel *morsel_get_from_fd(int fd, bool write)
{
	return ERR_PTR(-ENOTTY);
}

static inline struct morsel *morsel_get_at(struct mm_struct *mm, unsigned long address)
{
	return NULL;
}

static inline struct morsel *morsel_get(struct morsel *morsel)
{
	return NULL;
}

static inline void morsel_put(struct morsel *morsel)
{
}

static inline size_t morsel_size(const struct morsel *morsel)
{
	return 0;
}

static inline u64 morsel_hole_size(struct morsel *morsel, u64 offset)
{
	return 0;
}

static inline int morsel_iommu_map(struct morsel *morsel,
				   struct iommu_domain *domain,
				   unsigned long iova, int iommu_prot)
{
	return -EOPNOTSUPP;
}

static inline void morsel_iommu_unmap(struct morsel *morsel,
				      struct iommu_domain *domain,
				      unsigned long iova)
{
}

static inline void morsel_report_meminfo(struct seq_file *m)
{
}

static inline unsigned long morsel_pages_held_by(struct task_struct *task)
{
	return 0;
}

static inline void morsel_note_oom_victim(struct task_struct *task)
{
}

static inline bool morsel_oom_victim_is_leaving(void)
{
	return false;
}

/* The IOMMU core refuses the page requests of a domain that has no handler. */
#define morsel_iopf_handler NULL

#endif /* CONFIG_MORSEL */

#endif /* _LINUX_MORSEL_H */
