/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Levels are numbered as the AMD IOMMU numbers them. A level 1 table points at
 * 4 KiB pages, which count as level 0, and the root's level is the order. A
 * 2 MiB page takes the place of a level 1 table, and so counts as level 1.
 *
 * Lock order:
 *   mmap_lock or a VMA's lock; VFIO's and iommufd's locks
 *     morsel->lock
 *       morsel->fill_lock, morsel->mm_lock or morsel->pager.lock
 *         the IOMMU driver's locks, or any spinlock of ours
 * Nothing here takes one of the first line, touches user memory or waits for the
 * pager under a lock of ours.
 */
#ifndef _MM_MORSEL_INTERNAL_H
#define _MM_MORSEL_INTERNAL_H

#include <linux/atomic.h>
#include <linux/iommu-shared-table.h>
#include <linux/kref.h>
#include <linux/mempolicy.h>
#include <linux/morsel.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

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
 * struct morsel_account - who is charged for a morsel's memory
 * @memcg: the creator's memory cgroup
 * @cgroup: what all morsels of that cgroup hold
 * @user: the creator, whose locked_vm is charged; NULL with CAP_IPC_LOCK
 * @lock_limit: the creator's RLIMIT_MEMLOCK, in pages
 * @nr: 4 KiB pages held, by kind
 */
struct morsel_account {
	struct mem_cgroup *memcg;
	struct morsel_cgroup *cgroup;
	struct user_struct *user;
	unsigned long lock_limit;
	atomic_long_t nr[MORSEL_NR_KINDS];
};

/**
 * struct morsel_tree - one set of tables over a morsel's pages
 * @root: the top table, or the only page of order 0; never changes
 * @format: of a mirror's entries; its ops are NULL in the CPU's tree
 * @node: in morsel->mirrors
 * @users: a mirror's mounts
 * @last_used: when the last of them went, in jiffies
 */
struct morsel_tree {
	void *root;
	struct pt_format format;
	struct list_head node;
	unsigned int users;
	unsigned long last_used;
};

/* Who needs an absent page. That decides how they may wait for the pager. */
enum morsel_asker {
	MORSEL_ASKER_USER,	/* holds no lock */
	MORSEL_ASKER_KERNEL,	/* a system call, which may hold any but mmap_lock */
	MORSEL_ASKER_MM,	/* one that holds mmap_lock too */
	MORSEL_ASKER_FUTEX,	/* a futex call, which holds no lock when it faults */
	MORSEL_ASKER_EXIT,	/* a task that is exiting, and which no signal can reach */
	MORSEL_ASKER_DEVICE,
};

enum morsel_pager_state {
	MORSEL_PAGER_NONE,
	MORSEL_PAGER_OPEN,
	/* Its processes have gone, but one that inherited the file may still take over. */
	MORSEL_PAGER_ORPHANED,
	MORSEL_PAGER_CLOSED,
};

/**
 * struct morsel_pager - see pager.c and requests.c
 * @lock: guards the rest
 * @state: never goes back to MORSEL_PAGER_NONE
 * @file: that of the latest pager, without a reference; NULL once it is released
 * @processes: those that serve through @file; see processes.c
 * @serves_kernel: it may hold up system calls
 * @gave_up: the start time, which identifies it, of the last exiting task to time out
 * @requests: by the index of their page, in units of 4 KiB
 * @unread: the requests that the pager has yet to read
 * @readers: wait for @unread
 * @answers_under_way: those that are due, and the supplies that are running
 * @evictions: counts those that happened while an answer was under way
 * @evicted_at: for each changed page that one of those took, its number
 * @unrecorded_at: the last eviction for which @evicted_at could not get memory
 */
struct morsel_pager {
	struct mutex lock;	/* see above */
	enum morsel_pager_state state;
	struct file *file;
	struct list_head processes;
	bool serves_kernel;
	u64 gave_up;

	struct xarray requests;
	struct list_head unread;
	wait_queue_head_t readers;

	unsigned long answers_under_way;
	unsigned long evictions;
	struct xarray evicted_at;
	unsigned long unrecorded_at;
};

/* It lives on the stack of whoever waits for the page at @offset. */
struct morsel_waiter {
	struct list_head node;
	u64 offset;
	struct completion answered;
};

/* A process keeps a morsel alive by a mount. See holders.c. */
struct morsel_hold {
	struct hlist_node node;
	struct morsel *morsel;
	struct mm_struct *mm;
};

/**
 * struct morsel - pages, and the tables above them
 * @ref: one for each open file and each mount in a domain; a VMA holds its file
 * @order: levels of tables
 * @page_level: of all its pages
 * @has_v1_bits: the CPU's tree is also a valid host table of an AMD IOMMU
 * @inode: of all its files, and the owner of its pages
 * @creator: the process that may raise @limit
 * @was_pinned: some page has had a reference other than the tree's
 * @written_unseen: any page may be dirty, whatever its leaf says
 * @was_cleaned: MORSEL_TAKE_DIRTY has cleared some dirty bit
 * @takers: the processes that have called it; see processes.c
 * @limit: the offset from which no page is added
 * @lock: shared to add pages or to use one; exclusive to evict, and to change
 *	  @takers, @limit, @mirrors or @domain_mounts
 * @fill_lock: makes additions take turns where one cmpxchg will not do
 * @tree: the CPU's tables, which own the pages
 * @mirrors: tables in other formats, with the same leaves
 * @mirror_reaper: frees those that nothing mounts any more
 * @domain_mounts: see iommu.c
 * @mm_lock: guards @mm_mounts
 * @mm_mounts: see mount.c
 * @account: see struct morsel_account
 * @pager: see struct morsel_pager
 * @policy: from mbind()
 * @counted_in: the last count of a process's pages that included it
 */
struct morsel {
	struct kref ref;
	unsigned int order;
	unsigned int page_level;
	bool has_v1_bits;
	struct inode *inode;
	struct pid *creator;
	bool was_pinned;
	bool written_unseen;
	bool was_cleaned;
	struct list_head takers;
	u64 limit;

	struct rw_semaphore lock;
	struct mutex fill_lock;	/* see above */
	struct morsel_tree tree;
	struct list_head mirrors;
	struct delayed_work mirror_reaper;
	struct list_head domain_mounts;

	struct mutex mm_lock;	/* see above */
	struct list_head mm_mounts;

	struct morsel_account account;
	struct morsel_pager pager;
	struct shared_policy policy;
	u64 counted_in;
};

/* Unlinked from the trees, but perhaps still in a TLB */
struct morsel_garbage {
	struct list_head pages;
	struct list_head tables;
	/* The least range that has all that @tables mapped */
	u64 tables_start;
	u64 tables_end;
};

static inline u64 morsel_page_size(const struct morsel *morsel)
{
	return MORSEL_SIZE(morsel->page_level);
}

static inline struct morsel *vma_morsel(const struct vm_area_struct *vma)
{
	return vma->vm_file->private_data;
}

/* Of an entry in the CPU's tree */
static inline void *morsel_entry_child(u64 entry)
{
	return __va(entry & PTE_PFN_MASK);
}

/* Is it @length bytes of the morsel, in whole units of @alignment? */
static inline bool morsel_has_range(const struct morsel *morsel, u64 offset, u64 length,
				    u64 alignment)
{
	u64 size = MORSEL_SIZE(morsel->order);

	return IS_ALIGNED(offset | length, alignment) && offset <= size && length <= size - offset;
}

/* The least range that has all of @extents. It is empty if they are. */
static inline struct morsel_extent morsel_hull(const struct morsel_extent *extents, size_t count)
{
	u64 start = U64_MAX, end = 0;

	for (; count--; extents++) {
		if (extents->length) {
			start = min(start, extents->offset);
			end = max(end, extents->offset + extents->length);
		}
	}
	return end ? (struct morsel_extent) { start, end - start } : (struct morsel_extent) { };
}

/* account.c */
int morsel_account_init(struct morsel_account *account);
void morsel_account_destroy(struct morsel_account *account);
bool morsel_charge(struct morsel_account *account, enum morsel_page_kind kind, long nr);
void morsel_uncharge(struct morsel_account *account, enum morsel_page_kind kind, long nr);
long morsel_pages_total(enum morsel_page_kind kind);

/* pages.c */
void *morsel_table_alloc(struct morsel *morsel);
void *morsel_page_alloc(struct morsel *morsel, u64 offset);
void morsel_page_free(struct morsel *morsel, enum morsel_page_kind kind, void *page);

/* tree.c */
int morsel_tree_init(struct morsel *morsel, struct morsel_tree *tree);
void morsel_tree_destroy(struct morsel *morsel, struct morsel_tree *tree);
u64 *morsel_tree_alloc_slot(struct morsel *morsel, struct morsel_tree *tree, u64 offset);
bool morsel_tree_set_page(struct morsel *morsel, struct morsel_tree *tree,
			  u64 *slot, void *page, bool dirty);
u64 *morsel_tree_next_leaf(struct morsel *morsel, u64 *offset, u64 end);
void *morsel_tree_next_page(struct morsel *morsel, u64 *offset, u64 end);
void morsel_tree_clear(struct morsel *morsel, struct morsel_tree *tree,
		       u64 start, u64 end, struct morsel_garbage *garbage);
void morsel_garbage_init(struct morsel_garbage *garbage);
void morsel_garbage_free(struct morsel *morsel, struct morsel_garbage *garbage);

static inline void *morsel_find_page(struct morsel *morsel, u64 offset)
{
	return morsel_tree_next_page(morsel, &offset, offset + 1);
}

/* Needs morsel->lock. @offset starts at a page's first byte, and follows @leaf. */
#define morsel_for_each_leaf(leaf, morsel, offset, end)					\
	for (; (leaf = morsel_tree_next_leaf(morsel, &(offset), end));			\
	     (offset) += morsel_page_size(morsel), cond_resched())

/* object.c */
struct morsel *morsel_create(unsigned int order, u32 flags, struct inode *inode);
struct morsel_tree *morsel_get_mirror(struct morsel *morsel, struct pt_format format);
void morsel_put_mirror(struct morsel *morsel, struct morsel_tree *mirror);

/* populate.c */
int morsel_add_page(struct morsel *morsel, u64 offset);
int morsel_link_page(struct morsel *morsel, u64 offset, void **page);
int morsel_populate(struct morsel *morsel, const struct morsel_extent *extents, size_t count,
		    enum morsel_asker asker);

/* evict.c */
int morsel_evict(struct morsel *morsel, const struct morsel_extent *extents, size_t count,
		 u32 flags);

/* residency.c */
s64 morsel_residency(struct morsel *morsel, u64 start, u64 end, u8 __user *vec);
loff_t morsel_seek_data(struct morsel *morsel, u64 offset, bool wants_data);

/* pin.c */
struct folio *morsel_grab(struct morsel *morsel, u64 offset, bool write);
bool morsel_is_pinned(struct morsel *morsel, u64 leaf);

/* dirty.c */
void morsel_settle_dirty(struct morsel *morsel);
int morsel_take_dirty(struct file *file, u64 start, u64 end, u8 __user *vec);
void morsel_restore_dirty(struct morsel *morsel);
bool morsel_was_changed(struct morsel *morsel, u64 leaf);
int morsel_flush(struct file *file, fl_owner_t files);

/* pager.c */
void morsel_pager_init(struct morsel_pager *pager);
int morsel_pager_open(struct morsel *morsel);
extern const struct file_operations morsel_pager_fops;

/* wait.c */
enum morsel_asker morsel_fault_asker(unsigned int flags);
bool morsel_pager_serves(struct morsel *morsel, enum morsel_asker asker);
int morsel_pager_wait(struct morsel *morsel, u64 offset, enum morsel_asker asker);

/* requests.c. These need pager->lock. */
int morsel_request_join(struct morsel_pager *pager, struct morsel_waiter *waiter, u32 flags);
void morsel_request_leave(struct morsel_pager *pager, struct morsel_waiter *waiter, bool gives_up);
bool morsel_request_take(struct morsel_pager *pager, struct morsel_request *message);
void morsel_request_put_back(struct morsel_pager *pager, const struct morsel_request *message);
void morsel_request_answer(struct morsel_pager *pager, u64 offset);
void morsel_requests_take_back(struct morsel_pager *pager, fl_owner_t reader);
void morsel_requests_cancel(struct morsel_pager *pager);
unsigned long morsel_supply_begin(struct morsel_pager *pager, u64 start, u64 end);
void morsel_supply_end(struct morsel_pager *pager);
bool morsel_supply_is_outdated(struct morsel_pager *pager, u64 offset, unsigned long read_at);
/* These take it. */
bool morsel_answer_is_due(struct morsel *morsel, u64 offset);
void morsel_record_eviction(struct morsel *morsel, const struct morsel_extent *extent);

/* processes.c */
bool morsel_current_has_descriptor(struct file *file);
bool morsel_processes_have(struct list_head *processes, fl_owner_t files);
int morsel_processes_add_current(struct list_head *processes);
bool morsel_processes_leave(struct list_head *processes, struct file *file, fl_owner_t files);

/* holders.c */
void morsel_hold_add(struct morsel_hold *hold, struct morsel *morsel, struct mm_struct *mm);
void morsel_hold_remove(struct morsel_hold *hold);
bool morsel_oom_begin_freeing(void);
void morsel_oom_end_freeing(void);

/* file.c */
extern const struct file_operations morsel_fops;

/* io.c */
void morsel_inode_init(struct morsel *morsel);
loff_t morsel_llseek(struct file *file, loff_t offset, int whence);
ssize_t morsel_read_iter(struct kiocb *iocb, struct iov_iter *to);
ssize_t morsel_write_iter(struct kiocb *iocb, struct iov_iter *from);
long morsel_fallocate(struct file *file, int mode, loff_t offset, loff_t length);

/* mount.c */
unsigned long morsel_get_unmapped_area(struct file *file, unsigned long hint,
				       unsigned long len, unsigned long pgoff,
				       unsigned long flags);
int morsel_mmap(struct file *file, struct vm_area_struct *vma);
int morsel_list_mount(struct vm_area_struct *vma);
void morsel_flush_cpus(struct morsel *morsel, u64 start, u64 end);

/* iommu.c */
int morsel_iommu_fault(struct iommu_domain *domain, unsigned long iova, int iommu_prot);
/* These need morsel->lock. */
bool morsel_devices_can_fault(struct morsel *morsel);
bool morsel_devices_set_dirty(struct morsel *morsel);
void morsel_domains_added(struct morsel *morsel, u64 start, u64 end);
void morsel_domains_will_lose(struct morsel *morsel, u64 start, u64 end);
void morsel_flush_domains(struct morsel *morsel, u64 start, u64 end);

#endif /* _MM_MORSEL_INTERNAL_H */
