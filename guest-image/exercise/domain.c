// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Opening a domain, and mapping into it.
 *
 * libmorsel opens the devices. The maps are our own, since the library would
 * refuse the bad ones, and unmaps only one mapping at a time.
 */
#include <fcntl.h>

#include <linux/vfio.h>

#include "exercise.h"

struct morsel_domain *domain;
struct probe probe;

void open_probe(struct probe *other, unsigned int index)
{
	char address[MORSEL_ADDRESS_SIZE];

	must(!morsel_find_device(DMA_PROBE_VENDOR_ID, DMA_PROBE_DEVICE_ID, index, address));
	other->device = morsel_device_open(domain, address, MORSEL_DEVICE_TAKE);
	other->bar = other->device ? morsel_device_bar(other->device, 0, NULL) : NULL;
	must(other->bar);
}

int open_probe_attribute(const char *name, int flags)
{
	char address[MORSEL_ADDRESS_SIZE], path[96];

	must(!morsel_find_device(DMA_PROBE_VENDOR_ID, DMA_PROBE_DEVICE_ID, 0, address));
	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", address, name);
	return open(path, flags | O_CLOEXEC);
}

void open_domain(void)
{
	if (access("/sys/bus/pci/drivers/vfio-pci", F_OK))
		skip("needs CONFIG_VFIO_PCI");
	if (uses_iommufd && (access("/dev/iommu", F_OK) || access("/sys/class/vfio-dev", F_OK)))
		skip("needs CONFIG_IOMMUFD");
	if (!uses_iommufd && access("/dev/vfio/vfio", F_OK))
		skip("needs CONFIG_VFIO_CONTAINER");

	domain = morsel_domain_open_with(uses_iommufd ? MORSEL_DOMAIN_IOMMUFD : 0);
	must(domain);
	open_probe(&probe, 0);
}

void close_domain(void)
{
	morsel_domain_close(domain);
	domain = NULL;
}

char *new_memory(size_t size, bool huge)
{
	char *area = (char *)TRY(mmap(NULL, size + 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	char *memory = area + -(uintptr_t)area % HUGE_PAGE;

	/* Without CONFIG_TRANSPARENT_HUGEPAGE this fails, and the pages are small. */
	madvise(memory, size + -size % HUGE_PAGE, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return memset(memory, 0, size);
}

int try_map(uint64_t iova, void *memory, size_t size, int rights)
{
	bool reads = rights & MORSEL_READ, writes = rights & MORSEL_WRITE;
	struct vfio_iommu_type1_dma_map type1 = {
		sizeof(type1),
		(reads ? VFIO_DMA_MAP_FLAG_READ : 0) | (writes ? VFIO_DMA_MAP_FLAG_WRITE : 0),
		(uintptr_t)memory, iova, size
	};
	struct fd_ioas_map ioas = {
		sizeof(ioas), FD_MAP_FIXED | (reads ? FD_MAP_READ : 0) | (writes ? FD_MAP_WRITE : 0),
		morsel_domain_ioas(domain), 0, (uintptr_t)memory, size, iova
	};
	int fd = morsel_domain_fd(domain);

	return (uses_iommufd ? ioctl(fd, FD_IOAS_MAP, &ioas) :
			       ioctl(fd, VFIO_IOMMU_MAP_DMA, &type1)) ? errno : 0;
}

void map(uint64_t iova, void *memory, size_t size, int rights)
{
	if (try_map(iova, memory, size, rights))
		err(EXIT_FAILURE, "mapping %zu bytes at %#" PRIx64, size, iova);
}

void unmap(uint64_t iova, size_t size)
{
	struct vfio_iommu_type1_dma_unmap type1 = { sizeof(type1), 0, iova, size };
	struct fd_ioas_unmap ioas = { sizeof(ioas), morsel_domain_ioas(domain), iova, size };
	int fd = morsel_domain_fd(domain);

	if (uses_iommufd ? ioctl(fd, FD_IOAS_UNMAP, &ioas) : ioctl(fd, VFIO_IOMMU_UNMAP_DMA, &type1))
		err(EXIT_FAILURE, "unmapping %zu bytes at %#" PRIx64, size, iova);
}
