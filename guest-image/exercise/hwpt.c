// SPDX-License-Identifier: GPL-2.0-or-later
/* What only iommufd offers: replacing and blocking, kinds of tables, and dirty tracking. */
#include "exercise.h"

#define PAGES	64
#define SIZE	(PAGES * PAGE)

static bool is_unsupported(int error)
{
	return error == EOPNOTSUPP || error == ENOTTY || error == E2BIG;
}

uint32_t new_hwpt(uint32_t ioas, uint32_t flags, const char *feature)
{
	struct fd_hwpt_alloc request = {
		sizeof(request), flags, morsel_device_id(probe.device), ioas
	};

	if (!ioctl(morsel_domain_fd(domain), FD_HWPT_ALLOC, &request))
		return request.out_hwpt;
	if (is_unsupported(errno))
		skip("the driver does not offer %s", feature);
	err(EXIT_FAILURE, "cannot allocate a domain with %s", feature);
}

void attach(const struct probe *device, uint32_t hwpt)
{
	struct fd_device_attach request = { sizeof(request), 0, hwpt };

	TRY(ioctl(morsel_device_fd(device->device), FD_DEVICE_ATTACH, &request));
}

void detach(const struct probe *device)
{
	struct fd_device_detach request = { sizeof(request) };

	TRY(ioctl(morsel_device_fd(device->device), FD_DEVICE_DETACH, &request));
}

void destroy(uint32_t object)
{
	struct fd_destroy request = { sizeof(request), object };

	TRY(ioctl(morsel_domain_fd(domain), FD_DESTROY, &request));
}

/* An IOAS that maps only @memory, at IOVA */
static uint32_t new_ioas(char *memory)
{
	struct fd_ioas_alloc ioas = { sizeof(ioas) };
	struct fd_ioas_map mapping = {
		sizeof(mapping), FD_MAP_FIXED | FD_MAP_READ | FD_MAP_WRITE,
		.address = (uintptr_t)memory, SIZE, IOVA
	};

	TRY(ioctl(morsel_domain_fd(domain), FD_IOAS_ALLOC, &ioas));
	mapping.ioas = ioas.out_ioas;
	TRY(ioctl(morsel_domain_fd(domain), FD_IOAS_MAP, &mapping));
	return ioas.out_ioas;
}

/* Moves the device back and forth between its domain and one with @flags. */
static void replace_with(uint32_t flags, const char *feature)
{
	char *memory = new_memory(2 * SIZE, true);
	uint32_t other;

	open_domain();
	map(IOVA, memory, SIZE, READ_WRITE);
	other = new_hwpt(new_ioas(memory + SIZE), flags, feature);
	for (int round = 0; round < 4; round++) {
		/* Linux enables ATS wherever it can, so the later rounds use that. */
		if (round == 2) {
			probe_set(&probe, DMA_PROBE_FLAGS, DMA_PROBE_FLAG_ATS);
			if (probe_run(&probe, DMA_PROBE_READ, IOVA, 0, 1) == DMA_PROBE_DISABLED)
				break;
		}
		expect_mapped(&probe, IOVA, memory, SIZE);
		attach(&probe, other);
		expect_mapped(&probe, IOVA, memory + SIZE, SIZE);
		attach(&probe, morsel_domain_ioas(domain));
	}
	destroy(other);
}

STEP(replace)
{
	replace_with(0, "domains that user space allocates");
}

STEP(replace_with_guest_tables)
{
	replace_with(FD_HWPT_PASID, "guest tables");
}

STEP(block)
{
	char *memory = new_memory(SIZE, false);

	open_domain();
	map(IOVA, memory, SIZE, READ_WRITE);
	expect_mapped(&probe, IOVA, memory, SIZE);
	detach(&probe);
	expect_unmapped(&probe, IOVA, 2 * PAGE);
	expect_no_read(&probe, 0);
	/* Nor may the device get past by saying that ATS has translated the address. */
	probe_set(&probe, DMA_PROBE_FLAGS, DMA_PROBE_FLAG_TRANSLATED);
	if (probe_run(&probe, DMA_PROBE_READ, 0, 0, 1) == DMA_PROBE_OK)
		fail("a blocked device can read by a translated address");
	probe_set(&probe, DMA_PROBE_FLAGS, 0);
	attach(&probe, morsel_domain_ioas(domain));
	expect_mapped(&probe, IOVA, memory, SIZE);
}

/* An IOAS fills, and empties, each of its domains. */
STEP(two_domains_of_one_ioas)
{
	char *memory = new_memory(2 * SIZE, false);
	struct probe second;

	open_domain();
	open_probe(&second, 1);
	map(IOVA, memory, SIZE, READ_WRITE);
	attach(&second, new_hwpt(morsel_domain_ioas(domain), 0, "domains that user space allocates"));
	expect_both_follow(&second, memory, SIZE);
	detach(&probe);
	expect_mapped(&second, IOVA + SIZE, memory + SIZE, SIZE);
}

STEP(hardware_information)
{
	uint64_t features[2] = { };
	struct fd_hw_info request = {
		sizeof(request), .data_size = sizeof(features), (uintptr_t)features
	};

	open_domain();
	request.device = morsel_device_id(probe.device);
	if (ioctl(morsel_domain_fd(domain), FD_HW_INFO, &request))
		err(errno == ENOTTY ? EXIT_CANNOT : EXIT_FAILURE, "IOMMU_GET_HW_INFO");
	if (!request.out_data_type)
		skip("the driver has no hardware information");
	if (!features[0] || request.data_size < sizeof(features))
		fail("IOMMU_GET_HW_INFO does not give the feature registers");
}

static void track_dirty(uint32_t hwpt, bool enable)
{
	struct fd_hwpt_track request = { sizeof(request), enable, hwpt };

	TRY(ioctl(morsel_domain_fd(domain), FD_HWPT_TRACK, &request));
}

/* A page may be reported along with a larger one that it is a part of. */
static void expect_dirty(uint32_t hwpt, uint64_t written)
{
	uint64_t dirty = 0;
	struct fd_hwpt_take_dirty request = {
		sizeof(request), hwpt, .iova = IOVA, SIZE, PAGE, (uintptr_t)&dirty
	};

	TRY(ioctl(morsel_domain_fd(domain), FD_HWPT_TAKE_DIRTY, &request));
	if (written & ~dirty || (dirty && !written))
		fail("the device wrote pages %#" PRIx64 ", but %#" PRIx64 " are dirty", written, dirty);
}

STEP(dirty_tracking)
{
	char *memory = new_memory(SIZE, false);
	uint32_t hwpt;

	open_domain();
	hwpt = new_hwpt(morsel_domain_ioas(domain), FD_HWPT_DIRTY, "dirty tracking");
	attach(&probe, hwpt);
	map(IOVA, memory, SIZE, READ_WRITE);
	for (int round = 0; round < 4; round++) {
		/* So that each page is cached when tracking begins, and when its bit is cleared */
		if (round % 2 == 0) {
			track_dirty(hwpt, false);
			expect_mapped(&probe, IOVA, memory, SIZE);
			track_dirty(hwpt, true);
		}
		expect_write(&probe, IOVA + PAGE, memory + PAGE);
		expect_write(&probe, IOVA + SIZE - PAGE, memory + SIZE - PAGE);
		expect_dirty(hwpt, 1UL << 1 | 1UL << (PAGES - 1));
		expect_read(&probe, IOVA, memory);
		expect_dirty(hwpt, 0);
	}
	/* A device that joins must be tracked too. */
	detach(&probe);
	attach(&probe, hwpt);
	expect_write(&probe, IOVA, memory);
	expect_dirty(hwpt, 1);
}
