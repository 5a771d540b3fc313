// SPDX-License-Identifier: GPL-2.0-or-later
/* Calls that fail half way, and must leave nothing behind. */
#include <fcntl.h>

#include "exercise.h"

/* No call makes nearly so many allocations. */
#define MAX_ALLOCATIONS	2000

STEP(map_of_a_hole)
{
	const size_t size = 2 * HUGE_PAGE + 8 * PAGE;
	char *memory = new_memory(size, false);

	open_domain();
	TRY(munmap(memory + size - PAGE, PAGE));
	if (!try_map(IOVA, memory, size, READ_WRITE))
		fail("memory with a hole could be mapped");
	expect_unmapped(&probe, IOVA, size);

	map(IOVA + PAGE, memory, PAGE, READ_WRITE);
	if (!try_map(IOVA, memory + PAGE, 3 * PAGE, READ_WRITE))
		fail("a mapping could be made over another");
	expect_unmapped(&probe, IOVA, PAGE);
	expect_mapped(&probe, IOVA + PAGE, memory, PAGE);
}

static void write_setting(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		skip("needs CONFIG_FAILSLAB, CONFIG_FAIL_PAGE_ALLOC and debugfs");
	TRY(write(fd, value, strlen(value)));
	close(fd);
}

/* Each round of a loop makes the next allocation of one call fail. */
struct rounds {
	int fail_nth;	/* the file in which this thread chooses the allocation */
	int number;
	bool is_last;	/* the call made fewer allocations than that */
};

static struct rounds start_rounds(void)
{
	write_setting("/sys/kernel/debug/failslab/ignore-gfp-wait", "N");
	write_setting("/sys/kernel/debug/failslab/verbose", "0");
	write_setting("/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N");
	write_setting("/sys/kernel/debug/fail_page_alloc/min-order", "0");
	write_setting("/sys/kernel/debug/fail_page_alloc/verbose", "0");
	return (struct rounds) { TRY(open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC)) };
}

static void start_failing(struct rounds *rounds)
{
	if (++rounds->number == MAX_ALLOCATIONS)
		fail("one call has made %d allocations", MAX_ALLOCATIONS);
	TRY(dprintf(rounds->fail_nth, "%d", rounds->number));
}

static void stop_failing(struct rounds *rounds)
{
	char left[16] = "";

	/* The read itself may be what fails. */
	rounds->is_last = pread(rounds->fail_nth, left, sizeof(left) - 1, 0) < 0 || atoi(left);
	while (write(rounds->fail_nth, "0", 1) < 0)
		;
}

/* The map needs two new tables at the last level, and the top has to grow. */
STEP(failed_allocations_in_a_map)
{
	const uint64_t iova = (1UL << 40) + (1UL << 36) + HUGE_PAGE - 2 * PAGE;
	char *memory = new_memory(4 * PAGE, false);
	struct rounds rounds = start_rounds();

	while (!rounds.is_last) {
		int error;

		open_domain();
		start_failing(&rounds);
		error = try_map(iova, memory, 4 * PAGE, READ_WRITE);
		stop_failing(&rounds);
		if (error)
			expect_unmapped(&probe, iova, 4 * PAGE);
		else
			expect_mapped(&probe, iova, memory, 4 * PAGE);
		close_domain();
	}
}

/* The device must stay in its old domain, or else be in the new one. */
STEP(failed_allocations_in_an_attach)
{
	char *memory = new_memory(PAGE, false);
	struct rounds rounds = start_rounds();
	uint32_t hwpt;

	open_domain();
	map(IOVA, memory, PAGE, READ_WRITE);
	hwpt = new_hwpt(morsel_domain_ioas(domain), FD_HWPT_PASID, "guest tables");
	while (!rounds.is_last) {
		struct fd_device_attach request = { sizeof(request), 0, hwpt };

		start_failing(&rounds);
		ioctl(morsel_device_fd(probe.device), FD_DEVICE_ATTACH, &request);
		stop_failing(&rounds);
		expect_mapped(&probe, IOVA, memory, PAGE);
		attach(&probe, morsel_domain_ioas(domain));
	}
}

static void fail_allocations_in_a_new_domain(uint32_t flags, const char *feature)
{
	char *memory = new_memory(PAGE, false);
	struct rounds rounds = start_rounds();
	uint32_t ioas;

	open_domain();
	map(IOVA, memory, PAGE, READ_WRITE);
	ioas = morsel_domain_ioas(domain);
	destroy(new_hwpt(ioas, flags, feature));
	while (!rounds.is_last) {
		struct fd_hwpt_alloc request = {
			sizeof(request), flags, morsel_device_id(probe.device), ioas
		};
		int result;

		start_failing(&rounds);
		result = ioctl(morsel_domain_fd(domain), FD_HWPT_ALLOC, &request);
		stop_failing(&rounds);
		if (result)
			continue;
		attach(&probe, request.out_hwpt);
		expect_mapped(&probe, IOVA, memory, PAGE);
		attach(&probe, ioas);
		destroy(request.out_hwpt);
	}
	close_domain();
}

STEP(failed_allocations_in_a_new_domain)
{
	fail_allocations_in_a_new_domain(0, "domains that user space allocates");
	fail_allocations_in_a_new_domain(FD_HWPT_PASID, "guest tables");
}
