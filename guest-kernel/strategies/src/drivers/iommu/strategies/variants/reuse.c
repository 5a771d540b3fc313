// SPDX-License-Identifier: GPL-2.0-only
/*
 * Shared, persistent and optimistic mappings: one cache with three policies.
 *
 * A mapping serves any request for the same pages with the same rights. When its
 * last user has gone it is idle, and is torn down once the idle pages exceed the
 * quota or its time is up. The lock is never held to map or to tear down, so two
 * CPUs may each make a mapping of one buffer; both then live out their time.
 */
#include <linux/hashtable.h>
#include <linux/hrtimer.h>
#include <linux/slab.h>

#include "../variant.h"

struct mapping {
	struct hlist_node by_phys;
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

static dma_addr_t find_and_use(struct cache *cache, phys_addr_t phys, size_t size,
			       int prot, u64 limit)
{
	struct mapping *mapping;

	hash_for_each_possible(cache->mappings, mapping, by_phys, PHYS_PFN(phys)) {
		if (mapping->phys != phys || mapping->size != size || mapping->prot != prot ||
		    mapping->iova + size - 1 > limit)
			continue;
		if (!mapping->users++) {
			list_del(&mapping->by_age);
			cache->idle_pages -= PHYS_PFN(size);
		}
		return mapping->iova;
	}
	return 0;
}

static dma_addr_t cache_get(struct dma_space *space, struct device *dev, phys_addr_t phys,
			    size_t size, int prot)
{
	struct cache *cache = space->state[DMA_REUSE];
	struct mapping *mapping;
	unsigned long flags;
	dma_addr_t iova;

	flags = lock_cache(cache);
	iova = find_and_use(cache, phys, size, prot, dma_space_limit(space, dev));
	unlock_cache(cache, flags);
	if (iova) {
		dma_space_reused(space, iova, size);
		return iova;
	}

	mapping = kmalloc(sizeof(*mapping), GFP_ATOMIC);
	iova = mapping ? dma_space_make(space, dev, phys, size, prot) : DMA_MAPPING_ERROR;
	if (iova == DMA_MAPPING_ERROR) {
		kfree(mapping);
		return iova;
	}
	*mapping = (struct mapping) {
		.phys = phys, .iova = iova, .size = size, .prot = prot, .users = 1,
	};

	flags = lock_cache(cache);
	hash_add(cache->mappings, &mapping->by_phys, PHYS_PFN(phys));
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
		hash_del(&mapping->by_phys);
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
		hash_del(&mapping->by_phys);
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

static void drop_user(struct cache *cache, phys_addr_t phys, dma_addr_t iova, size_t size,
		      struct list_head *retired)
{
	struct mapping *mapping;

	hash_for_each_possible(cache->mappings, mapping, by_phys, PHYS_PFN(phys)) {
		if (mapping->iova != iova || mapping->size != size || !mapping->users)
			continue;
		if (!--mapping->users)
			make_idle(cache, mapping, retired);
		return;
	}
	WARN_ONCE(1, "%zu bytes at %pad are unmapped, but were not mapped\n", size, &iova);
}

static void cache_put(struct dma_space *space, phys_addr_t phys, dma_addr_t iova, size_t size)
{
	struct cache *cache = space->state[DMA_REUSE];
	unsigned long flags;
	LIST_HEAD(retired);

	flags = lock_cache(cache);
	drop_user(cache, phys, iova, size, &retired);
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
	INIT_LIST_HEAD(&cache->idle);
	hrtimer_init(&cache->timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	cache->timer.function = time_is_up;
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
