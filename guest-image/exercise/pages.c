// SPDX-License-Identifier: GPL-2.0-or-later
/* Maps and unmaps: rights, sizes, and addresses that make the tables grow. */
#include "exercise.h"

/* Guest tables cannot refuse a read of a write-only page, so that is not tried. */
STEP(rights)
{
	char *memory = new_memory(3 * PAGE, true);

	open_domain();
	map(IOVA, memory, PAGE, MORSEL_READ);
	map(IOVA + PAGE, memory + PAGE, PAGE, MORSEL_WRITE);
	map(IOVA + 2 * PAGE, memory + 2 * PAGE, PAGE, READ_WRITE);
	expect_read(&probe, IOVA, memory);
	expect_no_write(&probe, IOVA);
	expect_write(&probe, IOVA + PAGE, memory + PAGE);
	expect_mapped(&probe, IOVA + 2 * PAGE, memory + 2 * PAGE, PAGE);

	/* The same page, with a right less than is cached */
	unmap(IOVA + 2 * PAGE, PAGE);
	map(IOVA + 2 * PAGE, memory + 2 * PAGE, PAGE, MORSEL_READ);
	expect_no_write(&probe, IOVA + 2 * PAGE);
	unmap(IOVA, 3 * PAGE);
	expect_no_read(&probe, IOVA);
}

/* Maps @size bytes between two neighbours, twice with different memory. */
static void remap(uint64_t iova, char *first, char *second, size_t size)
{
	static char *neighbour;

	neighbour = neighbour ?: new_memory(PAGE, false);
	map(iova - PAGE, neighbour, PAGE, READ_WRITE);
	map(iova + size, neighbour, PAGE, READ_WRITE);
	for (int round = 0; round < 2; round++) {
		char *memory = round ? second : first;

		map(iova, memory, size, READ_WRITE);
		expect_mapped(&probe, iova, memory, size);
		unmap(iova, size);
		expect_unmapped(&probe, iova, size);
	}
	expect_mapped(&probe, iova - PAGE, neighbour, PAGE);
	expect_mapped(&probe, iova + size, neighbour, PAGE);
	unmap(iova - PAGE, size + 2 * PAGE);
}

/* AMD's host tables have a page for each power of two, and a flush is one too. */
static void remap_each_size(void)
{
	static const size_t pages[] = { 1, 2, 3, 4, 7, 8, 16, 33, 256, 512, 513, 1024 };
	char *huge = new_memory(3 * HUGE_PAGE, true), *small = new_memory(3 * HUGE_PAGE, false);

	for (size_t i = 0; i < COUNT_OF(pages); i++) {
		/* Aligned, and then across the end of a table */
		size_t offset = HUGE_PAGE - PAGE;

		remap(IOVA, huge, small, pages[i] * PAGE);
		if (pages[i] <= 513)
			remap(IOVA + offset, small + offset, huge + offset, pages[i] * PAGE);
	}
}

STEP(sizes)
{
	open_domain();
	remap_each_size();
}

STEP(ats)
{
	char *memory = new_memory(PAGE, false);

	open_domain();
	probe_set(&probe, DMA_PROBE_FLAGS, DMA_PROBE_FLAG_ATS);
	map(IOVA, memory, PAGE, READ_WRITE);
	if (probe_run(&probe, DMA_PROBE_READ, IOVA, 0, 1) == DMA_PROBE_DISABLED)
		skip("the driver has not enabled ATS");
	unmap(IOVA, PAGE);
	remap_each_size();
}

/* More than VFIO collects for one flush */
STEP(many_pieces)
{
	const size_t size = 1200 * PAGE;
	char *memory = new_memory(size, false);

	open_domain();
	for (size_t offset = 0; offset < size; offset += PAGE)
		map(IOVA + size - PAGE - offset, memory + offset, PAGE, READ_WRITE);
	for (size_t offset = 0; offset < size; offset += PAGE)
		expect_write(&probe, IOVA + size - PAGE - offset, memory + offset);
	unmap(IOVA, size);
	expect_unmapped(&probe, IOVA, size);

	/* One mapping, of pages that lie apart */
	for (size_t offset = 0; offset < size; offset += 2 * PAGE)
		TRY(madvise(memory + offset, PAGE, MADV_DONTNEED));
	map(IOVA, memory, size, READ_WRITE);
	expect_mapped(&probe, IOVA, memory, size);
	unmap(IOVA, size);
	expect_unmapped(&probe, IOVA, size);
}

/* A large page takes the place of a table that is empty, but still linked and cached. */
STEP(large_page_replaces_table)
{
	char *huge = new_memory(2 * HUGE_PAGE, true), *small = new_memory(PAGE, false);

	open_domain();
	for (size_t size = HUGE_PAGE; size <= 2 * HUGE_PAGE; size *= 2) {
		map(IOVA + size - PAGE, small, PAGE, READ_WRITE);
		expect_mapped(&probe, IOVA + size - PAGE, small, PAGE);
		unmap(IOVA + size - PAGE, PAGE);
		map(IOVA, huge, size, READ_WRITE);
		expect_mapped(&probe, IOVA, huge, size);
		unmap(IOVA, size);
	}
}

/* Each address needs one more level of host tables. Guest tables refuse the last. */
STEP(growth)
{
	static const unsigned int bits[] = { 21, 30, 39, 46, 48, 57 };
	char *memory = new_memory(COUNT_OF(bits) * PAGE, false);
	size_t count = 0;

	open_domain();
	while (count < COUNT_OF(bits) &&
	       !try_map(1UL << bits[count], memory + count * PAGE, PAGE, READ_WRITE)) {
		for (size_t i = 0; i <= count; i++)
			expect_mapped(&probe, 1UL << bits[i], memory + i * PAGE, PAGE);
		count++;
	}
	if (count < 3)
		err(EXIT_FAILURE, "cannot map at %#lx", 1UL << bits[count]);
	while (count--) {
		unmap(1UL << bits[count], PAGE);
		expect_unmapped(&probe, 1UL << bits[count], PAGE);
	}
}

/* The device keeps its pinned pages, when the process has let go of them. */
STEP(pages_outlive_their_process_mapping)
{
	const size_t size = 8 * PAGE;
	char *memory = new_memory(size, false), *witness = new_memory(PAGE, false);

	open_domain();
	map(IOVA, memory, size, READ_WRITE);
	map(IOVA + size, witness, PAGE, READ_WRITE);
	memset(memory, 'a', size);
	TRY(munmap(memory, size));
	memset(new_memory(size, false), 'b', size);
	for (size_t offset = 0; offset < size; offset += PAGE) {
		*witness = 0;
		if (probe_copy(&probe, IOVA + offset, IOVA + size, 1) || *witness != 'a')
			fail("the device has lost its page at %#lx", IOVA + offset);
	}
	unmap(IOVA, size);
	expect_unmapped(&probe, IOVA, size);
}
