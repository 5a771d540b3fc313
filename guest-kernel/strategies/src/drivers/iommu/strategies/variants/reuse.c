// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shared, persistent and optimistic mappings: one cache with three policies.
 *
 * A mapping serves any request for the same pages with the same rights. When its
 * last user has gone it is idle, and is torn down once the idle pages exceed the
 * quota or its time is up. The lock is never held to map or to tear down, so two
 * CPUs may each make a mapping of one buffer; both then live out their time.
 *
 * A persistent mapping also serves a request for some of its pages. The other
 * policies must not: that user would keep the remaining pages exposed for longer
 * than they allow.
 */
#include <linux/hashtable.h>
#include <linux/hrtimer.h>
#include <linux/interval_tree.h>
#include <linux/slab.h>

#include "../variant.h"

struct mapping {
	struct hlist_node by_phys;
	struct interval_tree_node by_range;	/* if the cache serves parts */
	struct list_head by_age;	/* while it has no user */
	phys_addr_t phys;
	dma_addr_t iova;
	size_t size;
	int prot;
	unsigned int users;
	ktime_t deadline;
};

struct cache {
	spinlock_t cache_lock;	/* for all of it, and for its mappings */
	struct dma_space *space;
	struct list_head idle;
	unsigned long idle_pages;
	struct hrtimer timer;
	bool timer_is_due;
	bool serves_parts;
	struct rb_root_cached ranges;
	DECLARE_HASHTABLE(mappings, 12);
};

static unsigned long lock_cache(struct cache *cache) __acquires(&cache->cache_lock)
{
	unsigned long flags;

	spin_lock_irqsave(&cache->cache_lock, flags);
	dma_strategy_count(DMA_LOCKED_CACHE);
	return flags;
}

static void unlock_cache(struct cache *cache, unsigned long flags) __releases(&cache->cache_lock)
{
	spin_unlock_irqrestore(&cache->cache_lock, flags);
}

/* What a driver asks for, or gives back */
struct request {
	phys_addr_t phys;
	size_t size;
	int prot;
	u64 limit;
	dma_addr_t iova;
};

static dma_addr_t iova_in(const struct mapping *mapping, const struct request *request)
{
	return mapping->iova + (request->phys - mapping->phys);
}

static bool can_serve(const struct mapping *mapping, const struct request *request)
{
	return mapping->prot == request->prot &&
	       iova_in(mapping, request) + request->size - 1 <= request->limit;
}

static bool has_served(const struct mapping *mapping, const struct request *request)
{
	return mapping->users && iova_in(mapping, request) == request->iova;
}

/* Most requests are for a whole mapping, and the hash table finds that faster than the tree. */
static __always_inline struct mapping *find(struct cache *cache, const struct request *request,
					    bool (*matches)(const struct mapping *,
							    const struct request *))
{
	unsigned long first = request->phys, last = first + request->size - 1;
	struct interval_tree_node *node;
	struct mapping *mapping;

	hash_for_each_possible(cache->mappings, mapping, by_phys, PHYS_PFN(first)) {
		if (mapping->phys == first && mapping->size == request->size &&
		    matches(mapping, request))
			return mapping;
	}

	for (node = interval_tree_iter_first(&cache->ranges, first, first); node;
	     node = interval_tree_iter_next(node, first, first)) {
		mapping = container_of(node, struct mapping, by_range);
		if (last <= node->last && matches(mapping, request))
			return mapping;
	}
	return NULL;
}

static void add(struct cache *cache, struct mapping *mapping)
{
	hash_add(cache->mappings, &mapping->by_phys, PHYS_PFN(mapping->phys));
	if (cache->serves_parts) {
		mapping->by_range.start = mapping->phys;
		mapping->by_range.last = mapping->phys + mapping->size - 1;
		interval_tree_insert(&mapping->by_range, &cache->ranges);
	}
}

static void remove(struct cache *cache, struct mapping *mapping)
{
	hash_del(&mapping->by_phys);
	if (cache->serves_parts)
		interval_tree_remove(&mapping->by_range, &cache->ranges);
}

static dma_addr_t find_and_use(struct cache *cache, const struct request *request)
{
	struct mapping *mapping = find(cache, request, can_serve);

	if (!mapping)
		return 0;
	if (!mapping->users++) {
		list_del(&mapping->by_age);
		cache->idle_pages -= PHYS_PFN(mapping->size);
	}
	return iova_in(mapping, request);
}

static dma_addr_t cache_get(struct dma_space *space, struct device *dev, phys_addr_t phys,
			    size_t size, int prot)
{
	const struct request request = { phys, size, prot, dma_space_limit(space, dev) };
	struct cache *cache = space->state[DMA_REUSE];
	struct mapping *mapping;
	unsigned long flags;
	dma_addr_t iova;

	flags = lock_cache(cache);
	iova = find_and_use(cache, &request);
	unlock_cache(cache, flags);
	if (iova) {
		dma_space_reused(space, iova, size);
		return iova;
	}

	mapping = kmalloc_obj(*mapping, GFP_ATOMIC);
	iova = mapping ? dma_space_make(space, dev, phys, size, prot) : DMA_MAPPING_ERROR;
	if (iova == DMA_MAPPING_ERROR) {
		kfree(mapping);
		return iova;
	}
	*mapping = (struct mapping) {
		.phys = phys, .iova = iova, .size = size, .prot = prot, .users = 1,
	};

	flags = lock_cache(cache);
	add(cache, mapping);
	unlock_cache(cache, flags);
	return iova;
}

/* The oldest first, for as long as there are too many or they are due by @when. */
static void retire(struct cache *cache, unsigned long quota, ktime_t when,
		   struct list_head *retired)
{
	struct mapping *mapping, *next;

	list_for_each_entry_safe(mapping, next, &cache->idle, by_age) {
		if (cache->idle_pages <= quota && mapping->deadline > when)
			break;
		cache->idle_pages -= PHYS_PFN(mapping->size);
		remove(cache, mapping);
		list_move_tail(&mapping->by_age, retired);
	}
}

static void tear_down(struct dma_space *space, struct list_head *retired)
{
	struct mapping *mapping, *next;

	list_for_each_entry_safe(mapping, next, retired, by_age) {
		dma_space_tear_down(space, mapping->iova, mapping->size);
		kfree(mapping);
	}
}

static void wait_for_oldest(struct cache *cache)
{
	struct mapping *oldest = list_first_entry_or_null(&cache->idle, struct mapping, by_age);

	cache->timer_is_due = oldest;
	if (oldest)
		hrtimer_start(&cache->timer, oldest->deadline, HRTIMER_MODE_ABS_SOFT);
}

static void make_idle(struct cache *cache, struct mapping *mapping, struct list_head *retired)
{
	/* It would push out all the others, and then go itself. */
	if (PHYS_PFN(mapping->size) > dma_strategy_quota) {
		remove(cache, mapping);
		list_add(&mapping->by_age, retired);
		return;
	}

	mapping->deadline = dma_strategy_time_limit_ms ?
			    ktime_add_ms(ktime_get(), dma_strategy_time_limit_ms) : KTIME_MAX;
	list_add_tail(&mapping->by_age, &cache->idle);
	cache->idle_pages += PHYS_PFN(mapping->size);
	retire(cache, dma_strategy_quota, 0, retired);
	if (dma_strategy_time_limit_ms && !cache->timer_is_due)
		wait_for_oldest(cache);
}

static void cache_put(struct dma_space *space, phys_addr_t phys, dma_addr_t iova, size_t size)
{
	const struct request request = { phys, size, .iova = iova };
	struct cache *cache = space->state[DMA_REUSE];
	struct mapping *mapping;
	unsigned long flags;
	LIST_HEAD(retired);

	flags = lock_cache(cache);
	mapping = find(cache, &request, has_served);
	WARN_ONCE(!mapping, "%zu bytes at %pad are unmapped, but were not mapped\n", size, &iova);
	if (mapping && !--mapping->users)
		make_idle(cache, mapping, &retired);
	unlock_cache(cache, flags);
	tear_down(space, &retired);
}

static void retire_until(struct cache *cache, ktime_t when)
{
	unsigned long flags;
	LIST_HEAD(retired);

	flags = lock_cache(cache);
	retire(cache, ULONG_MAX, when, &retired);
	wait_for_oldest(cache);
	unlock_cache(cache, flags);
	tear_down(cache->space, &retired);
}

static enum hrtimer_restart time_is_up(struct hrtimer *timer)
{
	/* Some go early, so that there is not an interrupt for each. */
	ktime_t margin = ms_to_ktime(dma_strategy_time_limit_ms) / 8;

	retire_until(container_of(timer, struct cache, timer), ktime_get() + margin);
	return HRTIMER_NORESTART;
}

static int cache_init(struct dma_space *space, struct device *dev)
{
	struct cache *cache = space->state[DMA_REUSE];

	spin_lock_init(&cache->cache_lock);
	cache->space = space;
	cache->serves_parts = dma_strategy_quota && !dma_strategy_time_limit_ms;
	INIT_LIST_HEAD(&cache->idle);
	hrtimer_setup(&cache->timer, time_is_up, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	return 0;
}

static void cache_drain(struct dma_space *space)
{
	struct cache *cache = space->state[DMA_REUSE];

	/* First, since the timer may be half-way through tearing some down. */
	hrtimer_cancel(&cache->timer);
	retire_until(cache, KTIME_MAX);
}

/* What is left, a driver has leaked. It goes with the domain's tables. */
static void cache_exit(struct dma_space *space)
{
	struct cache *cache = space->state[DMA_REUSE];
	struct hlist_node *next;
	struct mapping *mapping;
	unsigned int bucket;

	hrtimer_cancel(&cache->timer);
	hash_for_each_safe(cache->mappings, bucket, next, mapping, by_phys)
		kfree(mapping);
}

#define CACHE_OPERATIONS \
	.state_size = sizeof(struct cache), .init = cache_init, .drain = cache_drain, \
	.exit = cache_exit, .get = cache_get, .put = cache_put

DEFINE_DMA_VARIANT(shared, DMA_REUSE, "shared", CACHE_OPERATIONS);
DEFINE_DMA_VARIANT(persistent, DMA_REUSE, "persistent", CACHE_OPERATIONS, .quota = 16384);
DEFINE_DMA_VARIANT(optimistic, DMA_REUSE, "optimistic", CACHE_OPERATIONS, .quota = 256,
		   .time_limit_ms = 10);
