// SPDX-License-Identifier: GPL-2.0-only
/*
 * A driver for dma-probe that does what a test tells it, rightly or wrongly.
 * Each line written to /sys/module/actor/parameters/act is one system call.
 */
#include <linux/delay.h>
#include <linux/iommu.h>
#include <linux/kthread.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/workqueue.h>

#include "registers.h"

#define IOVA(page)	(0x100000UL + (page) * PAGE_SIZE)
#define FEW_PAGES	16
/* More than a GiB of small pages, as Linux's VFIO selftests unmap at once */
#define MANY_PAGES	300000

static struct pci_dev *device;
static void __iomem *registers;
static struct iommu_domain *domain;
static struct iommu_iotlb_gather gather;
static struct iommu_sva *sva;
static struct page *page;
static unsigned long target = IOVA(0);

static void set(unsigned int reg, u64 value)
{
	writeq(value, registers + 8 * reg);
}

static void dma(void)
{
	set(DMA_PROBE_DESTINATION, target);
	set(DMA_PROBE_LENGTH, 8);
	set(DMA_PROBE_COMMAND, DMA_PROBE_WRITE);
	while (readq(registers + 8 * DMA_PROBE_STATUS) == DMA_PROBE_BUSY)
		cond_resched();
}

static void map_pages(unsigned long first, unsigned long end)
{
	for (unsigned long i = first; i < end; i++) {
		WARN_ON(iommu_map(domain, IOVA(i), page_to_phys(page), PAGE_SIZE,
				  IOMMU_READ | IOMMU_WRITE, GFP_KERNEL));
		cond_resched();
	}
}

static void attach(void)
{
	domain = iommu_paging_domain_alloc(&device->dev);
	page = alloc_page(GFP_KERNEL);
	iommu_iotlb_gather_init(&gather);
	if (!WARN_ON(IS_ERR(domain) || !page || iommu_attach_device(domain, &device->dev)))
		map_pages(0, FEW_PAGES);
}

static void detach(void)
{
	iommu_detach_device(domain, &device->dev);
}

static noinline void unmap(void)
{
	iommu_unmap_fast(domain, IOVA(0), PAGE_SIZE, &gather);
}

static noinline void unmap_next(void)
{
	iommu_unmap_fast(domain, IOVA(1), PAGE_SIZE, &gather);
}

static noinline void unmap_and_flush_another(void)
{
	iommu_unmap(domain, IOVA(2), PAGE_SIZE);
}

static void flush(void)
{
	iommu_iotlb_sync(domain, &gather);
}

static void unmap_many(void)
{
	map_pages(FEW_PAGES, MANY_PAGES);
	iommu_unmap_fast(domain, IOVA(0), MANY_PAGES * PAGE_SIZE, &gather);
}

static void nap(void)
{
	msleep(300);
}

static void unmap_in_work(struct work_struct *work)
{
	unmap();
}

static void work(void)
{
	static DECLARE_WORK(item, unmap_in_work);

	schedule_work(&item);
	flush_work(&item);
}

static int unmap_and_idle(void *unused)
{
	unmap();
	while (!kthread_should_stop())
		schedule_timeout_idle(HZ);
	return 0;
}

static void thread(void)
{
	kthread_run(unmap_and_idle, NULL, KBUILD_MODNAME);
	nap();
}

/* Maps two pages through the DMA API, and then the second of them alone. */
static void map_part(void)
{
	struct page *pages = alloc_pages(GFP_KERNEL, 1);
	dma_addr_t both, second;

	both = dma_map_page(&device->dev, pages, 0, 2 * PAGE_SIZE, DMA_FROM_DEVICE);
	second = dma_map_page(&device->dev, pages, PAGE_SIZE, PAGE_SIZE, DMA_FROM_DEVICE);
	if (WARN_ON(dma_mapping_error(&device->dev, both) ||
		    dma_mapping_error(&device->dev, second)))
		return;
	dma_unmap_page(&device->dev, both, 2 * PAGE_SIZE, DMA_FROM_DEVICE);
	target = second;
	dma();
	dma_unmap_page(&device->dev, second, PAGE_SIZE, DMA_FROM_DEVICE);
}

/* Gives the device a page of the process that writes the word. */
static void share_page(void)
{
	sva = iommu_sva_bind_device(&device->dev, current->mm);
	if (WARN_ON(IS_ERR(sva)))
		return;
	target = vm_mmap(NULL, 0, PAGE_SIZE, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, 0);
	set(DMA_PROBE_PASID, iommu_sva_get_pasid(sva));
	set(DMA_PROBE_FLAGS, DMA_PROBE_FLAG_PASID);
}

static void munmap(void)
{
	vm_munmap(target, PAGE_SIZE);
}

static void unbind(void)
{
	iommu_sva_unbind_device(sva);
}

static noinline void warn(void)
{
	WARN(1, "as the test asked\n");
}

static noinline void oops(void)
{
	/* There is no page before attach(). */
	WRITE_ONCE(*(int *)page, 0);
}

#define ACT(function) { #function, function }

static const struct {
	const char *name;
	void (*run)(void);
} acts[] = {
	ACT(attach), ACT(detach), ACT(dma), ACT(unmap), ACT(unmap_next),
	ACT(unmap_and_flush_another), ACT(unmap_many), ACT(flush), ACT(nap), ACT(work),
	ACT(thread), ACT(map_part), ACT(share_page), ACT(munmap), ACT(unbind), ACT(warn),
	ACT(oops),
};

/* The acts of one system call are joined by '+'. */
static int act(const char *value, const struct kernel_param *param)
{
	char text[128], *rest = text, *name;
	int i;

	strscpy(text, value);
	while ((name = strsep(&rest, "+\n")) && *name) {
		for (i = 0; i < ARRAY_SIZE(acts) && strcmp(name, acts[i].name); i++)
			;
		if (i == ARRAY_SIZE(acts))
			return -EINVAL;
		acts[i].run();
	}
	return 0;
}
module_param_call(act, act, NULL, NULL, 0200);

static int actor_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	int ret = pcim_enable_device(pdev);

	if (ret)
		return ret;
	pci_set_master(pdev);
	device = pdev;
	registers = pcim_iomap(pdev, 0, 0);
	return registers ? 0 : -ENOMEM;
}

static const struct pci_device_id actor_ids[] = {
	{ PCI_DEVICE(DMA_PROBE_VENDOR_ID, DMA_PROBE_DEVICE_ID) },
	{}
};

static struct pci_driver actor_driver = {
	.name = KBUILD_MODNAME,
	.id_table = actor_ids,
	.probe = actor_probe,
	.driver_managed_dma = true,
};
module_pci_driver(actor_driver);

MODULE_DESCRIPTION("A driver that does what a test tells it");
MODULE_LICENSE("GPL");
