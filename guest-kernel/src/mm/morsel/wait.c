// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting for the pager to supply a page.
 *
 * The pager is not trusted to answer. A process can always be killed while it
 * waits. Whoever cannot be killed, or holds up others by waiting, gives up after
 * a while. Holding up a system call in the middle of a copy takes the same
 * capability as it does with userfaultfd.
 *
 * Futex code needs no capability. It drops its locks before it takes a fault and
 * starts over afterwards, so there is no window for a pager to hold open.
 */
#include <linux/compat.h>
#include <linux/futex.h>
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>

#include <asm/syscall.h>

#include "internal.h"

/* Both exit and exec walk the robust list, and mark its mutexes as having lost their owner. */
static bool is_releasing_futexes(void)
{
#ifdef CONFIG_FUTEX
	if (current->futex.state == FUTEX_STATE_EXITING)
		return true;
#endif
	/* Exit also clears the word on which pthread_join() waits. */
	return current->flags & PF_EXITING;
}

static bool is_in_futex_call(void)
{
	if (in_compat_syscall())
		return false;

	switch (syscall_get_nr(current, current_pt_regs())) {
	case __NR_futex:
	case __NR_futex_waitv:
	case __NR_futex_wake:
	case __NR_futex_wait:
	case __NR_futex_requeue:
	/* A timed wait goes on in this call. So do sleep and poll, which hold no lock either. */
	case __NR_restart_syscall:
		return true;
	default:
		return false;
	}
}

/* Who is behind a page fault with these FAULT_FLAG_* */
enum morsel_asker morsel_fault_asker(unsigned int flags)
{
	if (flags & FAULT_FLAG_USER)
		return MORSEL_ASKER_USER;
	if (is_releasing_futexes())
		return MORSEL_ASKER_EXIT;
	return is_in_futex_call() ? MORSEL_ASKER_FUTEX : MORSEL_ASKER_KERNEL;
}

static bool other_threads_are_ending(void)
{
	return (current->signal->flags & SIGNAL_GROUP_EXIT) || current->in_execve ||
	       !atomic_read(&current->signal->live);
}

static bool exit_may_wait(struct morsel_pager *pager)
{
	guard(mutex)(&pager->lock);
	/* An exit makes several accesses, and one time-out is enough. */
	if (pager->gave_up == current->start_time)
		return false;
	/* If we are the pager, its file is closed only later, but nobody is left to answer. */
	return !other_threads_are_ending() || !list_is_singular(&pager->processes) ||
	       !morsel_processes_have(&pager->processes, current->files);
}

bool morsel_pager_serves(struct morsel *morsel, enum morsel_asker asker)
{
	if (asker == MORSEL_ASKER_EXIT)
		return exit_may_wait(&morsel->pager);
	return asker != MORSEL_ASKER_KERNEL || READ_ONCE(morsel->pager.serves_kernel);
}

static bool is_patient(enum morsel_asker asker)
{
	return asker == MORSEL_ASKER_USER || asker == MORSEL_ASKER_KERNEL ||
	       asker == MORSEL_ASKER_FUTEX;
}

static int wait_for_answer(struct completion *answered, enum morsel_asker asker, bool is_orphaned)
{
	long left = MAX_SCHEDULE_TIMEOUT;

	if (is_orphaned)
		left = msecs_to_jiffies(MORSEL_PAGER_HANDOVER_MS);
	else if (!is_patient(asker))
		left = msecs_to_jiffies(MORSEL_PAGER_PATIENCE_MS);

	if (asker == MORSEL_ASKER_USER)
		left = wait_for_completion_interruptible_timeout(answered, left);
	else
		left = wait_for_completion_killable_timeout(answered, left);
	return left > 0 ? 0 : left ?: -ETIMEDOUT;
}

/* Returns the pager's state if @waiter is now listed, 0 if the page is present, or an error. */
static int start_waiting(struct morsel *morsel, struct morsel_waiter *waiter, u32 flags)
{
	struct morsel_pager *pager = &morsel->pager;

	guard(rwsem_read)(&morsel->lock);
	guard(mutex)(&pager->lock);
	/* A supply links its page first, and then answers under this lock. */
	if (morsel_find_page(morsel, waiter->offset))
		return 0;
	if (pager->state == MORSEL_PAGER_CLOSED)
		return -EIO;
	return morsel_request_join(pager, waiter, flags) ?: pager->state;
}

/* Call after -EAGAIN from morsel_add_page(). Returns 0 if that is worth trying again. */
int morsel_pager_wait(struct morsel *morsel, u64 offset, enum morsel_asker asker)
{
	struct morsel_pager *pager = &morsel->pager;
	struct morsel_waiter waiter = {
		.offset = ALIGN_DOWN(offset, morsel_page_size(morsel)),
		.answered = COMPLETION_INITIALIZER_ONSTACK(waiter.answered),
	};
	bool was_orphaned;
	int ret;

	ret = start_waiting(morsel, &waiter,
			    asker == MORSEL_ASKER_DEVICE ? MORSEL_REQUEST_DEVICE : 0);
	if (ret <= 0)
		return ret;
	was_orphaned = ret == MORSEL_PAGER_ORPHANED;
	ret = wait_for_answer(&waiter.answered, asker, was_orphaned);

	guard(mutex)(&pager->lock);
	if (list_empty(&waiter.node))
		return 0;
	if (ret != -ETIMEDOUT || !was_orphaned) {
		if (current->flags & PF_EXITING)
			pager->gave_up = current->start_time;
		morsel_request_leave(pager, &waiter,
				     ret == -ETIMEDOUT || fatal_signal_pending(current));
		return ret;
	}

	/* The time to take over has run out. The next try waits for whoever did, or fails. */
	morsel_request_leave(pager, &waiter, false);
	if (pager->state == MORSEL_PAGER_ORPHANED) {
		WRITE_ONCE(pager->state, MORSEL_PAGER_CLOSED);
		morsel_requests_cancel(pager);
	}
	return 0;
}
