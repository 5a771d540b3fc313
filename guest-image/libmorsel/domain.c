// SPDX-License-Identifier: MIT
/* VFIO containers, their mappings, and the choice of IOVAs. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/morsel.h>
#include <linux/vfio.h>

#include "internal.h"

#define DEFAULT_ADDRESS_BITS	48
#define HUGE_PAGE_SIZE		(2 << 20)

struct morsel_domain *morsel_domain_open(void)
{
	struct morsel_domain *domain = calloc(1, sizeof(*domain));

	if (!domain) {
		morsel_fail(ENOMEM, "cannot allocate a domain");
		return NULL;
	}

	morsel_domain_set_address_bits(domain, DEFAULT_ADDRESS_BITS);
	domain->container = open("/dev/vfio/vfio", O_RDWR | O_CLOEXEC);
	if (domain->container < 0) {
		morsel_fail(errno, "cannot open /dev/vfio/vfio");
		free(domain);
		return NULL;
	}
	return domain;
}

void morsel_domain_close(struct morsel_domain *domain)
{
	if (!domain)
		return;

	while (domain->devices)
		morsel_device_close(domain->devices);
	close(domain->container);
	free(domain->usable.items);
	free(domain->mapped.items);
	free(domain);
}

int morsel_domain_fd(const struct morsel_domain *domain)
{
	return domain->container;
}

int morsel_domain_set_address_bits(struct morsel_domain *domain, unsigned int bits)
{
	if (bits < 13 || bits > 64)
		return morsel_fail(EINVAL, "address bits must be from 13 to 64");
	domain->last_iova = UINT64_MAX >> (64 - bits);
	return 0;
}

static int reserve(struct iova_ranges *ranges, size_t count)
{
	struct iova_range *items;

	if (count <= ranges->capacity)
		return 0;

	items = reallocarray(ranges->items, 2 * count, sizeof(*items));
	if (!items)
		return morsel_fail(ENOMEM, "cannot keep track of IOVAs");
	ranges->items = items;
	ranges->capacity = 2 * count;
	return 0;
}

/* The index of the first range that ends at or after @iova */
static size_t index_from(const struct iova_ranges *ranges, uint64_t iova)
{
	size_t low = 0, high = ranges->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (ranges->items[middle].last < iova)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* There must be room. */
static void add_range(struct iova_ranges *ranges, uint64_t first, uint64_t last)
{
	size_t index = index_from(ranges, first);
	struct iova_range *item = &ranges->items[index];

	memmove(item + 1, item, (ranges->count++ - index) * sizeof(*item));
	*item = (struct iova_range) { first, last };
}

static int read_usable(struct iova_ranges *usable, const struct vfio_iommu_type1_info *info)
{
	const struct vfio_iommu_type1_info_cap_iova_range *cap;

	for (uint32_t offset = info->cap_offset; offset; offset = cap->header.next) {
		cap = (const void *)((const char *)info + offset);
		if (cap->header.id != VFIO_IOMMU_TYPE1_INFO_CAP_IOVA_RANGE)
			continue;
		if (reserve(usable, cap->nr_iovas))
			return -1;

		usable->count = 0;
		for (uint32_t i = 0; i < cap->nr_iovas; i++)
			add_range(usable, cap->iova_ranges[i].start, cap->iova_ranges[i].end);
		return 0;
	}
	return morsel_fail(EOPNOTSUPP, "VFIO does not say which IOVAs are usable");
}

int morsel_domain_refresh(struct morsel_domain *domain)
{
	struct vfio_iommu_type1_info head = { .argsz = sizeof(head) };
	struct vfio_iommu_type1_info *info = NULL;
	int result;

	/* The first call only says how much room the second needs. */
	if (!ioctl(domain->container, VFIO_IOMMU_GET_INFO, &head))
		info = calloc(1, head.argsz);
	if (info)
		info->argsz = head.argsz;

	if (!info || ioctl(domain->container, VFIO_IOMMU_GET_INFO, info))
		result = morsel_fail(errno, "cannot ask VFIO about the IOMMU");
	else
		result = read_usable(&domain->usable, info);
	free(info);
	return result;
}

static bool find_gap(const struct iova_ranges *mapped, struct iova_range within,
		     uint64_t size, uint64_t alignment, uint64_t *iova)
{
	/* The last address that cannot be used; so 0 never is. */
	uint64_t taken = within.first ? within.first - 1 : 0;

	for (;;) {
		uint64_t first = (taken | (alignment - 1)) + 1;
		size_t next = index_from(mapped, first);

		if (!first || first > within.last || size - 1 > within.last - first)
			return false;
		if (next == mapped->count || mapped->items[next].first > first + size - 1) {
			*iova = first;
			return true;
		}
		taken = mapped->items[next].last;
	}
}

static int check_has_device(const struct morsel_domain *domain)
{
	return domain->devices ? 0 : morsel_fail(ENODEV, "the domain has no device yet");
}

static int choose_iova(const struct morsel_domain *domain, uint64_t size,
		       uint64_t alignment, uint64_t *iova)
{
	if (check_has_device(domain))
		return -1;

	for (size_t i = 0; i < domain->usable.count; i++) {
		struct iova_range within = domain->usable.items[i];

		within.last = MIN(within.last, domain->last_iova);
		if (find_gap(&domain->mapped, within, size, alignment, iova))
			return 0;
	}
	return morsel_fail(ENOSPC, "no free IOVA up to %#" PRIx64 " takes %#" PRIx64 " bytes",
			   domain->last_iova, size);
}

static uint32_t vfio_flags(int rights)
{
	return (rights & MORSEL_READ ? VFIO_DMA_MAP_FLAG_READ : 0) |
	       (rights & MORSEL_WRITE ? VFIO_DMA_MAP_FLAG_WRITE : 0);
}

static int prepare_mapping(struct morsel_domain *domain, int rights)
{
	if (check_has_device(domain) || morsel_check_rights(rights))
		return -1;
	return reserve(&domain->mapped, domain->mapped.count + 1);
}

static const char *map_hint(int error)
{
	switch (error) {
	case EINVAL:
		return ", which is misaligned or reserved";
	case EOPNOTSUPP:
		return ", as this IOMMU domain does not use AMD's host tables";
	case ENOTTY:
		return ", as this kernel has no morsels";
	default:
		return "";
	}
}

int morsel_map_at(struct morsel_domain *domain, const struct morsel *morsel,
		  int rights, uint64_t iova)
{
	struct vfio_iommu_type1_map_morsel map = {
		.argsz = sizeof(map),
		.flags = vfio_flags(rights),
		.fd = morsel_fd(morsel),
		.iova = iova,
	};

	if (prepare_mapping(domain, rights))
		return -1;
	if (ioctl(domain->container, VFIO_IOMMU_MAP_MORSEL, &map))
		return morsel_fail(errno, "cannot map the morsel at IOVA %#" PRIx64 "%s", iova,
				   map_hint(errno));

	add_range(&domain->mapped, iova, iova + morsel_size(morsel) - 1);
	return 0;
}

int morsel_map(struct morsel_domain *domain, const struct morsel *morsel,
	       int rights, uint64_t *iova)
{
	if (choose_iova(domain, morsel_size(morsel), morsel_size(morsel), iova))
		return -1;
	return morsel_map_at(domain, morsel, rights, *iova);
}

int morsel_map_buffer(struct morsel_domain *domain, void *buffer, size_t size,
		      int rights, uint64_t *iova)
{
	struct vfio_iommu_type1_dma_map map = {
		.argsz = sizeof(map),
		.flags = vfio_flags(rights),
		.vaddr = (uintptr_t)buffer,
		.size = size,
	};

	if (!size || (map.vaddr | size) % PAGE_SIZE)
		return morsel_fail(EINVAL, "the buffer is not a whole number of pages");
	/* Aligned so that huge pages stay huge in the IOMMU's tables. */
	if (prepare_mapping(domain, rights) ||
	    choose_iova(domain, size, size < HUGE_PAGE_SIZE ? PAGE_SIZE : HUGE_PAGE_SIZE, iova))
		return -1;

	map.iova = *iova;
	if (ioctl(domain->container, VFIO_IOMMU_MAP_DMA, &map))
		return morsel_fail(errno, "cannot pin and map %zu bytes", size);

	add_range(&domain->mapped, *iova, *iova + size - 1);
	return 0;
}

int morsel_unmap(struct morsel_domain *domain, uint64_t iova)
{
	struct vfio_iommu_type1_dma_unmap unmap = { .argsz = sizeof(unmap), .iova = iova };
	struct iova_ranges *mapped = &domain->mapped;
	size_t index = index_from(mapped, iova);
	struct iova_range *item;

	if (index == mapped->count || mapped->items[index].first != iova)
		return morsel_fail(ENOENT, "no mapping starts at IOVA %#" PRIx64, iova);

	item = &mapped->items[index];
	unmap.size = item->last - iova + 1;
	if (ioctl(domain->container, VFIO_IOMMU_UNMAP_DMA, &unmap))
		return morsel_fail(errno, "cannot unmap IOVA %#" PRIx64, iova);

	memmove(item, item + 1, (--mapped->count - index) * sizeof(*item));
	return 0;
}
