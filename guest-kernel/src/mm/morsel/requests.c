// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests to the pager, and what keeps a late answer from undoing a write.
 *
 * The pager reads a page's content from its store some time before it supplies
 * it. If the page was written, saved and evicted in between, that content is
 * out of date. Three rules keep it out:
 *
 *  - Everybody who waits for a page shares one request. So the page stays absent,
 *    and cannot change, until that request is answered.
 *  - A page is requested again if a waiter was killed or timed out, and then two
 *    answers are due. MORSEL_EVICT_CLEAN leaves a page for which one is still due.
 *  - An answer may bring further pages that nobody asked for. Those that have been
 *    changed and evicted since the pager read the request are left out.
 *
 * All of this is guarded by pager->lock.
 */
#include <linux/poll.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "internal.h"

/**
 * struct page_request - it exists while somebody waits or an answer is due
 * @message: what the pager reads
 * @unread_node: in pager->unread, or empty
 * @waiters: of struct morsel_waiter
 * @answers_due: how often the pager has read it and not yet answered
 * @is_being_served: a new waiter can count on an answer that is due
 * @reader: the process that read it last
 * @read_at: pager->evictions when the first answer that is due was asked for
 */
struct page_request {
	struct morsel_request message;
	struct list_head unread_node;
	struct list_head waiters;
	unsigned int answers_due;
	bool is_being_served;
	fl_owner_t reader;
	unsigned long read_at;
};

static struct page_request *find_request(struct morsel_pager *pager, u64 offset)
{
	lockdep_assert_held(&pager->lock);

	return xa_load(&pager->requests, PHYS_PFN(offset));
}

static struct page_request *add_request(struct morsel_pager *pager, u64 offset)
{
	struct page_request *request = kzalloc_obj(*request, GFP_KERNEL_ACCOUNT);

	if (!request)
		return NULL;
	request->message.offset = offset;
	INIT_LIST_HEAD(&request->unread_node);
	INIT_LIST_HEAD(&request->waiters);
	if (xa_insert(&pager->requests, PHYS_PFN(offset), request, GFP_KERNEL_ACCOUNT)) {
		kfree(request);
		return NULL;
	}
	return request;
}

/* Call after each change to @request. It queues it, withdraws it or frees it. */
static void update_request(struct morsel_pager *pager, struct page_request *request)
{
	if (list_empty(&request->waiters)) {
		list_del_init(&request->unread_node);
		if (!request->answers_due) {
			xa_erase(&pager->requests, PHYS_PFN(request->message.offset));
			kfree(request);
		}
	} else if (!request->is_being_served && list_empty(&request->unread_node)) {
		list_add_tail(&request->unread_node, &pager->unread);
		wake_up_interruptible_poll(&pager->readers, EPOLLIN);
	}
}

static void wake_waiters(struct page_request *request)
{
	struct morsel_waiter *waiter, *next;

	list_for_each_entry_safe(waiter, next, &request->waiters, node) {
		list_del_init(&waiter->node);
		complete(&waiter->answered);
	}
}

/* Evictions are recorded only while an answer that they could outdate is on its way. */
static void end_answers(struct morsel_pager *pager, unsigned int count)
{
	pager->answers_under_way -= count;
	if (!pager->answers_under_way)
		xa_destroy(&pager->evicted_at);
}

/* Stops expecting up to @count answers. Whoever still waits is asked for again. */
static void close_request(struct morsel_pager *pager, struct page_request *request,
			  unsigned int count)
{
	count = min(count, request->answers_due);
	request->answers_due -= count;
	request->is_being_served = false;
	end_answers(pager, count);
	update_request(pager, request);
}

int morsel_request_join(struct morsel_pager *pager, struct morsel_waiter *waiter, u32 flags)
{
	struct page_request *request = find_request(pager, waiter->offset) ?:
				       add_request(pager, waiter->offset);

	if (!request)
		return -ENOMEM;
	request->message.flags |= flags;
	list_add_tail(&waiter->node, &request->waiters);
	update_request(pager, request);
	return 0;
}

/* A waiter that handles a signal comes back. One that is killed or times out @gives_up. */
void morsel_request_leave(struct morsel_pager *pager, struct morsel_waiter *waiter, bool gives_up)
{
	struct page_request *request = find_request(pager, waiter->offset);

	list_del(&waiter->node);
	if (gives_up && list_empty(&request->waiters))
		request->is_being_served = false;
	update_request(pager, request);
}

/* Returns false if there is no unread request. */
bool morsel_request_take(struct morsel_pager *pager, struct morsel_request *message)
{
	struct page_request *request;

	lockdep_assert_held(&pager->lock);

	request = list_first_entry_or_null(&pager->unread, struct page_request, unread_node);
	if (!request)
		return false;
	list_del_init(&request->unread_node);
	if (!request->answers_due++)
		request->read_at = pager->evictions;
	pager->answers_under_way++;
	request->is_being_served = true;
	request->reader = current->files;
	*message = request->message;
	request->message.flags = 0;
	return true;
}

/* Undoes morsel_request_take(), for a request that did not reach the pager. */
void morsel_request_put_back(struct morsel_pager *pager, const struct morsel_request *message)
{
	struct page_request *request = find_request(pager, message->offset);

	if (request) {
		request->message.flags |= message->flags;
		close_request(pager, request, 1);
	}
}

/* The page at @offset has been supplied. Its waiters look for it again. */
void morsel_request_answer(struct morsel_pager *pager, u64 offset)
{
	struct page_request *request = find_request(pager, offset);

	if (request) {
		wake_waiters(request);
		close_request(pager, request, 1);
	}
}

/* What a process that has left had read goes to the pager's other processes. */
void morsel_requests_take_back(struct morsel_pager *pager, fl_owner_t reader)
{
	struct page_request *request;
	unsigned long index;

	xa_for_each(&pager->requests, index, request) {
		if (request->reader == reader) {
			request->reader = NULL;
			close_request(pager, request, 1);
		}
		cond_resched();
	}
}

/* No answer will come. Each waiter finds out by itself what has become of the pager. */
void morsel_requests_cancel(struct morsel_pager *pager)
{
	struct page_request *request;
	unsigned long index;

	xa_for_each(&pager->requests, index, request) {
		wake_waiters(request);
		close_request(pager, request, UINT_MAX);
		cond_resched();
	}
}

/*
 * Returns pager->evictions as of the oldest request that a supply of this range
 * answers. Its content was read from the store no earlier than that.
 */
unsigned long morsel_supply_begin(struct morsel_pager *pager, u64 start, u64 end)
{
	unsigned long index, read_at = pager->evictions;
	struct page_request *request;

	lockdep_assert_held(&pager->lock);

	pager->answers_under_way++;
	xa_for_each_range(&pager->requests, index, request, PHYS_PFN(start), PHYS_PFN(end - 1)) {
		if (request->answers_due)
			read_at = min(read_at, request->read_at);
		cond_resched();
	}
	return read_at;
}

void morsel_supply_end(struct morsel_pager *pager)
{
	end_answers(pager, 1);
}

/* If it returns true, the answer has been counted, and the page must be left out. */
bool morsel_supply_is_outdated(struct morsel_pager *pager, u64 offset, unsigned long read_at)
{
	struct page_request *request = find_request(pager, offset);
	unsigned long evicted_at = xa_to_value(xa_load(&pager->evicted_at, PHYS_PFN(offset)));

	/* This may be the only answer that its waiters will get. */
	if (request && request->is_being_served)
		return false;
	if (max(evicted_at, pager->unrecorded_at) <= read_at)
		return false;
	if (request)
		close_request(pager, request, 1);
	return true;
}

/* The rest is for eviction, which holds morsel->lock exclusively and not pager->lock. */

bool morsel_answer_is_due(struct morsel *morsel, u64 offset)
{
	struct page_request *request;

	guard(mutex)(&morsel->pager.lock);
	request = find_request(&morsel->pager, offset);
	return request && request->answers_due;
}

/* Records that the changed pages of @extent are about to be evicted. */
void morsel_record_eviction(struct morsel *morsel, const struct morsel_extent *extent)
{
	struct morsel_pager *pager = &morsel->pager;
	u64 offset = extent->offset, *leaf;

	guard(mutex)(&pager->lock);
	if (!pager->answers_under_way)
		return;

	pager->evictions++;
	morsel_for_each_leaf(leaf, morsel, offset, extent->offset + extent->length) {
		if (morsel_was_changed(morsel, READ_ONCE(*leaf)) &&
		    xa_is_err(xa_store(&pager->evicted_at, PHYS_PFN(offset),
				       xa_mk_value(pager->evictions),
				       GFP_KERNEL_ACCOUNT | __GFP_NORETRY | __GFP_NOWARN))) {
			pager->unrecorded_at = pager->evictions;
			return;
		}
	}
}
