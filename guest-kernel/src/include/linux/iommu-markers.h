/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Telling an emulated IOMMU what it cannot see: when tables change, and from
 * when on software relies on the change. Anywhere else each call is a no-op.
 */
#ifndef _LINUX_IOMMU_MARKERS_H
#define _LINUX_IOMMU_MARKERS_H

#include <linux/jump_label.h>
#include <linux/types.h>

struct iommu_domain;

/* The numbers are the emulator's. */
enum iommu_marker {
	IOMMU_MARK_TEXT = 1,
	IOMMU_MARK_MAP,
	IOMMU_MARK_UNMAP,
	/* Before entries are cleared or lose a right */
	IOMMU_MARK_EDIT,
	/* After their flush, and before the pages or the IOVAs are reused */
	IOMMU_MARK_REVOKE,
	IOMMU_MARK_FREE_TABLE,
	IOMMU_MARK_EDIT_DEVICE,
	IOMMU_MARK_REVOKE_DEVICE,
};

#ifdef CONFIG_AMD_IOMMU_MARKERS
DECLARE_STATIC_KEY_FALSE(iommu_markers_key);
#define iommu_markers_enabled()	static_branch_unlikely(&iommu_markers_key)
#else
#define iommu_markers_enabled()	false
#endif

void __iommu_mark_range(enum iommu_marker kind, struct iommu_domain *domain,
			unsigned long iova, size_t size);
void __iommu_mark_map(struct iommu_domain *domain, unsigned long iova,
		      phys_addr_t paddr, size_t size, int prot);
void __iommu_mark(enum iommu_marker kind, u16 devid, phys_addr_t table);
__printf(1, 2) void __iommu_mark_text(const char *format, ...);

static inline void iommu_mark_map(struct iommu_domain *domain,
				  unsigned long iova, phys_addr_t paddr,
				  size_t size, int prot)
{
	if (iommu_markers_enabled())
		__iommu_mark_map(domain, iova, paddr, size, prot);
}

/* The caller must not hold the domain's lock. */
static inline void iommu_mark_range(enum iommu_marker kind,
				    struct iommu_domain *domain,
				    unsigned long iova, size_t size)
{
	if (iommu_markers_enabled())
		__iommu_mark_range(kind, domain, iova, size);
}

static inline void iommu_mark_device(enum iommu_marker kind, u16 devid)
{
	if (iommu_markers_enabled())
		__iommu_mark(kind, devid, 0);
}

static inline void iommu_mark_free_table(phys_addr_t table)
{
	if (iommu_markers_enabled())
		__iommu_mark(IOMMU_MARK_FREE_TABLE, 0, table);
}

#endif /* _LINUX_IOMMU_MARKERS_H */
