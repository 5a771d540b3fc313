// SPDX-License-Identifier: MIT
/* A domain as a VFIO type1 container. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <linux/morsel.h>
#include <linux/vfio.h>

#include "internal.h"

static unsigned long container_type(const struct morsel_domain *domain)
{
	if (domain->flags & MORSEL_DOMAIN_DEMAND_PAGING)
		return VFIO_TYPE1_DEMAND_PAGING_IOMMU;
	if (domain->flags & MORSEL_DOMAIN_GUEST_TABLES)
		return VFIO_TYPE1_GUEST_TABLES_IOMMU;
	return VFIO_TYPE1v2_IOMMU;
}

/* A group can be opened only once, so its devices share the open file. */
static int join_group(struct morsel_device *device)
{
	struct morsel_domain *domain = device->domain;
	struct vfio_iommu_type1_info info = { .argsz = sizeof(info) };
	char path[32];

	for (struct morsel_device *other = domain->devices; other; other = other->next) {
		if (other->group_id == device->group_id) {
			device->group = fcntl(other->group, F_DUPFD_CLOEXEC, 0);
			return device->group < 0 ? morsel_fail(errno, "cannot share a group") : 0;
		}
	}

	snprintf(path, sizeof(path), "/dev/vfio/%d", device->group_id);
	device->group = open(path, O_RDWR | O_CLOEXEC);
	if (device->group < 0)
		return morsel_fail(errno, "cannot open %s, the group of %s", path,
				   device->address);
	if (ioctl(device->group, VFIO_GROUP_SET_CONTAINER, &domain->fd))
		return morsel_fail_to_attach(device);
	/* Not by counting devices: the caller may have added groups of its own. */
	if (ioctl(domain->fd, VFIO_IOMMU_GET_INFO, &info) &&
	    ioctl(domain->fd, VFIO_SET_IOMMU, container_type(domain)))
		return morsel_fail_to_attach(device);
	return 0;
}

static int attach(struct morsel_device *device)
{
	if (join_group(device))
		return -1;
	device->fd = ioctl(device->group, VFIO_GROUP_GET_DEVICE_FD, device->address);
	return device->fd < 0 ? morsel_fail(errno, "cannot open %s", device->address) : 0;
}

static int copy_ranges(struct iova_ranges *usable, const struct vfio_iommu_type1_info *info)
{
	const struct vfio_iommu_type1_info_cap_iova_range *cap;

	for (uint32_t offset = info->cap_offset; offset; offset = cap->header.next) {
		cap = (const void *)((const char *)info + offset);
		if (cap->header.id != VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE)
			continue;
		if (morsel_ranges_reserve(usable, cap->nr_iovas))
			return -1;

		usable->count = cap->nr_iovas;
		for (uint32_t i = 0; i < cap->nr_iovas; i++) {
			usable->items[i].first = cap->iova_ranges[i].start;
			usable->items[i].last = cap->iova_ranges[i].end;
		}
		return 0;
	}
	return morsel_fail(EOPNOTSUPP, "VFIO does not say which IOVAs are usable");
}

static int read_usable(struct morsel_domain *domain)
{
	struct vfio_iommu_type1_info head = { .argsz = sizeof(head) };
	struct vfio_iommu_type1_info *info = NULL;
	int result;

	/* The first call only says how much room the second needs. */
	if (!ioctl(domain->fd, VFIO_IOMMU_GET_INFO, &head))
		info = calloc(1, head.argsz);
	if (info)
		info->argsz = head.argsz;

	if (!info || ioctl(domain->fd, VFIO_IOMMU_GET_INFO, info))
		result = morsel_fail(errno, "cannot ask VFIO about the IOMMU");
	else
		result = copy_ranges(&domain->usable, info);
	free(info);
	return result;
}

static uint32_t map_flags(int rights)
{
	return (rights & MORSEL_READ ? VFIO_DMA_MAP_FLAG_READ : 0) |
	       (rights & MORSEL_WRITE ? VFIO_DMA_MAP_FLAG_WRITE : 0);
}

static int map_morsel(struct morsel_domain *domain, int fd, int rights, uint64_t iova)
{
	struct vfio_iommu_type1_map_morsel args = {
		.argsz = sizeof(args),
		.flags = map_flags(rights),
		.fd = fd,
		.iova = iova,
	};

	return ioctl(domain->fd, VFIO_IOMMU_MAP_MORSEL, &args) ? -1 : (int)args.out_approach;
}

static int map_buffer(struct morsel_domain *domain, void *buffer, size_t size, int rights,
		      uint64_t iova)
{
	struct vfio_iommu_type1_dma_map args = {
		.argsz = sizeof(args),
		.flags = map_flags(rights),
		.vaddr = (uintptr_t)buffer,
		.iova = iova,
		.size = size,
	};

	return ioctl(domain->fd, VFIO_IOMMU_MAP_DMA, &args);
}

static int unmap(struct morsel_domain *domain, uint64_t iova, uint64_t size)
{
	struct vfio_iommu_type1_dma_unmap args = { .argsz = sizeof(args), .iova = iova, .size = size };

	return ioctl(domain->fd, VFIO_IOMMU_UNMAP_DMA, &args);
}

const struct backend morsel_type1_backend = {
	.path = "/dev/vfio/vfio",
	.attach = attach,
	.read_usable = read_usable,
	.map_morsel = map_morsel,
	.map_buffer = map_buffer,
	.unmap = unmap,
};
