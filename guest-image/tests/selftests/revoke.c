// SPDX-License-Identifier: GPL-2.0-or-later
/* What the IOMMU driver must invalidate. Each of these also shows up a planted bug. */
#include "memory.h"
#include "selftest.h"

#define PAGES 16

static char *map_pages(struct bench *bench, uint64_t *iova)
{
	char *memory = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(!morsel_map_buffer(bench->domain, memory, PAGES * PAGE, MORSEL_READ_WRITE, iova));
	return memory;
}

static unsigned int writable_pages(struct bench *bench, uint64_t iova)
{
	unsigned int count = 0;

	for (unsigned int page = 0; page < PAGES; page++)
		count += device_writes(&bench->probe, iova + page * PAGE, "written");
	return count;
}

static void check_unmap_stops_dma(uint64_t probe_flags)
{
	struct bench bench = make_bench();
	uint64_t iova;

	map_pages(&bench, &iova);
	probe_set(&bench.probe, DMA_PROBE_FLAGS, probe_flags);
	CHECK(writable_pages(&bench, iova) == PAGES);
	mark("unmap");
	CHECK(!morsel_unmap(bench.domain, iova));
	mark("unmapped");
	CHECK(writable_pages(&bench, iova) == 0);
}

TEST(unmap_stops_dma)
{
	check_unmap_stops_dma(0);
}

TEST(unmap_stops_a_device_with_its_own_cache)
{
	check_unmap_stops_dma(DMA_PROBE_FLAG_ATS);
}

TEST(eviction_stops_dma_to_all_of_its_range)
{
	struct morsel *morsel = must_create(1, 0);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, morsel, MORSEL_READ_WRITE);

	CHECK(!morsel_populate(morsel, 0, PAGES * PAGE) && writable_pages(&bench, iova) == PAGES);
	CHECK(!morsel_evict(morsel, 0, PAGES * PAGE, MORSEL_FORCE));
	CHECK(writable_pages(&bench, iova) == 0);
}

/* VFIO flushes and unpins along the way once it has unmapped 512 pieces. */
TEST(unmap_of_many_pieces_stops_dma)
{
	const size_t size = 1024 * PAGE;
	struct bench bench = make_bench();
	char *memory = anonymous_memory(size, false);
	int page = memfd_create("page", 0);

	/* One page over and over, so that no neighbours are contiguous and make one piece */
	CHECK(!ftruncate(page, PAGE));
	for (char *at = memory; at < memory + size; at += PAGE)
		CHECK(mmap(at, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, page, 0) == at);
	CHECK(!morsel_map_buffer_at(bench.domain, memory, size, MORSEL_READ, GIB));
	CHECK(device_sees(&bench.probe, GIB + 100 * PAGE, ""));
	CHECK(!morsel_unmap(bench.domain, GIB));
	CHECK(!device_sees(&bench.probe, GIB + 100 * PAGE, ""));
}

/* In guest tables, Linux 6.12 by itself frees the table while the IOMMU has it cached. */
TEST(huge_page_replaces_an_empty_table)
{
	struct bench bench = make_bench();
	char *huge = strcpy(anonymous_memory(2 * MIB, true), "huge");

	CHECK(huge_bytes() >= 2 * MIB);
	CHECK(!morsel_map_buffer_at(bench.domain, page_saying(""), PAGE, MORSEL_READ, GIB));
	CHECK(!morsel_unmap(bench.domain, GIB) && !device_sees(&bench.probe, GIB, ""));
	CHECK(!morsel_map_buffer_at(bench.domain, huge, 2 * MIB, MORSEL_READ, GIB));
	CHECK(device_sees(&bench.probe, GIB, "huge"));
}

TEST(address_space_grows_under_a_busy_device)
{
	struct filled filled = make_filled(1);
	struct bench bench = make_bench();
	uint64_t low = must_map(&bench, filled.morsel, MORSEL_READ);

	CHECK(device_sees(&bench.probe, low, "first"));
	CHECK(!morsel_map_at(bench.domain, filled.morsel, MORSEL_READ, TIB));
	CHECK(device_sees(&bench.probe, TIB, "first") && device_sees(&bench.probe, low, "first"));
}

/* The I/O tables do not change with the process's, so a checker has nothing to find. */
TEST(process_replaces_pages_that_a_device_keeps)
{
	struct bench bench = make_bench();
	uint64_t iova;
	char *memory = map_pages(&bench, &iova);

	CHECK(device_writes(&bench.probe, iova, "old"));
	/* New pages wait in a per-CPU batch for the LRU, which holds a reference. This drains it. */
	CHECK(!madvise(memory, PAGES * PAGE, MADV_COLD));
	CHECK(!madvise(memory, PAGES * PAGE, MADV_DONTNEED));
	strcpy(memory, "new");
	CHECK(device_sees(&bench.probe, iova, "old"));
	/* Only the device still has those pages, so this frees them. */
	CHECK(!morsel_unmap(bench.domain, iova));
}
