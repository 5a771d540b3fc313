// SPDX-License-Identifier: GPL-2.0-only
/*
 * Domains that user space asks to have guest (v2) tables, and demand paging.
 *
 * Requests without a PASID walk such a domain as PASID 0, for which the IOMMU
 * driver takes no page request. With demand paging, each device has the same
 * tables under MORSEL_DEMAND_PASID too, and its page requests populate morsels.
 * Unlike SVA, that shares no table which the core mm could free.
 */
#include <linux/morsel.h>

#include <asm/iommu.h>

#include "amd_iommu.h"
#include "guest_domain.h"

/* Held from finding a page request's domain until its work is queued */
static DEFINE_MUTEX(report_lock);

void amd_iommu_report_page_request(struct device *dev, struct iopf_fault *event)
{
	guard(mutex)(&report_lock);
	iommu_report_device_fault(dev, event);
}

static bool serve(struct iommu_domain *domain,
		  const struct iommu_fault_page_request *request)
{
	int prot = (request->perm & IOMMU_FAULT_PERM_READ ? IOMMU_READ : 0) |
		   (request->perm & IOMMU_FAULT_PERM_WRITE ? IOMMU_WRITE : 0);

	return prot && !(request->perm & IOMMU_FAULT_PERM_EXEC) &&
	       !morsel_iommu_fault(domain, request->addr, prot);
}

static void serve_group(struct work_struct *work)
{
	struct iopf_group *group = container_of(work, struct iopf_group, work);
	enum iommu_page_response_code code = IOMMU_PAGE_RESP_SUCCESS;
	struct iopf_fault *fault;

	list_for_each_entry(fault, &group->faults, list) {
		if (!serve(group->attach_handle->domain, &fault->fault.prm)) {
			code = IOMMU_PAGE_RESP_INVALID;
			break;
		}
	}
	iopf_group_response(group, code);
	iopf_free_group(group);
}

/* Not in the interrupt's thread, which all devices share. */
static int queue_group(struct iopf_group *group)
{
	INIT_WORK(&group->work, serve_group);
	queue_work(group->fault_param->queue->wq, &group->work);
	return 0;
}

static bool can_ask_for_pages(struct iommu_dev_data *dev_data)
{
	return dev_data->max_pasids > MORSEL_DEMAND_PASID &&
	       (dev_data->flags & AMD_IOMMU_DEVICE_FLAG_PRI_SUP);
}

struct iommu_domain *amd_iommu_alloc_guest_domain(struct device *dev, u32 flags)
{
	bool demand_paging = flags & IOMMU_HWPT_ALLOC_DEMAND_PAGING;
	struct protection_domain *domain;
	struct io_pgtable_cfg *cfg;

	if ((flags & ~IOMMU_GUEST_DOMAIN_FLAGS) || amd_iommu_snp_en ||
	    !check_feature(FEATURE_GT) || !check_feature(FEATURE_GIOSUP) ||
	    (demand_paging && !can_ask_for_pages(dev_iommu_priv_get(dev))))
		return ERR_PTR(-EOPNOTSUPP);

	/* That type comes without tables. */
	domain = protection_domain_alloc(IOMMU_DOMAIN_IDENTITY, dev_to_node(dev));
	if (!domain)
		return ERR_PTR(-ENOMEM);

	cfg = &domain->iop.pgtbl.cfg;
	if (!alloc_io_pgtable_ops(AMD_IOMMU_V2, cfg, domain)) {
		protection_domain_free(domain);
		return ERR_PTR(-ENOMEM);
	}

	domain->pd_mode = PD_MODE_V2;
	domain->domain.type = IOMMU_DOMAIN_UNMANAGED;
	domain->domain.ops = amd_iommu_ops.default_domain_ops;
	domain->domain.pgsize_bitmap = cfg->pgsize_bitmap;
	domain->domain.iopf_handler = demand_paging ? queue_group : NULL;
	/* The lower half, which is canonical under any PASID */
	domain->domain.geometry.aperture_end = PM_LEVEL_SIZE(amd_iommu_gpt_level) >> 1;
	domain->domain.geometry.force_aperture = true;
	return &domain->domain;
}

/* Once the device is attached. After a failure it must be detached. */
int amd_iommu_start_demand_paging(struct iommu_dev_data *dev_data)
{
	struct protection_domain *domain = dev_data->domain;
	struct iommu_attach_handle *handle = &dev_data->demand_paging;
	int ret;

	if (!pdom_has_demand_paging(domain))
		return 0;
	if (!can_ask_for_pages(dev_data) || !dev_data->pasid_enabled || !dev_data->ppr)
		return -EINVAL;

	ret = amd_iommu_set_gcr3(dev_data, MORSEL_DEMAND_PASID,
				 iommu_virt_to_phys(domain->iop.pgd));
	if (ret)
		return ret;

	handle->domain = &domain->domain;
	ret = iommu_route_pasid_faults(dev_data->dev, MORSEL_DEMAND_PASID, handle);
	if (ret) {
		handle->domain = NULL;
		amd_iommu_clear_gcr3(dev_data, MORSEL_DEMAND_PASID);
	}
	return ret;
}

/* On return no page request of the device refers to its domain. */
void amd_iommu_stop_demand_paging(struct iommu_dev_data *dev_data)
{
	if (!dev_data->demand_paging.domain)
		return;

	scoped_guard(mutex, &report_lock)
		iommu_route_pasid_faults(dev_data->dev, MORSEL_DEMAND_PASID, NULL);
	iopf_queue_flush_dev(dev_data->dev);
	dev_data->demand_paging.domain = NULL;
	amd_iommu_clear_gcr3(dev_data, MORSEL_DEMAND_PASID);
}

void amd_iommu_flush_demand_pasid(struct protection_domain *domain, u64 address,
				  size_t size)
{
	struct iommu_dev_data *dev_data;

	if (!pdom_has_demand_paging(domain))
		return;
	list_for_each_entry(dev_data, &domain->dev_list, list)
		amd_iommu_dev_flush_pasid_pages(dev_data, MORSEL_DEMAND_PASID, address, size);
}
