// SPDX-License-Identifier: GPL-2.0-or-later
/* Mounts in IOMMU domains, through VFIO. The guest needs two dma-probes. */
#include "selftest.h"

#define TOTAL_PAGES	"/sys/class/misc/morsel/pages"
#define READ_FLAG	VFIO_DMA_MAP_FLAG_READ
#define MDEV_ID		"5d0c8b1e-0000-4000-8000-000000000001"
#define MDEV		"/sys/bus/mdev/devices/" MDEV_ID

static int map_morsel(int container, int fd, uint32_t flags, uint64_t iova)
{
	struct vfio_iommu_type1_map_morsel map = { sizeof(map), flags, fd, 0, iova };

	return ioctl(container, VFIO_IOMMU_MAP_MORSEL, &map);
}

static int map_pages(int container, void *memory, uint64_t iova, uint64_t size)
{
	struct vfio_iommu_type1_dma_map map = {
		sizeof(map), READ_FLAG, (uintptr_t)memory, iova, size
	};

	return ioctl(container, VFIO_IOMMU_MAP_DMA, &map);
}

static int unmap(int container, uint32_t flags, uint64_t iova, uint64_t size)
{
	struct vfio_iommu_type1_dma_unmap args = { sizeof(args), flags, iova, size };

	return ioctl(container, VFIO_IOMMU_UNMAP_DMA, &args);
}

static char *page_saying(const char *text)
{
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return strcpy(page, text);
}

TEST_EACH_ORDER(page_faulted_in_after_the_mount_is_reached_with_no_call)
{
	struct morsel *morsel = morsel_create(order);
	uint64_t offset = morsel_size(morsel) - 64;
	char *memory = must_mount(morsel, MORSEL_READ_WRITE);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, morsel, MORSEL_READ_WRITE);

	/* Order 0 has its page from the start. */
	CHECK(device_sees(&bench.probe, iova + offset, "") == !order);
	strcpy(memory + offset, "late");
	CHECK(device_sees(&bench.probe, iova + offset, "late"));
	CHECK(device_writes(&bench.probe, iova + offset, "reply"));
	CHECK(!strcmp(memory + offset, "reply"));
}

TEST_EACH_ORDER(each_mapping_has_its_own_rights_and_life)
{
	struct filled filled = make_filled(order);
	struct bench bench = make_bench();
	uint64_t both = must_map(&bench, filled.morsel, MORSEL_READ_WRITE);
	uint64_t read_only = must_map(&bench, filled.morsel, MORSEL_READ);
	uint64_t write_only = must_map(&bench, filled.morsel, MORSEL_WRITE);
	struct probe *probe = &bench.probe;

	CHECK(device_sees(probe, both, "first") && device_sees(probe, read_only, "first"));
	CHECK(!device_sees(probe, write_only, "first"));
	CHECK(!device_writes(probe, read_only, "no") && is_intact(&filled, filled.memory));
	CHECK(device_writes(probe, write_only, "yes") && !strcmp(filled.memory, "yes"));

	CHECK(!morsel_unmap(bench.domain, both));
	CHECK(!device_sees(probe, both, "yes") && device_sees(probe, read_only, "yes"));
	CHECK(!device_sees(probe, both + filled.last_offset, "last"));
	CHECK(must_map(&bench, filled.morsel, MORSEL_READ) == both);
	CHECK(!device_writes(probe, both, "no"));
}

TEST_EACH_ORDER(mapping_holds_a_morsel_that_no_process_has)
{
	struct morsel *morsel = morsel_create(order);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, morsel, MORSEL_READ_WRITE);

	CHECK(!morsel_populate(morsel, 0, PAGE));
	morsel_close(morsel);
	CHECK(device_writes(&bench.probe, iova, "mine") && device_sees(&bench.probe, iova, "mine"));
	CHECK(read_number(TOTAL_PAGES) == 1);
	CHECK(!morsel_unmap(bench.domain, iova) && read_number(TOTAL_PAGES) == 0);
}

TEST(two_domains_share_one_morsel)
{
	struct morsel *morsel = morsel_create(1);
	struct bench producer = make_bench(), consumer = { morsel_domain_open() };
	uint64_t in = must_map(&producer, morsel, MORSEL_WRITE), out;

	CHECK(!probe_open(&consumer.probe, consumer.domain, 1));
	out = must_map(&consumer, morsel, MORSEL_READ);
	CHECK(!morsel_populate(morsel, 0, 2 * MIB));
	CHECK(device_writes(&producer.probe, in + MIB, "handed on"));
	morsel_domain_close(producer.domain);
	CHECK(device_sees(&consumer.probe, out + MIB, "handed on"));
}

TEST_EACH_ORDER(group_added_late_sees_the_morsel)
{
	struct filled filled = make_filled(order);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, filled.morsel, MORSEL_READ);
	struct probe late;

	CHECK(!probe_open(&late, bench.domain, 1));
	morsel_device_close(bench.probe.device);
	CHECK(device_sees(&late, iova + filled.last_offset, "last"));
	CHECK(!device_writes(&late, iova, "no"));
}

static int open_group(const char *device)
{
	char link[128], target[128] = "";

	snprintf(link, sizeof(link), "%s/iommu_group", device);
	CHECK(readlink(link, target, sizeof(target) - 1) > 0);
	snprintf(link, sizeof(link), "/dev/vfio/%.16s", basename(target));
	return open(link, O_RDWR);
}

/*
 * On AMD a late group joins the domain that is there. Only a container that
 * has none, because it began with a mediated device, replays its mappings.
 */
TEST_EACH_ORDER(mappings_are_replayed_into_a_new_domain)
{
	struct filled filled = make_filled(order);
	struct morsel_domain *domain = morsel_domain_open();
	int container = morsel_domain_fd(domain), mediated;
	struct probe probe;

	if (access(MDEV, F_OK))
		write_text("/sys/class/mtty/mtty/mdev_supported_types/mtty-1/create", MDEV_ID);
	mediated = open_group(MDEV);
	CHECK(!ioctl(mediated, VFIO_GROUP_SET_CONTAINER, &container));
	CHECK(!ioctl(container, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU));
	CHECK(!map_morsel(container, filled.fd, READ_FLAG, TIB));
	CHECK(!map_pages(container, page_saying("plain"), 2 * TIB, PAGE));

	for (int round = 0; round < 2; round++) {
		CHECK(!probe_open(&probe, domain, 0));
		CHECK(device_sees(&probe, TIB + filled.last_offset, "last"));
		CHECK(device_sees(&probe, 2 * TIB, "plain") && !device_writes(&probe, TIB, "no"));
		morsel_device_close(probe.device);
	}
}

TEST_EACH_ORDER(killed_owner_leaves_the_tree_whole)
{
	struct filled filled = make_filled(order);
	struct bench bench;
	pid_t child = must_fork();
	uint64_t iova;

	if (!child) {
		bench = make_bench();
		iova = must_map(&bench, filled.morsel, MORSEL_READ_WRITE);
		CHECK(device_sees(&bench.probe, iova, "first"));
		raise(SIGKILL);
	}
	CHECK(outcome(child) == SIGKILL && is_intact(&filled, filled.memory));

	bench = make_bench();
	CHECK(!device_sees(&bench.probe, order == 3 ? TIB : filled.size, "first"));
	iova = must_map(&bench, filled.morsel, MORSEL_READ);
	CHECK(device_sees(&bench.probe, iova + filled.last_offset, "last"));
}

TEST_EACH_ORDER(mapping_takes_turns_with_ordinary_pages)
{
	struct filled filled = make_filled(order);
	struct bench bench = make_bench();
	char *page = page_saying("plain");

	/* Unmapping this leaves empty tables in the morsel's slot. */
	CHECK(!map_pages(bench.container, page, TIB, PAGE));
	CHECK(device_sees(&bench.probe, TIB, "plain"));
	CHECK_ERRNO(map_morsel(bench.container, filled.fd, READ_FLAG, TIB), EEXIST);
	CHECK(!unmap(bench.container, 0, TIB, PAGE));
	CHECK(!device_sees(&bench.probe, TIB, "plain"));

	CHECK(!map_morsel(bench.container, filled.fd, READ_FLAG, TIB));
	CHECK(device_sees(&bench.probe, TIB, "first"));
	CHECK_ERRNO(map_pages(bench.container, page, TIB + filled.size - PAGE, PAGE), EEXIST);
	CHECK(!map_pages(bench.container, page, TIB + filled.size, PAGE));

	CHECK(!unmap(bench.container, VFIO_DMA_UNMAP_FLAG_ALL, 0, 0));
	CHECK(!map_pages(bench.container, page, TIB, PAGE));
	CHECK(device_sees(&bench.probe, TIB, "plain") && is_intact(&filled, filled.memory));
}

TEST(bad_arguments_of_map_morsel)
{
	struct vfio_iommu_type1_map_morsel small = { 8 }, reserved;
	struct filled filled = make_filled(2), huge = make_filled(3);
	struct morsel *limited = morsel_read_only(filled.morsel);
	struct bench bench = make_bench();
	int container = bench.container;

	reserved = (typeof(reserved)) { sizeof(reserved), READ_FLAG, filled.fd, 1, GIB };
	CHECK_ERRNO(ioctl(container, VFIO_IOMMU_MAP_MORSEL, NULL), EFAULT);
	CHECK_ERRNO(ioctl(container, VFIO_IOMMU_MAP_MORSEL, &small), EINVAL);
	CHECK_ERRNO(ioctl(container, VFIO_IOMMU_MAP_MORSEL, &reserved), EINVAL);
	CHECK_ERRNO(map_morsel(container, -1, READ_FLAG, GIB), EBADF);
	CHECK_ERRNO(map_morsel(container, container, READ_FLAG, GIB), EINVAL);
	CHECK_ERRNO(map_morsel(container, filled.fd, 0, GIB), EINVAL);
	CHECK_ERRNO(map_morsel(container, filled.fd, VFIO_DMA_MAP_FLAG_VADDR, GIB), EINVAL);
	CHECK_ERRNO(map_morsel(container, filled.fd, READ_FLAG, GIB + 2 * MIB), EINVAL);
	CHECK_ERRNO(map_morsel(container, filled.fd, READ_FLAG, -GIB), EINVAL);
	CHECK_ERRNO(morsel_map_at(bench.domain, limited, MORSEL_WRITE, GIB), EACCES);

	/* The interrupt range, and the HyperTransport range */
	CHECK_ERRNO(map_morsel(container, filled.fd, READ_FLAG, 3 * GIB), EINVAL);
	CHECK_ERRNO(map_morsel(container, huge.fd, READ_FLAG, 512 * GIB), EINVAL);

	CHECK(!map_morsel(container, filled.fd, READ_FLAG, -2 * GIB));
	CHECK(device_sees(&bench.probe, -2 * GIB, "first"));
}

TEST(what_needs_pages_or_addresses_is_refused)
{
	struct vfio_iommu_type1_dirty_bitmap track = {
		sizeof(track), VFIO_IOMMU_DIRTY_PAGES_FLAG_START
	};
	struct filled filled = make_filled(1);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, filled.morsel, MORSEL_READ);

	CHECK(file_contains("/proc/self/status", "VmLck:\t       0 kB"));
	CHECK_ERRNO(unmap(bench.container, 0, iova, PAGE), EINVAL);
	CHECK_ERRNO(unmap(bench.container, VFIO_DMA_UNMAP_FLAG_VADDR, iova, filled.size), EINVAL);
	CHECK_ERRNO(map_pages(bench.container, filled.memory, GIB, PAGE), EINVAL);
	CHECK_ERRNO(ioctl(bench.container, VFIO_IOMMU_DIRTY_PAGES, &track), EBUSY);
	CHECK(device_sees(&bench.probe, iova, "first") && !morsel_unmap(bench.domain, iova));

	CHECK(!ioctl(bench.container, VFIO_IOMMU_DIRTY_PAGES, &track));
	CHECK_ERRNO(morsel_map(bench.domain, filled.morsel, MORSEL_READ, &iova), EBUSY);
	CHECK(!device_sees(&bench.probe, iova, "first"));
}

TEST(library_chooses_the_lowest_iova_that_fits)
{
	struct morsel *gigabyte = morsel_create(2), *huge = morsel_create(3);
	struct bench bench = make_bench();
	uint64_t iova;

	CHECK(must_map(&bench, gigabyte, MORSEL_READ) == GIB);
	CHECK(must_map(&bench, gigabyte, MORSEL_READ) == 2 * GIB);
	CHECK(must_map(&bench, gigabyte, MORSEL_READ) == 4 * GIB);
	CHECK(must_map(&bench, huge, MORSEL_READ) == TIB);
	CHECK(!morsel_map_buffer(bench.domain, page_saying("plain"), PAGE, MORSEL_READ, &iova));
	CHECK(iova == PAGE && device_sees(&bench.probe, iova, "plain"));

	CHECK(!morsel_domain_set_address_bits(bench.domain, 32));
	CHECK_ERRNO(morsel_map(bench.domain, gigabyte, MORSEL_READ, &iova), ENOSPC);
	CHECK_ERRNO(morsel_unmap(bench.domain, GIB + PAGE), ENOENT);
	CHECK_ERRNO(morsel_map_at(bench.domain, gigabyte, 4, 8 * GIB), EINVAL);
}

TEST(library_takes_a_device_only_when_told_and_gives_it_back)
{
	const char *disk = "0000:00:03.0";
	struct morsel_domain *domain = morsel_domain_open();
	uint64_t iova;

	CHECK_ERRNO(morsel_map(domain, morsel_create(1), MORSEL_READ, &iova), ENODEV);
	CHECK_NULL(morsel_device_open(domain, "00:03.0", 0), ENODEV);
	CHECK_NULL(morsel_device_open(domain, disk, 0), EBUSY);
	CHECK(strstr(morsel_error(), "the nvme driver has 0000:00:03.0"));

	CHECK(morsel_device_open(domain, disk, MORSEL_DEVICE_TAKE));
	CHECK(access("/dev/nvme0n1", F_OK));
	morsel_domain_close(domain);
	CHECK(!access("/dev/nvme0n1", F_OK));
}
