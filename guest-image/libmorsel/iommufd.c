// SPDX-License-Identifier: MIT
/* A domain as an IOAS of iommufd. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include <linux/morsel.h>

#include "internal.h"
#include "iommufd-abi.h"

/* Without guest tables, iommufd makes the IOMMU's domains by itself. */
static int make_objects(struct morsel_domain *domain, uint32_t device_id)
{
	struct fd_ioas_alloc ioas = { .size = sizeof(ioas) };
	struct fd_hwpt_alloc hwpt = { .size = sizeof(hwpt), .device = device_id };

	if (!domain->ioas) {
		if (ioctl(domain->fd, FD_IOAS_ALLOC, &ioas))
			return -1;
		domain->ioas = ioas.out_ioas;
	}

	hwpt.ioas = domain->ioas;
	if (domain->flags & MORSEL_DOMAIN_GUEST_TABLES)
		hwpt.flags |= IOMMU_HWPT_ALLOC_GUEST_TABLES;
	if (domain->flags & MORSEL_DOMAIN_DEMAND_PAGING)
		hwpt.flags |= IOMMU_HWPT_ALLOC_DEMAND_PAGING;
	if (hwpt.flags && !domain->hwpt) {
		if (ioctl(domain->fd, FD_HWPT_ALLOC, &hwpt))
			return -1;
		domain->hwpt = hwpt.out_hwpt;
	}
	return 0;
}

static int attach(struct morsel_device *device)
{
	struct morsel_domain *domain = device->domain;
	struct fd_device_bind bind = { .size = sizeof(bind), .iommufd = domain->fd };
	struct fd_device_attach args = { .size = sizeof(args) };
	int number = morsel_pci_vfio_number(device->address);
	char path[48];

	if (number < 0)
		return -1;

	snprintf(path, sizeof(path), "/dev/vfio/devices/vfio%d", number);
	device->fd = open(path, O_RDWR | O_CLOEXEC);
	if (device->fd < 0)
		return morsel_fail(errno, "cannot open %s, which is %s", path, device->address);
	if (ioctl(device->fd, FD_DEVICE_BIND, &bind) || make_objects(domain, bind.out_device))
		return morsel_fail_to_attach(device);

	device->id = bind.out_device;
	args.ioas_or_hwpt = domain->hwpt ? domain->hwpt : domain->ioas;
	return ioctl(device->fd, FD_DEVICE_ATTACH, &args) ? morsel_fail_to_attach(device) : 0;
}

static int unmap(struct morsel_domain *domain, uint64_t iova, uint64_t size)
{
	struct fd_ioas_unmap args = { sizeof(args), domain->ioas, iova, size };

	return ioctl(domain->fd, FD_IOAS_UNMAP, &args);
}

static void destroy(struct morsel_domain *domain, uint32_t *id)
{
	struct fd_destroy args = { sizeof(args), *id };

	if (*id)
		ioctl(domain->fd, FD_DESTROY, &args);
	*id = 0;
}

static void reset(struct morsel_domain *domain)
{
	destroy(domain, &domain->hwpt);
	destroy(domain, &domain->ioas);
}

static int read_usable(struct morsel_domain *domain)
{
	struct fd_ioas_ranges args = { .size = sizeof(args), .ioas = domain->ioas };
	uint64_t (*pairs)[2] = NULL;
	int result;

	/* The first call only says how much room the second needs. */
	if (!ioctl(domain->fd, FD_IOAS_RANGES, &args) || errno == EMSGSIZE)
		pairs = calloc(args.count + 1, sizeof(*pairs));
	args.pairs = (uintptr_t)pairs;

	if (!pairs || ioctl(domain->fd, FD_IOAS_RANGES, &args))
		result = morsel_fail(errno, "cannot ask iommufd which IOVAs are usable");
	else
		result = morsel_ranges_reserve(&domain->usable, args.count);
	if (!result) {
		domain->usable.count = args.count;
		for (uint32_t i = 0; i < args.count; i++)
			domain->usable.items[i] = (struct iova_range) { pairs[i][0], pairs[i][1] };
	}
	free(pairs);
	return result;
}

static uint32_t map_flags(int rights)
{
	return FD_MAP_FIXED | (rights & MORSEL_READ ? FD_MAP_READ : 0) |
	       (rights & MORSEL_WRITE ? FD_MAP_WRITE : 0);
}

static int map_morsel(struct morsel_domain *domain, int fd, int rights, uint64_t iova)
{
	struct iommu_ioas_map_morsel args = {
		.argsz = sizeof(args),
		.flags = map_flags(rights),
		.ioas_id = domain->ioas,
		.fd = fd,
		.iova = iova,
	};

	return ioctl(domain->fd, IOMMU_IOAS_MAP_MORSEL, &args) ? -1 : (int)args.out_approach;
}

static int map_buffer(struct morsel_domain *domain, void *buffer, size_t size, int rights,
		      uint64_t iova)
{
	struct fd_ioas_map args = {
		.size = sizeof(args),
		.flags = map_flags(rights),
		.ioas = domain->ioas,
		.address = (uintptr_t)buffer,
		.length = size,
		.iova = iova,
	};

	return ioctl(domain->fd, FD_IOAS_MAP, &args);
}

static int map_file(struct morsel_domain *domain, int fd, uint64_t offset, size_t size, int rights,
		    uint64_t iova)
{
	struct fd_ioas_map_file args = {
		sizeof(args), map_flags(rights), domain->ioas, fd, offset, size, iova
	};

	return ioctl(domain->fd, FD_IOAS_MAP_FILE, &args);
}

const struct backend morsel_iommufd_backend = {
	.path = "/dev/iommu",
	.attach = attach,
	.reset = reset,
	.read_usable = read_usable,
	.map_morsel = map_morsel,
	.map_buffer = map_buffer,
	.map_file = map_file,
	.unmap = unmap,
};
