// SPDX-License-Identifier: GPL-2.0-or-later
/* Mounts in domains, in every set-up. The guest needs two dma-probes. */
#include <glob.h>

#include "selftest.h"

static int map_page_at(struct bench *bench, void *page, uint64_t iova)
{
	return morsel_map_buffer_at(bench->domain, page, PAGE, MORSEL_READ, iova);
}

TEST_EACH_ORDER(library_says_which_approach_is_in_use)
{
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, must_create(order, 0), MORSEL_READ);

	CHECK(morsel_approach_at(bench.domain, iova) == (order ? setup.approach : 0));
}

TEST_EACH_ORDER(page_faulted_in_after_the_mount_is_reached_with_no_call)
{
	struct morsel *morsel = must_create(order, 0);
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
	int write_rights = setup.has_write_only ? MORSEL_WRITE : MORSEL_READ_WRITE;
	uint64_t write_only = must_map(&bench, filled.morsel, write_rights), refused;
	struct probe *probe = &bench.probe;

	CHECK(device_sees(probe, both, "first") && device_sees(probe, read_only, "first"));
	if (setup.has_write_only)
		CHECK(!device_sees(probe, write_only, "first"));
	else
		CHECK_ERRNO(morsel_map(bench.domain, filled.morsel, MORSEL_WRITE, &refused),
			    EOPNOTSUPP);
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
	struct morsel *morsel = must_create(order, 0);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, morsel, MORSEL_READ_WRITE);

	CHECK(!morsel_populate(morsel, 0, PAGE));
	morsel_close(morsel);
	CHECK(device_writes(&bench.probe, iova, "mine") && device_sees(&bench.probe, iova, "mine"));
	CHECK(read_number(TOTAL_PAGES) == 1);
	CHECK(!morsel_unmap(bench.domain, iova) && read_number(TOTAL_PAGES) == 0);
}

TEST_EACH_ORDER(group_added_late_sees_the_morsel)
{
	struct filled filled = make_filled(order);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, filled.morsel, MORSEL_READ);
	struct probe late;

	CHECK(!probe_open(&late, bench.domain, 1));
	CHECK(device_sees(&bench.probe, iova, "first") && device_sees(&late, iova, "first"));
	morsel_device_close(bench.probe.device);
	CHECK(device_sees(&late, iova + filled.last_offset, "last"));
	CHECK(!device_writes(&late, iova, "no"));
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
	iova = must_map(&bench, must_create(order, 0), MORSEL_READ);
	CHECK(!morsel_unmap(bench.domain, iova) && !device_sees(&bench.probe, iova, "first"));
	iova = must_map(&bench, filled.morsel, MORSEL_READ);
	CHECK(device_sees(&bench.probe, iova + filled.last_offset, "last"));
}

TEST_EACH_ORDER(mount_takes_turns_with_ordinary_pages)
{
	struct filled filled = make_filled(order);
	struct bench bench = make_bench();
	uint64_t slot = must_map(&bench, filled.morsel, MORSEL_READ), iova;
	char *page = page_saying("plain");

	/* Unmapping this leaves empty tables in the morsel's slot, and in the caches. */
	CHECK(!morsel_unmap(bench.domain, slot));
	CHECK(!map_page_at(&bench, page, slot) && device_sees(&bench.probe, slot, "plain"));
	CHECK_ERRNO(morsel_map_at(bench.domain, filled.morsel, MORSEL_READ, slot), EEXIST);
	CHECK(!morsel_unmap(bench.domain, slot) && !device_sees(&bench.probe, slot, "plain"));

	iova = must_map(&bench, filled.morsel, MORSEL_READ);
	CHECK(iova == slot && device_sees(&bench.probe, slot, "first"));
	CHECK_ERRNO(map_page_at(&bench, page, slot + filled.size - PAGE), EEXIST);
	CHECK(!morsel_unmap(bench.domain, slot));
	CHECK(!map_page_at(&bench, page, slot) && device_sees(&bench.probe, slot, "plain"));
	CHECK(is_intact(&filled, filled.memory));
}

TEST(mirror_goes_soon_after_its_last_mount)
{
	struct filled filled = make_filled(2);
	struct bench bench = make_bench();
	uint64_t own_tables = tables_of(filled.morsel);

	CHECK(!morsel_unmap(bench.domain, must_map(&bench, filled.morsel, MORSEL_READ)));
	for (int tenths = 0; tables_of(filled.morsel) != own_tables; tenths++)
		CHECK(tenths < 300 && !usleep(100000));
	CHECK(device_sees(&bench.probe, must_map(&bench, filled.morsel, MORSEL_READ), "first"));
}

TEST(only_the_first_mount_of_a_mirror_makes_tables)
{
	struct morsel *morsel = must_create(2, 0);
	struct bench first = make_bench(), second = make_bench_with(1, 0);
	const uint64_t trees = setup.approach == 3 ? 2 : 1;

	CHECK(!morsel_populate(morsel, 0, 8 * MIB) && tables_of(morsel) == 5);
	must_map(&first, morsel, MORSEL_READ);
	CHECK(tables_of(morsel) == 5 * trees);
	must_map(&second, morsel, MORSEL_READ_WRITE);
	CHECK(!morsel_populate(morsel, 8 * MIB, PAGE) && tables_of(morsel) == 6 * trees);
}

TEST(huge_pages_are_shared_whole)
{
	struct morsel *morsel = must_create(2, MORSEL_HUGE_2M);
	char *memory = must_mount(morsel, MORSEL_READ_WRITE);
	struct bench bench = make_bench();
	uint64_t iova = must_map(&bench, morsel, MORSEL_READ_WRITE);
	uint64_t read_only = must_map(&bench, morsel, MORSEL_READ);

	CHECK(!device_sees(&bench.probe, iova + 3 * MIB, ""));
	memory[2 * MIB] = 1;
	CHECK(device_writes(&bench.probe, iova + 4 * MIB - 8, "end"));
	CHECK(!strcmp(memory + 4 * MIB - 8, "end") && pages_of(morsel) == 512);
	CHECK(!device_writes(&bench.probe, read_only + 3 * MIB, "no"));
	CHECK(!device_sees(&bench.probe, iova + 4 * MIB, ""));

	CHECK(!morsel_evict(morsel, 2 * MIB, 2 * MIB, MORSEL_FORCE));
	CHECK(!device_writes(&bench.probe, iova + 4 * MIB - 8, "no"));
}

TEST_EACH_ORDER(eviction_stops_dma_through_every_mount)
{
	struct filled filled = make_filled(order);
	struct bench benches[] = { make_bench(), make_bench_with(1, 0) };
	uint64_t iovas[4];

	for (int i = 0; i < 4; i++) {
		iovas[i] = must_map(&benches[i % 2], filled.morsel, MORSEL_READ_WRITE);
		CHECK(device_sees(&benches[i % 2].probe, iovas[i], "first"));
	}
	CHECK_ERRNO(morsel_evict(filled.morsel, 0, PAGE, 0), order ? EBUSY : EINVAL);
	CHECK(is_intact(&filled, filled.memory));
	if (!order)
		return;

	CHECK(!morsel_evict(filled.morsel, 0, PAGE, MORSEL_FORCE));
	for (int i = 0; i < 4; i++) {
		CHECK(!device_writes(&benches[i % 2].probe, iovas[i], "lost"));
		CHECK(device_sees(&benches[i % 2].probe, iovas[i] + filled.last_offset, "last"));
	}
	/* From order 2 on, this needs new tables: the old must not be cached. */
	strcpy(filled.memory + PAGE, "again");
	for (int i = 0; i < 4; i++)
		CHECK(device_sees(&benches[i % 2].probe, iovas[i] + PAGE, "again"));
}

static void give_to_user(const char *pattern)
{
	glob_t found;

	CHECK(!glob(pattern, 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		CHECK(!chown(found.gl_pathv[i], USER_ID, USER_ID));
}

TEST(ordinary_user_reaches_the_morsel_and_nothing_else)
{
	pid_t child = must_fork();
	struct morsel *limited;
	struct filled filled;
	struct bench bench;
	uint64_t iova;

	/* Root's part: the child leaves the device bound to vfio-pci. */
	if (!child)
		exit(!make_bench().domain);
	CHECK(!outcome(child));
	give_to_user("/dev/vfio/[0-9]*");
	give_to_user("/dev/vfio/devices/*");
	give_to_user("/dev/iommu");
	CHECK(!setuid(USER_ID));

	filled = make_filled(2);
	bench = make_bench();
	iova = must_map(&bench, filled.morsel, MORSEL_READ_WRITE);
	CHECK(device_writes(&bench.probe, iova + 64, "mine") && !strcmp(filled.memory + 64, "mine"));
	CHECK(!morsel_evict(filled.morsel, 0, PAGE, MORSEL_FORCE));
	CHECK(!device_sees(&bench.probe, iova, "") && !device_sees(&bench.probe, iova - PAGE, ""));
	CHECK(!device_sees(&bench.probe, iova + filled.size, ""));

	limited = morsel_read_only(filled.morsel);
	CHECK_ERRNO(morsel_map(bench.domain, limited, MORSEL_READ_WRITE, &iova), EACCES);
	iova = must_map(&bench, limited, MORSEL_READ);
	CHECK(!device_writes(&bench.probe, iova + filled.last_offset, "no"));
}
