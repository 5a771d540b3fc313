// SPDX-License-Identifier: GPL-2.0-or-later
/* The memory that morsels leave to everything else. */
#include <sched.h>

#include "memory.h"
#include "selftest.h"

#define MAX_CPUS	8
/* What the children need between them. The reserve is 16 MiB at least. */
#define NEEDED		(12 * MIB)

/* A long run of allocations makes this CPU refill its lists in the largest batches. */
static void fill_then_use_memory(const struct morsel *morsel, int cpu, size_t size)
{
	char *ordinary = anonymous_memory(size, false);
	uint64_t offset = cpu * 16 * GIB;
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	CHECK(!sched_setaffinity(0, sizeof(only), &only));
	while (!morsel_populate(morsel, offset, MIB))
		offset += MIB;
	CHECK(errno == ENOMEM);

	raise(SIGSTOP);
	memset(ordinary, 1, size);
	raise(SIGSTOP);
	exit(!ordinary[size - 1]);
}

static bool has_stopped(pid_t child)
{
	int status;

	return waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status);
}

TEST(reserve_is_not_lost_to_the_per_cpu_lists)
{
	struct morsel *morsel = must_create(3, 0);
	int cpus = sysconf(_SC_NPROCESSORS_ONLN);
	pid_t children[MAX_CPUS];

	CHECK(cpus <= MAX_CPUS);
	/* Direct reclaim drains the lists by itself if it finds anything to reclaim. */
	write_text("/proc/sys/vm/drop_caches", "3");
	for (int cpu = 0; cpu < cpus; cpu++) {
		children[cpu] = must_fork();
		if (!children[cpu])
			fill_then_use_memory(morsel, cpu, NEEDED / PAGE / cpus * PAGE);
	}
	for (int cpu = 0; cpu < cpus; cpu++)
		CHECK(has_stopped(children[cpu]));
	for (int cpu = 0; cpu < cpus; cpu++)
		CHECK(!kill(children[cpu], SIGCONT) && has_stopped(children[cpu]));
	/* Atomic allocations cannot drain the lists, and need the watermark to hold. */
	CHECK(read_field("/proc/meminfo", "MemFree:") >=
	      read_number("/proc/sys/vm/min_free_kbytes") * 3 / 4);
	CHECK(!system("true"));
	for (int cpu = 0; cpu < cpus; cpu++)
		CHECK(!kill(children[cpu], SIGCONT) && !outcome(children[cpu]));
}
