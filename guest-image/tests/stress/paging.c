// SPDX-License-Identifier: GPL-2.0-or-later
/* Counters in a morsel that is paged out all the time. No increment may be lost. */
#include <poll.h>
#include <pthread.h>

#include "stress.h"

#define PAGES		8
#define PAUSE_MS	5

static struct morsel *morsel;
static char *memory;
static int pager;

static char saved[PAGES][PAGE];
static uint64_t counts[PAGES];

static void page_out(void)
{
	unsigned char dirty[PAGES];

	CHECK(!morsel_take_dirty(morsel, 0, sizeof(saved), dirty));
	for (int page = 0; page < PAGES; page++) {
		if (dirty[page])
			memcpy(saved[page], memory + page * PAGE, PAGE);
	}
	CHECK(!morsel_evict(morsel, 0, sizeof(saved), MORSEL_CLEAN));
}

static void *be_pager(void *unused)
{
	for (;;) {
		uint64_t offset;

		poll(&(struct pollfd) { pager, POLLIN }, 1, PAUSE_MS);
		if (morsel_pager_next(pager, &offset) < 0) {
			CHECK(errno == EAGAIN);
			page_out();
			continue;
		}
		CHECK(!morsel_supply(pager, offset, PAGE, saved[offset / PAGE]));
		board->actions[PAGE_INS]++;
	}
	return NULL;
}

void start_paging(void)
{
	pthread_t thread;

	morsel = must_create(1, 0);
	memory = must_mount(morsel, MORSEL_READ_WRITE);
	pager = morsel_pager_open(morsel);
	CHECK(!fcntl(pager, F_SETFL, O_NONBLOCK) && !pthread_create(&thread, NULL, be_pager, NULL));
}

static void count_by_device(struct bench *bench, unsigned int page)
{
	uint64_t iova = must_map(bench, morsel, MORSEL_READ_WRITE), at = iova + page * PAGE, seen;

	probe_use_page_requests(&bench->probe, true);
	CHECK(probe_read(&bench->probe, at, &seen, sizeof(seen)) == DMA_PROBE_OK);
	CHECK(seen++ == counts[page]++);
	CHECK(probe_write(&bench->probe, at, &seen, sizeof(seen)) == DMA_PROBE_OK);
	CHECK(!morsel_unmap(bench->domain, iova));
}

void count_in_paged_memory(struct bench *bench)
{
	unsigned int page = random() % PAGES;

	if (bench)
		count_by_device(bench, page);
	else
		CHECK(atomic_fetch_add((_Atomic uint64_t *)(memory + page * PAGE), 1) ==
		      counts[page]++);
}
