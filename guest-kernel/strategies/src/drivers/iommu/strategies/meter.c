// SPDX-License-Identifier: GPL-2.0-only
/*
 * Exposure: how much memory devices can reach without need, and for how long.
 *
 * A page is exposed to a domain while some IOVA leads to it with a right that no
 * driver is lending out. An IOVA leads there from its mapping until its flush.
 * The meter's clock stands still while the meter works, which is under one lock.
 */
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "internal.h"

#define RIGHTS		(IOMMU_READ | IOMMU_WRITE)
#define NR_RIGHTS	2
#define UNFLUSHED	XA_MARK_0

/* In metered_pages by frame. metered_iovas has a value: the frame, then the rights. */
struct metered_page {
	int reached[NR_RIGHTS];
	int lent[NR_RIGHTS];
	u64 exposed_since;
};

static DEFINE_SPINLOCK(lock);
static struct {
	u64 now, last_stop;
	u64 pages, peak_pages, page_ns, longest_ns;
	u64 lost;	/* steps for which there was no memory */
} meter;

static void start_work(void)
{
	u64 elapsed = ktime_get_ns() - meter.last_stop;

	meter.now += elapsed;
	meter.page_ns += meter.pages * elapsed;
}

static void stop_work(void)
{
	meter.last_stop = ktime_get_ns();
}

static bool is_exposed(const struct metered_page *page)
{
	return (page->reached[0] && !page->lent[0]) || (page->reached[1] && !page->lent[1]);
}

static void note_length(struct metered_page *page)
{
	meter.longest_ns = max(meter.longest_ns, meter.now - page->exposed_since);
}

static void adjust(struct dma_space *space, void *entry, int reached, int lent)
{
	unsigned long value = xa_to_value(entry), pfn = value >> NR_RIGHTS;
	struct metered_page *page = xa_load(&space->metered_pages, pfn);
	bool was_exposed;
	int right;

	if (!page)
		return;

	was_exposed = is_exposed(page);
	for (right = 0; right < NR_RIGHTS; right++) {
		if (value & BIT(right)) {
			page->reached[right] += reached;
			page->lent[right] += lent;
		}
	}

	if (is_exposed(page) && !was_exposed) {
		meter.pages++;
		page->exposed_since = meter.now;
	} else if (was_exposed && !is_exposed(page)) {
		meter.pages--;
		note_length(page);
	}
	if (!page->reached[0] && !page->reached[1])
		kfree(xa_erase(&space->metered_pages, pfn));
}

static bool know_page(struct dma_space *space, unsigned long pfn)
{
	struct metered_page *page;

	if (xa_load(&space->metered_pages, pfn))
		return true;
	page = kzalloc_obj(*page, GFP_ATOMIC);
	if (page && !xa_insert(&space->metered_pages, pfn, page, GFP_ATOMIC))
		return true;
	kfree(page);
	return false;
}

static void add_iova(struct dma_space *space, unsigned long index, int prot)
{
	unsigned long pfn = PHYS_PFN(iommu_iova_to_phys(space->domain, PFN_PHYS(index)));
	void *entry = xa_mk_value(pfn << NR_RIGHTS | (prot & RIGHTS));

	/* A fixed address can be mapped again while it is mapped, or before its flush. */
	if (xa_load(&space->metered_iovas, index))
		xa_clear_mark(&space->metered_iovas, index, UNFLUSHED);
	else if (know_page(space, pfn) &&
		 !xa_insert(&space->metered_iovas, index, entry, GFP_ATOMIC))
		adjust(space, entry, 1, 0);
	else
		meter.lost++;
}

void __dma_meter(struct dma_space *space, enum dma_step step, dma_addr_t iova,
		 size_t size, int prot)
{
	unsigned long first = PHYS_PFN(iova), last = PHYS_PFN(iova + size - 1), index;
	struct xarray *iovas = &space->metered_iovas;
	unsigned long flags;
	void *entry;

	spin_lock_irqsave(&lock, flags);
	start_work();
	switch (step) {
	case DMA_MAPPED:
		for (index = first; index <= last; index++)
			add_iova(space, index, prot);
		fallthrough;
	case DMA_LENT:
	case DMA_RETURNED:
		xa_for_each_range(iovas, index, entry, first, last)
			adjust(space, entry, 0, step == DMA_RETURNED ? -1 : 1);
		break;
	case DMA_CLEARED:
		xa_for_each_range(iovas, index, entry, first, last)
			xa_set_mark(iovas, index, UNFLUSHED);
		break;
	case DMA_FLUSHED:
		for (index = first; xa_find(iovas, &index, last, UNFLUSHED); )
			adjust(space, xa_erase(iovas, index), -1, 0);
		break;
	}
	meter.peak_pages = max(meter.peak_pages, meter.pages);
	stop_work();
	spin_unlock_irqrestore(&lock, flags);
}

void dma_meter_forget(struct dma_space *space)
{
	struct metered_page *page;
	unsigned long pfn, flags;

	spin_lock_irqsave(&lock, flags);
	xa_for_each(&space->metered_pages, pfn, page) {
		meter.pages -= is_exposed(page);
		kfree(page);
	}
	xa_destroy(&space->metered_pages);
	xa_destroy(&space->metered_iovas);
	spin_unlock_irqrestore(&lock, flags);
}

static void visit_exposed_pages(void (*visit)(struct metered_page *page))
{
	struct metered_page *page;
	struct dma_space *space;
	unsigned long pfn;

	lockdep_assert_held(&dma_spaces_lock);

	list_for_each_entry(space, &dma_spaces, node) {
		xa_for_each(&space->metered_pages, pfn, page) {
			if (is_exposed(page))
				visit(page);
		}
	}
}

void dma_meter_show(struct seq_file *file)
{
	unsigned long flags;

	spin_lock_irqsave(&lock, flags);
	start_work();
	visit_exposed_pages(note_length);
	seq_printf(file, "metered_ns %llu\nexposed_pages %llu\npeak_exposed_pages %llu\n",
		   meter.now, meter.pages, meter.peak_pages);
	seq_printf(file, "exposed_page_ns %llu\nlongest_exposure_ns %llu\nmeter_lost %llu\n",
		   meter.page_ns, meter.longest_ns, meter.lost);
	stop_work();
	spin_unlock_irqrestore(&lock, flags);
}

static void expose_anew(struct metered_page *page)
{
	page->exposed_since = 0;
}

void dma_meter_reset(void)
{
	unsigned long flags;

	spin_lock_irqsave(&lock, flags);
	meter = (typeof(meter)) { .pages = meter.pages, .peak_pages = meter.pages };
	visit_exposed_pages(expose_anew);
	stop_work();
	spin_unlock_irqrestore(&lock, flags);
}
