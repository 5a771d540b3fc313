// SPDX-License-Identifier: GPL-2.0-or-later
/* iommufd's own calls, on AMD. */
#include "../../libmorsel/iommufd-abi.h"
#include "memory.h"
#include "selftest.h"

#define FIXED_READ	(FD_MAP_FIXED | FD_MAP_READ)

struct space {
	int fd;
	uint32_t ioas;
	struct probe probe;
};

static struct space make_space(void)
{
	struct bench bench = make_bench_with(0, MORSEL_DOMAIN_IOMMUFD);

	return (struct space) { bench.fd, morsel_domain_ioas(bench.domain), bench.probe };
}

/* Returns the IOVA. */
static long map_morsel(const struct space *space, int fd, uint32_t flags, uint64_t iova)
{
	struct iommu_ioas_map_morsel map = { sizeof(map), flags, space->ioas, fd, iova };

	return ioctl(space->fd, IOMMU_IOAS_MAP_MORSEL, &map) ? -1 : (long)map.iova;
}

static int unmap(const struct space *space, uint64_t iova, uint64_t length)
{
	struct fd_ioas_unmap args = { sizeof(args), space->ioas, iova, length };

	return ioctl(space->fd, FD_IOAS_UNMAP, &args);
}

/* Returns its ID. The device's own ID is the first that its iommufd gave out. */
static long add_domain(const struct space *space, uint32_t flags)
{
	struct fd_hwpt_alloc args = { sizeof(args), flags, 1, space->ioas };

	return ioctl(space->fd, FD_HWPT_ALLOC, &args) ? -1 : (long)args.out_hwpt;
}

static int destroy(const struct space *space, uint32_t id)
{
	struct fd_destroy args = { sizeof(args), id };

	return ioctl(space->fd, FD_DESTROY, &args);
}

static int move_device(const struct space *space, uint32_t id)
{
	struct fd_device_attach args = { sizeof(args), 0, id };

	return ioctl(morsel_device_fd(space->probe.device), FD_DEVICE_ATTACH, &args);
}

TEST_EACH_ORDER(kernel_chooses_an_aligned_iova)
{
	struct filled filled = make_filled(order);
	struct space space = make_space();

	for (int i = 0; i < 4; i++) {
		long iova = map_morsel(&space, filled.fd, FD_MAP_READ, 1);

		CHECK(iova > 0 && iova % filled.size == 0);
		CHECK(device_sees(&space.probe, iova + filled.last_offset, "last"));
	}
	CHECK(!unmap(&space, 0, UINT64_MAX));
	CHECK(!order || !morsel_evict(filled.morsel, 0, PAGE, 0));
}

TEST(bad_arguments_of_ioas_map_morsel)
{
	struct filled filled = make_filled(2), huge = make_filled(3);
	struct space space = make_space(), nowhere = { space.fd, 999 };
	int limited = morsel_fd(morsel_read_only(filled.morsel));
	struct iommu_ioas_map_morsel small = { 8 }, reserved = {
		sizeof(reserved), FD_MAP_READ, space.ioas, filled.fd, .__reserved = 1
	};
	__u32 too_large[PAGE] = { sizeof(too_large) };

	CHECK_ERRNO(ioctl(space.fd, IOMMU_IOAS_MAP_MORSEL, NULL), EFAULT);
	CHECK_ERRNO(ioctl(space.fd, IOMMU_IOAS_MAP_MORSEL, &small), EINVAL);
	CHECK_ERRNO(ioctl(space.fd, IOMMU_IOAS_MAP_MORSEL, &reserved), EOPNOTSUPP);
	CHECK_ERRNO(ioctl(space.fd, IOMMU_IOAS_MAP_MORSEL, &too_large), E2BIG);
	/* Neither the number before iommufd's first, nor ours under iommufd's type, is ours. */
	CHECK_ERRNO(ioctl(space.fd, _IO(';', 0x7f), &reserved), ENOTTY);
	CHECK_ERRNO(ioctl(space.fd, _IO(';', _IOC_NR(IOMMU_IOAS_MAP_MORSEL)), &reserved), ENOTTY);
	CHECK_ERRNO(map_morsel(&space, filled.fd, FIXED_READ | 8, GIB), EOPNOTSUPP);
	CHECK_ERRNO(map_morsel(&space, filled.fd, FD_MAP_FIXED, GIB), EINVAL);
	CHECK_ERRNO(map_morsel(&nowhere, filled.fd, FIXED_READ, GIB), ENOENT);
	CHECK_ERRNO(map_morsel(&space, -1, FIXED_READ, GIB), EBADF);
	CHECK_ERRNO(map_morsel(&space, space.fd, FIXED_READ, GIB), EINVAL);
	CHECK_ERRNO(map_morsel(&space, limited, FIXED_READ | FD_MAP_WRITE, GIB), EACCES);
	CHECK_ERRNO(map_morsel(&space, filled.fd, FIXED_READ, GIB + 2 * MIB), EINVAL);

	/* The interrupt range, and the HyperTransport range */
	CHECK_ERRNO(map_morsel(&space, filled.fd, FIXED_READ, 3 * GIB), EINVAL);
	CHECK_ERRNO(map_morsel(&space, huge.fd, FIXED_READ, 512 * GIB), EINVAL);

	CHECK(map_morsel(&space, filled.fd, FIXED_READ, GIB) == GIB);
	CHECK_ERRNO(map_morsel(&space, filled.fd, FIXED_READ, GIB), EEXIST);
}

TEST(library_maps_a_file_beside_a_morsel)
{
	struct bench bench = make_bench_with(0, MORSEL_DOMAIN_IOMMUFD);
	struct filled filled = make_filled(1);
	uint64_t mount = must_map(&bench, filled.morsel, MORSEL_READ), iova;
	int fd = memfd_create("file", 0);

	CHECK(!ftruncate(fd, 2 * PAGE) && pwrite(fd, "second", 7, PAGE) == 7);
	CHECK(!morsel_map_file(bench.domain, fd, PAGE, PAGE, MORSEL_READ, &iova));
	CHECK(device_sees(&bench.probe, iova, "second") && device_sees(&bench.probe, mount, "first"));
	CHECK(!device_writes(&bench.probe, iova, "no"));
	CHECK(!morsel_unmap(bench.domain, iova) && !device_sees(&bench.probe, iova, "second"));

	CHECK_ERRNO(morsel_map_file_at(bench.domain, fd, 0, PAGE, MORSEL_READ, mount), EEXIST);
	CHECK_ERRNO(morsel_map_file(bench.domain, fd, 1, PAGE, MORSEL_READ, &iova), EINVAL);
	CHECK_ERRNO(morsel_map_file(bench.domain, filled.fd, 0, PAGE, MORSEL_READ, &iova), EINVAL);

	morsel_domain_close(bench.domain);
	CHECK_ERRNO(morsel_map_file(make_bench().domain, fd, 0, PAGE, MORSEL_READ, &iova), EOPNOTSUPP);
}

TEST(mount_at_the_very_top_is_removed_like_any_other)
{
	struct filled filled = make_filled(2);
	struct space space = make_space();

	CHECK(map_morsel(&space, filled.fd, FIXED_READ, -GIB) == (long)-GIB);
	CHECK(device_sees(&space.probe, -GIB + filled.last_offset, "last"));
	CHECK(!unmap(&space, -GIB, GIB) && !device_sees(&space.probe, -GIB, "first"));
}

TEST(mount_is_not_split_or_copied)
{
	struct filled filled = make_filled(1);
	struct space space = make_space();
	struct fd_ioas_copy copy = {
		sizeof(copy), FD_MAP_READ | FD_MAP_WRITE, space.ioas, space.ioas, filled.size, 0, GIB
	};

	CHECK(map_morsel(&space, filled.fd, FIXED_READ, GIB) == GIB);
	CHECK_ERRNO(unmap(&space, GIB, PAGE), ENOENT);
	CHECK_ERRNO(ioctl(space.fd, FD_IOAS_COPY, &copy), EOPNOTSUPP);
	CHECK(device_sees(&space.probe, GIB, "first"));
	CHECK(read_field("/proc/self/status", "VmPin:") == 0);
}

TEST_EACH_ORDER(domains_of_both_formats_come_and_go)
{
	struct filled filled = make_filled(order);
	struct space space = make_space();
	long iova = map_morsel(&space, filled.fd, FD_MAP_READ, 0);
	long guest = add_domain(&space, IOMMU_HWPT_ALLOC_GUEST_TABLES), host = add_domain(&space, 0);

	CHECK(guest > 0 && host > 0);
	CHECK(!move_device(&space, guest) && device_sees(&space.probe, iova, "first"));
	CHECK(!move_device(&space, host) && !destroy(&space, guest));
	CHECK(device_sees(&space.probe, iova, "first"));
	if (order) {
		CHECK(!morsel_evict(filled.morsel, 0, PAGE, MORSEL_FORCE));
		CHECK(!device_sees(&space.probe, iova, "first"));
	}
}

TEST(mount_that_one_domain_refuses_is_in_none)
{
	struct filled filled = make_filled(1);
	struct space space = make_space();
	long guest = add_domain(&space, IOMMU_HWPT_ALLOC_GUEST_TABLES);

	CHECK_ERRNO(map_morsel(&space, filled.fd, FD_MAP_FIXED | FD_MAP_WRITE, GIB), EOPNOTSUPP);
	CHECK(!device_writes(&space.probe, GIB, "no") && !destroy(&space, guest));

	CHECK(map_morsel(&space, filled.fd, FIXED_READ, GIB) == GIB);
	CHECK(map_morsel(&space, filled.fd, FD_MAP_FIXED | FD_MAP_WRITE, 2 * GIB) == 2 * GIB);
	CHECK_ERRNO(add_domain(&space, IOMMU_HWPT_ALLOC_GUEST_TABLES), EOPNOTSUPP);
	CHECK(!unmap(&space, 0, UINT64_MAX) && !morsel_evict(filled.morsel, 0, PAGE, 0));
}

TEST(dirty_tracking_and_morsels_exclude_each_other)
{
	struct filled filled = make_filled(1);
	struct space space = make_space();
	long tracking = add_domain(&space, FD_HWPT_DIRTY);

	CHECK(tracking > 0);
	CHECK_ERRNO(map_morsel(&space, filled.fd, FIXED_READ, GIB), EOPNOTSUPP);
	CHECK(!destroy(&space, tracking) && map_morsel(&space, filled.fd, FIXED_READ, GIB) == GIB);
	CHECK_ERRNO(add_domain(&space, FD_HWPT_DIRTY), EOPNOTSUPP);
	CHECK_ERRNO(add_domain(&space, FD_HWPT_DIRTY | IOMMU_HWPT_ALLOC_GUEST_TABLES), EOPNOTSUPP);
}

#define TRACKED_PAGES 16

static int track(const struct space *space, uint32_t domain, bool enable)
{
	struct fd_hwpt_track args = { sizeof(args), enable, domain };

	return ioctl(space->fd, FD_HWPT_TRACK, &args);
}

/* A bit for each page from GIB on */
static uint64_t take_dirty(const struct space *space, uint32_t domain)
{
	uint64_t bitmap = 0;
	struct fd_hwpt_take_dirty args = {
		sizeof(args), domain, .iova = GIB, .length = TRACKED_PAGES * PAGE,
		.page_size = PAGE, .bitmap = (uintptr_t)&bitmap,
	};

	CHECK(!ioctl(space->fd, FD_HWPT_TAKE_DIRTY, &args));
	return bitmap;
}

static void write_pages(const struct space *space, uint64_t bitmap)
{
	for (unsigned int page = 0; page < TRACKED_PAGES; page++) {
		if (bitmap >> page & 1)
			CHECK(device_writes(&space->probe, GIB + page * PAGE, "dirty"));
	}
}

/* Each write follows one that left the page cached as dirty, so each needs a flush before it. */
TEST(dirty_tracking_sees_every_write)
{
	struct space space = make_space();
	long domain = add_domain(&space, FD_HWPT_DIRTY);
	char *memory = anonymous_memory(TRACKED_PAGES * PAGE, false);
	const uint64_t written = 0x8421;

	CHECK(domain > 0 && !move_device(&space, domain));
	/* One by one, or neighbours might become a larger page with one dirty bit. */
	for (unsigned int page = 0; page < TRACKED_PAGES; page++) {
		struct fd_ioas_map map = {
			sizeof(map), FIXED_READ | FD_MAP_WRITE, space.ioas, .length = PAGE,
			.address = (uintptr_t)memory + page * PAGE, .iova = GIB + page * PAGE,
		};

		CHECK(!ioctl(space.fd, FD_IOAS_MAP, &map));
	}

	write_pages(&space, written);
	for (unsigned int round = 0; round < 2; round++) {
		CHECK(!track(&space, domain, true) && !take_dirty(&space, domain));
		write_pages(&space, written);
		CHECK(take_dirty(&space, domain) == written);
		write_pages(&space, written);
		CHECK(take_dirty(&space, domain) == written);
		write_pages(&space, written);
		CHECK(!track(&space, domain, false));
	}
}
