// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which morsels a process keeps alive, for the OOM killer.
 *
 * That can take no lock that sleeps, so each mount, in a process or in a domain,
 * is also listed here under the process that made it. A morsel counts in full
 * for each holder, as shared pages do in the RSS.
 */
#include <linux/fdtable.h>
#include <linux/hashtable.h>
#include <linux/oom.h>
#include <linux/sched/mm.h>

#include "internal.h"

/* How long a victim may take to begin freeing its first morsel, or its next */
#define LEAVING_TIME	HZ

static DEFINE_HASHTABLE(holds, 8);
/* Guards the table, @count_seq and each morsel->counted_in. Inside task_lock(). */
static DEFINE_SPINLOCK(holds_lock);
/* Numbers each count, so that it takes a morsel once however often it is held. */
static u64 count_seq;

static u64 leaving_until;
static atomic_t victims_freeing;

/* @mm is NULL for a kernel thread. Remove the hold before the morsel is put. */
void morsel_hold_add(struct morsel_hold *hold, struct morsel *morsel, struct mm_struct *mm)
{
	hold->morsel = morsel;
	hold->mm = mm;
	if (!mm)
		return;

	mmgrab(mm);
	spin_lock(&holds_lock);
	hash_add(holds, &hold->node, (unsigned long)mm);
	spin_unlock(&holds_lock);
}

void morsel_hold_remove(struct morsel_hold *hold)
{
	if (!hold->mm)
		return;

	spin_lock(&holds_lock);
	hash_del(&hold->node);
	spin_unlock(&holds_lock);
	mmdrop(hold->mm);
}

static unsigned long count_once(struct morsel *morsel)
{
	if (morsel->counted_in == count_seq)
		return 0;
	morsel->counted_in = count_seq;
	return atomic_long_read(&morsel->account.nr[MORSEL_DATA]) +
	       atomic_long_read(&morsel->account.nr[MORSEL_TABLE]);
}

static int count_file(const void *pages, struct file *file, unsigned int fd)
{
	if (file->f_op == &morsel_fops || file->f_op == &morsel_pager_fops)
		*(unsigned long *)pages += count_once(file->private_data);
	return 0;
}

/* Needs task_lock(). */
unsigned long morsel_pages_held_by(struct task_struct *task)
{
	struct morsel_hold *hold;
	unsigned long pages = 0;

	if (!morsel_pages_total(MORSEL_DATA))
		return 0;

	spin_lock(&holds_lock);
	count_seq++;
	hash_for_each_possible(holds, hold, node, (unsigned long)task->mm) {
		if (hold->mm == task->mm)
			pages += count_once(hold->morsel);
	}
	iterate_fd(task->files, 0, count_file, &pages);
	spin_unlock(&holds_lock);
	return pages;
}

/*
 * The OOM killer considers a victim finished once its mm is gone. Its morsels
 * go later, with its files, and no neighbour should be killed in between.
 */
void morsel_note_oom_victim(struct task_struct *task)
{
	if (morsel_pages_held_by(task))
		WRITE_ONCE(leaving_until, get_jiffies_64() + LEAVING_TIME);
}

/*
 * Freeing a large morsel can take arbitrarily long. It allocates nothing, so
 * the OOM killer can wait for it with no deadline. Returns whether it will, and
 * then morsel_oom_end_freeing() must follow.
 */
bool morsel_oom_begin_freeing(void)
{
	if (!tsk_is_oom_victim(current))
		return false;
	atomic_inc(&victims_freeing);
	return true;
}

void morsel_oom_end_freeing(void)
{
	WRITE_ONCE(leaving_until, get_jiffies_64() + LEAVING_TIME);
	/* Pairs with morsel_oom_victim_is_leaving(), which then sees the new time. */
	atomic_dec_return_release(&victims_freeing);
}

bool morsel_oom_victim_is_leaving(void)
{
	return atomic_read_acquire(&victims_freeing) ||
	       time_before64(get_jiffies_64(), READ_ONCE(leaving_until));
}
