// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asynchronous invalidation: send the command at once, but do not wait for it.
 *
 * The IOVA is held until the completion wait behind the command has stored its
 * ticket. That is seen at the next unmap, or else by a timer.
 */
#include <linux/hrtimer.h>
#include <linux/kfifo.h>

#include "../../amd/amd_iommu.h"
#include "../variant.h"

struct flush {
	dma_addr_t iova;
	size_t size;
	u64 ticket;
};

struct flushes {
	spinlock_t flushes_lock;	/* for all of it; taken before the domain's */
	struct dma_space *space;
	struct amd_iommu *iommu;
	struct hrtimer timer;
	bool timer_is_due;
	DECLARE_KFIFO(pending, struct flush, 256);
};

static void release_finished(struct flushes *flushes)
{
	struct flush oldest;

	while (kfifo_peek(&flushes->pending, &oldest) &&
	       (s64)(READ_ONCE(*flushes->iommu->cmd_sem) - oldest.ticket) >= 0) {
		kfifo_skip(&flushes->pending);
		dma_space_flushed(flushes->space, oldest.iova, oldest.size);
	}
}

static void look_again_later(struct flushes *flushes)
{
	/* The meter learns that a flush is over only when we do. */
	ktime_t delay = dma_strategy_is_metered() ? 2 * NSEC_PER_USEC : NSEC_PER_MSEC;

	flushes->timer_is_due = !kfifo_is_empty(&flushes->pending);
	if (flushes->timer_is_due)
		hrtimer_start(&flushes->timer, delay, HRTIMER_MODE_REL);
}

static enum hrtimer_restart look_again(struct hrtimer *timer)
{
	struct flushes *flushes = container_of(timer, struct flushes, timer);
	unsigned long flags;

	spin_lock_irqsave(&flushes->flushes_lock, flags);
	dma_strategy_count(DMA_LOCKED_QUEUE);
	release_finished(flushes);
	look_again_later(flushes);
	spin_unlock_irqrestore(&flushes->flushes_lock, flags);
	return HRTIMER_NORESTART;
}

/* Linux's own flush, whose wait has a time limit, serves for all that is pending. */
static void finish_all(struct flushes *flushes)
{
	struct flush oldest;

	dma_strategy_count(DMA_LOCKED_DOMAIN);
	iommu_flush_iotlb_all(flushes->space->domain);
	while (kfifo_get(&flushes->pending, &oldest))
		dma_space_flushed(flushes->space, oldest.iova, oldest.size);
}

static void async_invalidate(struct dma_space *space, dma_addr_t iova, size_t size)
{
	struct flushes *flushes = space->state[DMA_INVALIDATION];
	struct flush flush = { iova, size };
	unsigned long flags;

	spin_lock_irqsave(&flushes->flushes_lock, flags);
	dma_strategy_count(DMA_LOCKED_QUEUE);
	release_finished(flushes);
	if (kfifo_is_full(&flushes->pending))
		finish_all(flushes);

	dma_strategy_count(DMA_LOCKED_DOMAIN);
	flush.ticket = amd_iommu_start_flush(flushes->iommu, to_pdomain(space->domain), iova,
					     iova + size - 1);
	kfifo_put(&flushes->pending, flush);
	if (!flushes->timer_is_due)
		look_again_later(flushes);
	spin_unlock_irqrestore(&flushes->flushes_lock, flags);
}

static int async_init(struct dma_space *space, struct device *dev)
{
	struct flushes *flushes = space->state[DMA_INVALIDATION];

	if (dev->iommu->iommu_dev->ops != &amd_iommu_ops)
		dma_strategy_refuse("invalidation=async needs an AMD IOMMU");

	spin_lock_init(&flushes->flushes_lock);
	flushes->space = space;
	/* The devices of a DMA domain are one group, and so are behind one IOMMU. */
	flushes->iommu = get_amd_iommu_from_dev(dev);
	INIT_KFIFO(flushes->pending);
	hrtimer_setup(&flushes->timer, look_again, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	return 0;
}

static void async_drain(struct dma_space *space)
{
	struct flushes *flushes = space->state[DMA_INVALIDATION];
	unsigned long flags;

	spin_lock_irqsave(&flushes->flushes_lock, flags);
	if (!kfifo_is_empty(&flushes->pending))
		finish_all(flushes);
	spin_unlock_irqrestore(&flushes->flushes_lock, flags);
}

static void async_exit(struct dma_space *space)
{
	struct flushes *flushes = space->state[DMA_INVALIDATION];

	hrtimer_cancel(&flushes->timer);
}

DEFINE_DMA_VARIANT(async, DMA_INVALIDATION, "async", .state_size = sizeof(struct flushes),
		   .init = async_init, .drain = async_drain, .exit = async_exit,
		   .invalidate = async_invalidate);
