// SPDX-License-Identifier: GPL-2.0-only
/*
 * Morsels in an IOAS.
 *
 * A morsel is a kind of iopt_pages that pins nothing, and holds a reference.
 * It has just one area, which is mounted and unmounted whole: that cannot be
 * split, copied or accessed.
 */
#include <linux/iommu.h>
#include <uapi/linux/iommufd.h>

#include "morsel.h"

#define MAP_RIGHTS	(IOMMU_IOAS_MAP_READABLE | IOMMU_IOAS_MAP_WRITEABLE)

/* The domains' indexes have no gaps. xa_for_each() would scan a whole node to find the end. */
static void unmap_from_first(struct iopt_area *area, struct morsel *morsel, unsigned int count)
{
	while (count--)
		morsel_iommu_unmap(morsel, xa_load(&area->iopt->domains, count),
				   iopt_area_iova(area));
}

int iopt_morsel_fill_domains(struct iopt_area *area, struct iopt_pages *pages)
{
	struct iommu_domain *domain = NULL;
	int rc;

	guard(mutex)(&pages->mutex);
	for (unsigned int index = 0; index != area->iopt->next_domain_id; index++) {
		domain = xa_load(&area->iopt->domains, index);
		rc = morsel_iommu_map(pages->morsel, domain, iopt_area_iova(area),
				      area->iommu_prot);
		if (rc < 0) {
			unmap_from_first(area, pages->morsel, index);
			return rc;
		}
		if (!index)
			pages->approach = rc;
	}

	/* Nothing reads pages back from it, but the rest takes it for "filled". */
	area->storage_domain = domain;
	interval_tree_insert(&area->pages_node, &pages->domains_itree);
	return 0;
}

void iopt_morsel_unfill_domains(struct iopt_area *area, struct iopt_pages *pages)
{
	guard(mutex)(&pages->mutex);
	if (!area->storage_domain)
		return;

	if (area->iopt->next_domain_id == 1)
		morsel_iommu_unmap(pages->morsel, area->storage_domain, iopt_area_iova(area));
	else
		unmap_from_first(area, pages->morsel, area->iopt->next_domain_id);
	interval_tree_remove(&area->pages_node, &pages->domains_itree);
	area->storage_domain = NULL;
}

/* Nothing is pinned or charged, so it needs no mm, task or user. */
static struct iopt_pages *iopt_alloc_morsel_pages(struct morsel *morsel, bool writable)
{
	struct iopt_pages *pages = kzalloc_obj(*pages, GFP_KERNEL_ACCOUNT);

	if (!pages)
		return NULL;

	kref_init(&pages->kref);
	mutex_init(&pages->mutex);
	xa_init(&pages->pinned_pfns);
	pages->type = IOPT_ADDRESS_MORSEL;
	pages->morsel = morsel_get(morsel);
	pages->npages = PHYS_PFN(morsel_size(morsel));
	pages->writable = writable;
	return pages;
}

void iopt_free_morsel_pages(struct iopt_pages *pages)
{
	morsel_put(pages->morsel);
	mutex_destroy(&pages->mutex);
	kfree(pages);
}

static int map(struct iommufd_ctx *ictx, struct io_pagetable *iopt, struct morsel *morsel,
	       struct iommu_ioas_map_morsel *args)
{
	bool fixed = args->flags & IOMMU_IOAS_MAP_FIXED_IOVA;
	int prot = (args->flags & IOMMU_IOAS_MAP_READABLE ? IOMMU_READ : 0) |
		   (args->flags & IOMMU_IOAS_MAP_WRITEABLE ? IOMMU_WRITE : 0);
	size_t size = morsel_size(morsel);
	unsigned long iova = args->iova;
	struct iopt_pages *pages;
	int rc;

	if (fixed && !IS_ALIGNED(iova, size))
		return -EINVAL;

	pages = iopt_alloc_morsel_pages(morsel, prot & IOMMU_WRITE);
	if (!pages)
		return -ENOMEM;

	/* Another thread can unmap it at once. */
	kref_get(&pages->kref);
	rc = iopt_map_common(ictx, iopt, pages, &iova, size, 0, prot, fixed ? 0 : IOPT_ALLOC_IOVA);
	args->out_approach = pages->approach;
	args->iova = iova;
	iopt_put_pages(pages);
	return rc;
}

int iommufd_ioas_map_morsel(struct iommufd_ucmd *ucmd)
{
	struct iommu_ioas_map_morsel *args = ucmd->cmd;
	struct iommufd_ioas *ioas;
	struct morsel *morsel;
	int rc;

	/* A morsel's own ioctls have this limit too. */
	if (args->argsz > PAGE_SIZE)
		return -E2BIG;
	if ((args->flags & ~(MAP_RIGHTS | IOMMU_IOAS_MAP_FIXED_IOVA)) || args->__reserved)
		return -EOPNOTSUPP;
	if (!(args->flags & MAP_RIGHTS))
		return -EINVAL;

	morsel = morsel_get_from_fd(args->fd, args->flags & IOMMU_IOAS_MAP_WRITEABLE);
	if (IS_ERR(morsel))
		return PTR_ERR(morsel);

	ioas = iommufd_get_ioas(ucmd->ictx, args->ioas_id);
	rc = PTR_ERR_OR_ZERO(ioas);
	if (!rc) {
		rc = map(ucmd->ictx, &ioas->iopt, morsel, args);
		iommufd_put_object(ucmd->ictx, &ioas->obj);
	}
	morsel_put(morsel);
	if (rc)
		return rc;
	return iommufd_ucmd_respond(ucmd, sizeof(*args));
}
