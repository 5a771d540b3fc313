// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Nested domains. We play a virtual machine's guest, whose RAM is what the parent
 * domain maps, and which keeps its own tables there.
 */
#include "exercise.h"

/* The guest's RAM: a GCR3 table, four levels of page tables, and pages of data */
enum { GCR3, TOP_TABLE, LAST_TABLE = TOP_TABLE + 3, DATA, PAGES = DATA + 2 };

#define GUEST_ENTRY	0x67	/* present, writable, user, accessed and dirty */
#define DTE0_V		(1UL << 0)
#define DTE0_GIOV	(1UL << 54)
#define DTE0_GV		(1UL << 55)
#define GUEST_DOMAIN_ID	7
/* AMD's driver has no type of vIOMMU yet, and takes any but the default. */
#define VIOMMU_TYPE	3

struct guest {
	uint64_t base;	/* the guest-physical address of @ram */
	char *ram;
};

static uint32_t parent, viommu;

static uint64_t *table_of(const struct guest *guest, int page)
{
	return (uint64_t *)(guest->ram + page * PAGE);
}

static void open_parent(void)
{
	struct fd_viommu_alloc request = { sizeof(request), 0, VIOMMU_TYPE };

	open_domain();
	parent = new_hwpt(morsel_domain_ioas(domain), FD_HWPT_PARENT, "nesting");
	attach(&probe, parent);
	request.device = morsel_device_id(probe.device);
	request.parent_hwpt = parent;
	if (ioctl(morsel_domain_fd(domain), FD_VIOMMU_ALLOC, &request))
		skip("the driver does not offer a vIOMMU");
	viommu = request.out_viommu;
}

/* Its tables map virtual pages 0 and 1 to its data. Each page is a mapping of the parent. */
static struct guest new_guest(uint64_t base)
{
	struct guest guest = { base, new_memory(PAGES * PAGE, false) };

	*table_of(&guest, GCR3) = (base + TOP_TABLE * PAGE) | 1;
	for (int page = TOP_TABLE; page <= LAST_TABLE; page++)
		*table_of(&guest, page) = (base + (page + 1) * PAGE) | GUEST_ENTRY;
	table_of(&guest, LAST_TABLE)[1] = (base + (DATA + 1) * PAGE) | GUEST_ENTRY;
	for (int page = 0; page < PAGES; page++)
		map(base + page * PAGE, guest.ram + page * PAGE, PAGE, READ_WRITE);
	return guest;
}

static uint32_t enter(const struct guest *guest)
{
	uint64_t gcr3 = guest->base + GCR3 * PAGE;
	uint64_t dte[4] = {
		DTE0_V | DTE0_GIOV | DTE0_GV | (gcr3 >> 12 & 7) << 58,
		GUEST_DOMAIN_ID | (gcr3 >> 15 & 0xffff) << 16 | gcr3 >> 31 << 43,
	};
	struct fd_hwpt_alloc request = {
		sizeof(request), 0, morsel_device_id(probe.device), viommu,
		.data_type = FD_DATA_AMD_DTE, sizeof(dte), (uintptr_t)dte
	};

	if (ioctl(morsel_domain_fd(domain), FD_HWPT_ALLOC, &request)) {
		if (errno == EOPNOTSUPP)
			skip("the driver does not offer nested domains");
		err(EXIT_FAILURE, "cannot allocate a nested domain");
	}
	attach(&probe, request.out_hwpt);
	expect_mapped(&probe, 0, guest->ram + DATA * PAGE, 2 * PAGE);
	return request.out_hwpt;
}

STEP(nested_parent_unmaps)
{
	struct guest guest;

	open_parent();
	guest = new_guest(IOVA);
	/* So that no device is in the parent itself */
	detach(&probe);
	enter(&guest);
	expect_no_write(&probe, 2 * PAGE);
	unmap(IOVA + DATA * PAGE, PAGE);
	expect_no_write(&probe, 0);
	expect_mapped(&probe, PAGE, guest.ram + (DATA + 1) * PAGE, PAGE);
}

STEP(nested_parent_grows)
{
	const uint64_t high = 1UL << 46;
	char *page = new_memory(PAGE, false);
	struct guest guest;

	open_parent();
	guest = new_guest(HUGE_PAGE);
	enter(&guest);
	map(high, page, PAGE, READ_WRITE);
	expect_mapped(&probe, 0, guest.ram + DATA * PAGE, 2 * PAGE);
	table_of(&guest, LAST_TABLE)[2] = high | GUEST_ENTRY;
	expect_mapped(&probe, 2 * PAGE, page, PAGE);
}

/* The second domain gets the host domain ID that the first had. */
STEP(nested_domain_is_reused)
{
	open_parent();
	for (int round = 0; round < 2; round++) {
		struct guest guest = new_guest(IOVA + round * HUGE_PAGE);
		uint32_t nested = enter(&guest);

		detach(&probe);
		destroy(nested);
	}
}

/* By one with the same guest domain ID and tables, and then by the parent */
STEP(nested_domain_is_replaced)
{
	struct guest guest;
	uint32_t first;

	open_parent();
	guest = new_guest(IOVA);
	first = enter(&guest);
	enter(&guest);
	destroy(first);
	attach(&probe, parent);
	expect_mapped(&probe, IOVA + DATA * PAGE, guest.ram + DATA * PAGE, 2 * PAGE);
	expect_no_write(&probe, 0);
}
