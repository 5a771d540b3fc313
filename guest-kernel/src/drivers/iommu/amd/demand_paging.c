// SPDX-License-Identifier: GPL-2.0-only
/*
 * Guest domains whose devices can ask for absent pages.
 *
 * The driver takes no page request for PASID 0, so each device has the domain's
 * tables under IOMMU_DEMAND_PASID too. Its requests go to the iopf_handler that
 * the domain's owner has set. Unlike SVA, that shares no table which the core
 * mm could free.
 *
 * As in an SVA domain, dev_data_list has an entry for each device with that
 * PASID, and the domain's lock guards the list.
 */
#include <linux/iommu-shared-table.h>

#include "amd_iommu.h"
#include "demand_paging.h"

/* Held from finding a page request's domain until its handler has returned */
static DEFINE_MUTEX(report_lock);

void amd_iommu_report_page_request(struct device *dev, struct iopf_fault *event)
{
	guard(mutex)(&report_lock);
	iommu_report_device_fault(dev, event);
}

bool amd_iommu_can_demand_page(struct device *dev)
{
	struct iommu_dev_data *dev_data = dev_iommu_priv_get(dev);

	return dev_data->max_pasids > IOMMU_DEMAND_PASID &&
	       (dev_data->flags & AMD_IOMMU_DEVICE_FLAG_PRI_SUP);
}

static void unlist_pasid(struct iommu_dev_data *dev_data)
{
	unsigned long flags;

	spin_lock_irqsave(&dev_data->domain->lock, flags);
	list_del(&dev_data->demand_pasid.list);
	spin_unlock_irqrestore(&dev_data->domain->lock, flags);
}

/* The PASID is listed for as long as it can be cached, so no flush misses it. */
static int add_pasid(struct iommu_dev_data *dev_data)
{
	struct protection_domain *domain = dev_data->domain;
	struct pdom_dev_data *entry = &dev_data->demand_pasid;
	struct pt_iommu_x86_64_hw_info table;
	unsigned long flags;
	int ret;

	entry->dev_data = dev_data;
	entry->pasid = IOMMU_DEMAND_PASID;
	spin_lock_irqsave(&domain->lock, flags);
	list_add(&entry->list, &domain->dev_data_list);
	spin_unlock_irqrestore(&domain->lock, flags);

	pt_iommu_x86_64_hw_info(&domain->amdv2, &table);
	ret = amd_iommu_set_gcr3(dev_data, entry->pasid, __sme_set(table.gcr3_pt));
	if (ret)
		unlist_pasid(dev_data);
	return ret;
}

static void remove_pasid(struct iommu_dev_data *dev_data)
{
	amd_iommu_clear_gcr3(dev_data, IOMMU_DEMAND_PASID);
	unlist_pasid(dev_data);
}

/* Call once the device is attached. After a failure it must be detached. */
int amd_iommu_start_demand_paging(struct iommu_dev_data *dev_data)
{
	struct iommu_attach_handle *handle = &dev_data->demand_handle;
	int ret;

	if (!dev_data->domain->demand_paging)
		return 0;
	if (!amd_iommu_can_demand_page(dev_data->dev) || !dev_data->pasid_enabled || !dev_data->ppr)
		return -EINVAL;

	ret = add_pasid(dev_data);
	if (ret)
		return ret;

	ret = iommu_route_pasid_faults(&dev_data->domain->domain, dev_data->dev,
				       IOMMU_DEMAND_PASID, handle);
	if (ret) {
		handle->domain = NULL;
		remove_pasid(dev_data);
	}
	return ret;
}

/* On return no page request of the device refers to its domain. */
void amd_iommu_stop_demand_paging(struct iommu_dev_data *dev_data)
{
	if (!dev_data->demand_handle.domain)
		return;

	scoped_guard(mutex, &report_lock)
		iommu_route_pasid_faults(NULL, dev_data->dev, IOMMU_DEMAND_PASID, NULL);
	iopf_queue_flush_dev(dev_data->dev);
	dev_data->demand_handle.domain = NULL;
	remove_pasid(dev_data);
}

void amd_iommu_flush_demand_pasid(struct protection_domain *domain, u64 address, u64 last)
{
	struct pdom_dev_data *entry;

	for_each_pdom_dev_data(entry, domain)
		amd_iommu_dev_flush_pasid_pages(entry->dev_data, entry->pasid, address, last);
}
