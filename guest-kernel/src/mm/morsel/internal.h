/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _MM_MORSEL_INTERNAL_H
#define _MM_MORSEL_INTERNAL_H

#include <linux/atomic.h>
#include <linux/kref.h>
#include <linux/morsel.h>

/* AMD IOMMU host-table fields. The CPU ignores them, save as a leaf's key. */
#define MORSEL_V1_NEXT_LEVEL	GENMASK_ULL(11, 9)
#define MORSEL_V1_COHERENT	BIT_ULL(60)
#define MORSEL_V1_READ		BIT_ULL(61)
#define MORSEL_V1_WRITE		BIT_ULL(62)

#define MORSEL_V1_DIRECTORY	(MORSEL_V1_READ | MORSEL_V1_WRITE)
#define MORSEL_V1_LEAF		(MORSEL_V1_DIRECTORY | MORSEL_V1_COHERENT)

enum morsel_page_kind {
	MORSEL_DATA,
	MORSEL_TABLE,
	MORSEL_NR_KINDS,
};

/**
 * struct morsel_account - who pays for a morsel's memory
 * @memcg: the creator's memory cgroup
 * @user: the creator, whose locked_vm is charged; NULL with CAP_IPC_LOCK
 * @lock_limit: the creator's RLIMIT_MEMLOCK, in pages
 * @nr: pages held, by kind
 */
struct morsel_account {
	struct mem_cgroup *memcg;
	struct user_struct *user;
	unsigned long lock_limit;
	atomic_long_t nr[MORSEL_NR_KINDS];
};

/**
 * struct morsel - a tree of page tables and the pages below it
 * @ref: one for each open file and each VFIO mapping; a VMA holds its file
 * @order: levels of tables
 * @root: the top table, or the only page if @order is 0; never changes
 * @account: see struct morsel_account
 */
struct morsel {
	struct kref ref;
	unsigned int order;
	void *root;
	struct morsel_account account;
};

/* pages.c */
void morsel_account_init(struct morsel_account *account);
void morsel_account_destroy(struct morsel_account *account);
void *morsel_page_alloc(struct morsel_account *account,
			enum morsel_page_kind kind);
void morsel_page_free(struct morsel_account *account,
		      enum morsel_page_kind kind, void *page);
long morsel_pages_total(enum morsel_page_kind kind);

/* tree.c */
struct morsel *morsel_create(unsigned int order);
int morsel_populate(struct morsel *morsel, u64 start, u64 end);
void *morsel_page_at(struct morsel *morsel, u64 offset);

/* mount.c */
unsigned long morsel_get_unmapped_area(struct file *file, unsigned long hint,
				       unsigned long len, unsigned long pgoff,
				       unsigned long flags);
int morsel_mmap(struct file *file, struct vm_area_struct *vma);

#endif /* _MM_MORSEL_INTERNAL_H */
