// SPDX-License-Identifier: GPL-2.0-or-later
/* Hugetlb, System V and anonymous memory, each used on a mount or beside one. */
#include <sys/shm.h>

#include "selftest.h"

#define READ_WRITE	(PROT_READ | PROT_WRITE)
#define HUGE_PAGE	(2 * MIB)
#define HUGETLB		(MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB)

/* Surplus pages go back to the system when the test ends. */
static void allow_hugetlb(void)
{
	write_text("/proc/sys/vm/nr_overcommit_hugepages", "1024");
}

static void *attach_segment(void *address, size_t size, int flags)
{
	int segment = shmget(IPC_PRIVATE, size, 0600 | SHM_NORESERVE);
	void *memory = shmat(segment, address, flags);
	int error = errno;

	CHECK(!shmctl(segment, IPC_RMID, NULL));
	errno = error;
	return memory;
}

TEST_EACH_ORDER(system_v_memory_replaces_only_a_whole_mount)
{
	struct filled filled = make_filled(order);
	char *place = must_mount(filled.morsel, MORSEL_READ_WRITE);

	CHECK_ERRNO(attach_segment(place, filled.size, 0), EINVAL);
	if (order)
		CHECK_ERRNO(attach_segment(place, PAGE, SHM_REMAP), EINVAL);
	CHECK_ERRNO(shmdt(place), EINVAL);
	CHECK(is_intact(&filled, place));

	CHECK(attach_segment(place, filled.size, SHM_REMAP) == place && !*place);
	place[0] = place[filled.last_offset] = 'x';
	CHECK(!shmdt(place) && is_intact(&filled, filled.memory));
}

static void swap_with_hugetlb(unsigned int of_order)
{
	struct filled filled = make_filled(of_order);
	char *place = must_mount(filled.morsel, MORSEL_READ_WRITE);
	const int flags = HUGETLB | MAP_NORESERVE | MAP_FIXED;

	if (filled.size > HUGE_PAGE)
		CHECK_ERRNO(mmap(place, HUGE_PAGE, READ_WRITE, flags, -1, 0), EINVAL);
	CHECK(is_intact(&filled, place));

	CHECK(mmap(place, filled.size, READ_WRITE, flags, -1, 0) == place && !*place);
	place[0] = place[filled.last_offset] = 'x';
	CHECK(mmap(place, filled.size, PROT_READ, MAP_SHARED | MAP_FIXED, filled.fd, 0) == place);
	CHECK(is_intact(&filled, place));
}

TEST(hugetlb_replaces_only_a_whole_mount_and_is_replaced)
{
	allow_hugetlb();
	for (unsigned int of_order = 1; of_order <= 3; of_order++)
		swap_with_hugetlb(of_order);
}

/*
 * Processes that map a whole gigabyte of hugetlb share its PMD table. A mount
 * that one of them puts there must not appear in the other.
 */
TEST(mount_stays_out_of_a_table_that_hugetlb_shares)
{
	struct filled filled = make_filled(1);
	char *huge = (char *)TIB, *place = huge + HUGE_PAGE;
	int file = memfd_create("huge", MFD_HUGETLB);
	pid_t child;

	allow_hugetlb();
	CHECK(!ftruncate(file, GIB));
	CHECK(mmap(huge, GIB, READ_WRITE, MAP_SHARED | MAP_NORESERVE | MAP_FIXED, file, 0) == huge);
	strcpy(place, "huge");

	child = must_fork();
	if (!child) {
		/* This fault finds the parent's table, and shares it. */
		CHECK(!strcmp(place, "huge"));
		CHECK(mmap(place, filled.size, READ_WRITE, MAP_SHARED | MAP_FIXED,
			   filled.fd, 0) == place);
		CHECK(is_intact(&filled, place));
		raise(SIGSTOP);
		exit(!is_intact(&filled, place));
	}
	CHECK(waitpid(child, NULL, WUNTRACED) == child && !strcmp(place, "huge"));
	CHECK(!munmap(huge, GIB) && !kill(child, SIGCONT) && !outcome(child));
}

static long page_table_kib(void)
{
	return read_field("/proc/self/status", "VmPTE:");
}

/* MADV_DONTNEED frees a PTE table that it empties. An order 0 mount is an entry in one. */
TEST_EACH_ORDER(reclaim_of_empty_tables_spares_a_mount)
{
	struct filled filled = make_filled(order);
	const size_t span = filled.size + 2 * HUGE_PAGE;
	char *place = (char *)(2 * TIB), *before = place - HUGE_PAGE;
	uint64_t tables = tables_of(filled.morsel);
	long kib;

	CHECK(mmap(before, span, READ_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == before);
	CHECK(!madvise(before, span, MADV_NOHUGEPAGE));
	CHECK(mmap(place, filled.size, READ_WRITE, MAP_SHARED | MAP_FIXED, filled.fd, 0) == place);
	*before = place[filled.size] = 'x';
	CHECK(is_intact(&filled, place));

	kib = page_table_kib();
	CHECK(!madvise(before, span, MADV_DONTNEED));
	/* The neighbour's table was reclaimed, so the kernel does look for empty ones. */
	CHECK(page_table_kib() < kib && !*before);
	CHECK(tables_of(filled.morsel) == tables);
	CHECK(is_intact(&filled, filled.memory) && is_intact(&filled, place));
}
