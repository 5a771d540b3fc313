/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __IOMMUFD_MORSEL_H
#define __IOMMUFD_MORSEL_H

#include <linux/morsel.h>

#include "io_pagetable.h"

int iommufd_ioas_map_morsel(struct iommufd_ucmd *ucmd);
void iopt_morsel_unfill_domains(struct iopt_area *area, struct iopt_pages *pages);
void iopt_free_morsel_pages(struct iopt_pages *pages);

#ifdef CONFIG_MORSEL
int iopt_morsel_fill_domains(struct iopt_area *area, struct iopt_pages *pages);
#else
static inline int iopt_morsel_fill_domains(struct iopt_area *area, struct iopt_pages *pages)
{
	return -EOPNOTSUPP;
}
#endif

/* io_pagetable.c */
int iopt_map_morsel_pages(struct io_pagetable *iopt, struct iopt_pages *pages,
			  unsigned long *iova, int iommu_prot, unsigned int flags);

#endif
