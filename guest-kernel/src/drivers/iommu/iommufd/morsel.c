// SPDX-License-Identifier: GPL-2.0-only
/*
 * Morsels in an IOAS.
 *
 * A morsel is a kind of iopt_pages that pins nothing, and holds a reference.
 * It has just one area, which is mounted and unmounted whole: that cannot be
 * split, copied or accessed. So no second area can reach the pages, and the
 * domains_rwsem is enough to guard what pages->mutex guards for other kinds.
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

/* Returns the first domain's &enum morsel_approach, or a negative error. */
int iopt_morsel_fill_domains(struct iopt_area *area, struct iopt_pages *pages)
{
	enum morsel_approach approach = MORSEL_APPROACH_NONE;
	struct iommu_domain *domain = NULL;
	int rc;

	lockdep_assert_held(&area->iopt->domains_rwsem);

	for (unsigned int index = 0; index != area->iopt->next_domain_id; index++) {
		domain = xa_load(&area->iopt->domains, index);
		rc = morsel_iommu_map(pages->morsel, domain, iopt_area_iova(area),
				      area->iommu_prot);
		if (rc < 0) {
			unmap_from_first(area, pages->morsel, index);
			return rc;
		}
		if (!index)
			approach = rc;
	}

	/* Nothing reads pages back from it, but the rest of iommufd takes it for "filled". */
	area->storage_domain = domain;
	if (domain)
		interval_tree_insert(&area->pages_node, &pages->domains_itree);
	return approach;
}

void iopt_morsel_unfill_domains(struct iopt_area *area, struct iopt_pages *pages)
{
	lockdep_assert_held(&area->iopt->domains_rwsem);

	if (!area->storage_domain)
		return;

	/* With one domain, which is usual, the area knows it, and the xarray need not be read. */
	if (area->iopt->next_domain_id == 1)
		morsel_iommu_unmap(pages->morsel, area->storage_domain, iopt_area_iova(area));
	else
		unmap_from_first(area, pages->morsel, area->iopt->next_domain_id);
	interval_tree_remove(&area->pages_node, &pages->domains_itree);
	area->storage_domain = NULL;
}

/* Nothing is pinned or charged, so it needs no mm, task or user. */
static struct iopt_pages *iopt_alloc_morsel_pages(int fd, bool writable)
{
	struct morsel *morsel = morsel_get_from_fd(fd, writable);
	struct iopt_pages *pages;

	if (IS_ERR(morsel))
		return ERR_CAST(morsel);

	pages = kzalloc_obj(*pages, GFP_KERNEL_ACCOUNT);
	if (!pages) {
		morsel_put(morsel);
		return ERR_PTR(-ENOMEM);
	}

	kref_init(&pages->kref);
	mutex_init(&pages->mutex);
	xa_init(&pages->pinned_pfns);
	pages->type = IOPT_ADDRESS_MORSEL;
	pages->morsel = morsel;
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

/* Takes over the reference to @pages if it succeeds. */
static int map_pages(struct iommufd_ctx *ictx, struct iopt_pages *pages,
		     struct iommu_ioas_map_morsel *args)
{
	bool fixed = args->flags & IOMMU_IOAS_MAP_FIXED_IOVA;
	int prot = (args->flags & IOMMU_IOAS_MAP_READABLE ? IOMMU_READ : 0) |
		   (args->flags & IOMMU_IOAS_MAP_WRITEABLE ? IOMMU_WRITE : 0);
	struct iommufd_ioas *ioas = iommufd_get_ioas(ictx, args->ioas_id);
	unsigned long iova = args->iova;
	int rc = -EINVAL;

	if (IS_ERR(ioas))
		return PTR_ERR(ioas);

	if (!fixed || IS_ALIGNED(iova, pages->npages * PAGE_SIZE))
		rc = iopt_map_morsel_pages(&ioas->iopt, pages, &iova, prot,
					   fixed ? 0 : IOPT_ALLOC_IOVA);
	iommufd_put_object(ictx, &ioas->obj);
	if (rc < 0)
		return rc;

	args->out_approach = rc;
	args->iova = iova;
	return 0;
}

int iommufd_ioas_map_morsel(struct iommufd_ucmd *ucmd)
{
	struct iommu_ioas_map_morsel *args = ucmd->cmd;
	struct iopt_pages *pages;
	int rc;

	/* A morsel's own ioctls have this limit too. */
	if (args->argsz > PAGE_SIZE)
		return -E2BIG;
	if ((args->flags & ~(MAP_RIGHTS | IOMMU_IOAS_MAP_FIXED_IOVA)) || args->__reserved)
		return -EOPNOTSUPP;
	if (!(args->flags & MAP_RIGHTS))
		return -EINVAL;

	pages = iopt_alloc_morsel_pages(args->fd, args->flags & IOMMU_IOAS_MAP_WRITEABLE);
	if (IS_ERR(pages))
		return PTR_ERR(pages);

	rc = map_pages(ucmd->ictx, pages, args);
	if (rc) {
		iopt_put_pages(pages);
		return rc;
	}
	return iommufd_ucmd_respond(ucmd, sizeof(*args));
}
