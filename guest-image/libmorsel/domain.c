// SPDX-License-Identifier: MIT
/* Domains, their mappings, and the choice of IOVAs. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "internal.h"

#define DEFAULT_ADDRESS_BITS	48
#define HUGE_PAGE_SIZE		(2 << 20)

struct morsel_domain *morsel_domain_open(void)
{
	return morsel_domain_open_with(0);
}

struct morsel_domain *morsel_domain_open_with(int flags)
{
	struct morsel_domain *domain;

	if (morsel_check_flags(flags, MORSEL_DOMAIN_IOMMUFD | MORSEL_DOMAIN_GUEST_TABLES |
				      MORSEL_DOMAIN_DEMAND_PAGING))
		return NULL;

	domain = calloc(1, sizeof(*domain));
	if (!domain) {
		morsel_fail(ENOMEM, "cannot allocate a domain");
		return NULL;
	}

	morsel_domain_set_address_bits(domain, DEFAULT_ADDRESS_BITS);
	domain->flags = flags;
	domain->backend = flags & MORSEL_DOMAIN_IOMMUFD ? &morsel_iommufd_backend :
							  &morsel_type1_backend;
	domain->fd = open(domain->backend->path, O_RDWR | O_CLOEXEC);
	if (domain->fd < 0) {
		morsel_fail(errno, "cannot open %s", domain->backend->path);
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
	close(domain->fd);
	free(domain->usable.items);
	free(domain->mapped.items);
	free(domain);
}

int morsel_domain_fd(const struct morsel_domain *domain)
{
	return domain->fd;
}

uint32_t morsel_domain_ioas(const struct morsel_domain *domain)
{
	return domain->ioas;
}

int morsel_domain_set_address_bits(struct morsel_domain *domain, unsigned int bits)
{
	if (bits < 13 || bits > 64)
		return morsel_fail(EINVAL, "address bits must be from 13 to 64");
	domain->last_iova = UINT64_MAX >> (64 - bits);
	return 0;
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
		if (morsel_ranges_find_gap(&domain->mapped, within, size, alignment, iova))
			return 0;
	}
	return morsel_fail(ENOSPC, "no free IOVA up to %#" PRIx64 " takes %#" PRIx64 " bytes",
			   domain->last_iova, size);
}

static int prepare_mapping(struct morsel_domain *domain, int rights)
{
	if (check_has_device(domain) || morsel_check_rights(rights))
		return -1;
	return morsel_ranges_reserve(&domain->mapped, domain->mapped.count + 1);
}

static void add_mapping(struct morsel_domain *domain, uint64_t iova, uint64_t size, int approach)
{
	morsel_ranges_add(&domain->mapped, (struct iova_range) { iova, iova + size - 1, approach });
}

static const char *map_hint(int error, int rights)
{
	switch (error) {
	case EINVAL:
		return ", which is misaligned or reserved";
	case EOPNOTSUPP:
		return rights & MORSEL_READ ? ", as this domain takes no such tables" :
					      " write-only, which this domain cannot enforce";
	case ENOTTY:
		return ", as this kernel has no morsels";
	default:
		return "";
	}
}

int morsel_map_at(struct morsel_domain *domain, const struct morsel *morsel,
		  int rights, uint64_t iova)
{
	int approach;

	if (prepare_mapping(domain, rights))
		return -1;

	approach = domain->backend->map_morsel(domain, morsel_fd(morsel), rights, iova);
	if (approach < 0)
		return morsel_fail(errno, "cannot map the morsel at IOVA %#" PRIx64 "%s", iova,
				   map_hint(errno, rights));
	add_mapping(domain, iova, morsel_size(morsel), approach);
	return 0;
}

int morsel_map(struct morsel_domain *domain, const struct morsel *morsel,
	       int rights, uint64_t *iova)
{
	if (choose_iova(domain, morsel_size(morsel), morsel_size(morsel), iova))
		return -1;
	return morsel_map_at(domain, morsel, rights, *iova);
}

static int check_pages(uint64_t start, size_t size)
{
	if (!size || (start | size) % PAGE_SIZE)
		return morsel_fail(EINVAL, "the buffer is not a whole number of pages");
	return 0;
}

/* Aligned so that huge pages stay huge in the IOMMU's tables. */
static int choose_iova_for_pages(const struct morsel_domain *domain, uint64_t start, size_t size,
				 uint64_t *iova)
{
	if (check_pages(start, size))
		return -1;
	return choose_iova(domain, size, size < HUGE_PAGE_SIZE ? PAGE_SIZE : HUGE_PAGE_SIZE, iova);
}

static int fail_to_pin(size_t size)
{
	return morsel_fail(errno, "cannot pin and map %zu bytes%s", size,
			   errno == ENOMEM ? " within RAM and RLIMIT_MEMLOCK" : "");
}

int morsel_map_buffer_at(struct morsel_domain *domain, void *buffer, size_t size,
			 int rights, uint64_t iova)
{
	if (check_pages((uintptr_t)buffer, size) || prepare_mapping(domain, rights))
		return -1;
	if (domain->backend->map_buffer(domain, buffer, size, rights, iova))
		return fail_to_pin(size);
	add_mapping(domain, iova, size, 0);
	return 0;
}

int morsel_map_buffer(struct morsel_domain *domain, void *buffer, size_t size,
		      int rights, uint64_t *iova)
{
	if (choose_iova_for_pages(domain, (uintptr_t)buffer, size, iova))
		return -1;
	return morsel_map_buffer_at(domain, buffer, size, rights, *iova);
}

int morsel_map_file_at(struct morsel_domain *domain, int fd, uint64_t offset, size_t size,
		       int rights, uint64_t iova)
{
	if (!domain->backend->map_file)
		return morsel_fail(EOPNOTSUPP, "only a domain of iommufd can map a file");
	if (check_pages(offset, size) || prepare_mapping(domain, rights))
		return -1;
	if (domain->backend->map_file(domain, fd, offset, size, rights, iova))
		return fail_to_pin(size);
	add_mapping(domain, iova, size, 0);
	return 0;
}

int morsel_map_file(struct morsel_domain *domain, int fd, uint64_t offset, size_t size,
		    int rights, uint64_t *iova)
{
	if (choose_iova_for_pages(domain, offset, size, iova))
		return -1;
	return morsel_map_file_at(domain, fd, offset, size, rights, *iova);
}

static const struct iova_range *find_mapping(const struct morsel_domain *domain, uint64_t iova)
{
	size_t index = morsel_ranges_index(&domain->mapped, iova);

	if (index < domain->mapped.count && domain->mapped.items[index].first == iova)
		return &domain->mapped.items[index];
	morsel_fail(ENOENT, "no mapping starts at IOVA %#" PRIx64, iova);
	return NULL;
}

int morsel_approach_at(const struct morsel_domain *domain, uint64_t iova)
{
	const struct iova_range *mapping = find_mapping(domain, iova);

	return mapping ? mapping->approach : -1;
}

int morsel_unmap(struct morsel_domain *domain, uint64_t iova)
{
	const struct iova_range *mapping = find_mapping(domain, iova);

	if (!mapping)
		return -1;
	if (domain->backend->unmap(domain, iova, mapping->last - iova + 1))
		return morsel_fail(errno, "cannot unmap IOVA %#" PRIx64, iova);
	morsel_ranges_remove(&domain->mapped, mapping - domain->mapped.items);
	return 0;
}
