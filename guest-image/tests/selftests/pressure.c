// SPDX-License-Identifier: GPL-2.0-or-later
/* Morsels when memory runs out. */
#include <sys/stat.h>
#include <sys/swap.h>

#include "selftest.h"

#define STEP (4 * MIB)

/* Returns the offset that it could not reach. */
static uint64_t fill_memory(const struct morsel *morsel)
{
	uint64_t offset = 0;

	while (!morsel_populate(morsel, offset, STEP))
		offset += STEP;
	CHECK(errno == ENOMEM);
	return offset + STEP;
}

/* In a child, which stays until it is killed */
static pid_t hold_ordinary_memory(size_t size)
{
	pid_t child = must_fork();

	if (!child) {
		char *memory = malloc(size);

		memset(memory, 1, size);
		raise(SIGSTOP);
		exit(!!memchr(memory, 0, size));
	}
	CHECK(waitpid(child, NULL, WUNTRACED) == child);
	return child;
}

static bool is_unharmed(pid_t holder)
{
	return !kill(holder, SIGCONT) && !outcome(holder);
}

TEST(eviction_makes_room_at_once)
{
	struct morsel *morsel = must_create(3, 0);
	uint64_t end = fill_memory(morsel);

	CHECK(!morsel_evict(morsel, 0, 2048 * PAGE, 0));
	CHECK(!morsel_populate(morsel, end, 1536 * PAGE));
}

TEST(ordinary_memory_is_swapped_out_for_a_morsel)
{
	struct morsel *morsel = must_create(3, 0);
	char *memory = must_mount(morsel, MORSEL_READ_WRITE);
	pid_t holder = hold_ordinary_memory(48 * MIB);
	uint64_t end = fill_memory(morsel);

	/* The kernel may have freed a few pages since, but far fewer than are written below. */
	for (uint64_t limit = end + STEP; signal_on_write(memory + end) != SIGBUS; end += PAGE)
		CHECK(end < limit);
	CHECK(!system("mkswap " DRIVE_NODE " >/dev/null") && !swapon(DRIVE_NODE, 0));
	for (uint64_t offset = end; offset < end + 32 * MIB; offset += PAGE)
		memory[offset] = 1;

	CHECK(!morsel_evict(morsel, 0, morsel_size(morsel), 0));
	CHECK(is_unharmed(holder) && !swapoff(DRIVE_NODE));
}

static void check_holder_is_killed(bool by_mount)
{
	pid_t neighbour = hold_ordinary_memory(16 * MIB), holder = must_fork();

	if (!holder) {
		struct morsel *morsel = must_create(3, 0);

		fill_memory(morsel);
		if (by_mount) {
			must_mount(morsel, MORSEL_READ);
			morsel_close(morsel);
		}
		exit(raise(SIGSTOP));
	}
	CHECK(waitpid(holder, NULL, WUNTRACED) == holder);
	CHECK(is_unharmed(hold_ordinary_memory(40 * MIB)) && is_unharmed(neighbour));
	CHECK(!kill(holder, SIGCONT) && outcome(holder) == SIGKILL);
}

TEST(oom_killer_takes_the_holder_and_not_its_neighbour)
{
	check_holder_is_killed(false);
	check_holder_is_killed(true);
}

TEST(borrower_can_lower_the_limit_and_not_raise_it)
{
	struct morsel *morsel = must_create(2, 0);
	pid_t borrower;

	CHECK(!morsel_limit(morsel, MIB));
	borrower = must_fork();
	if (!borrower) {
		CHECK_ERRNO(morsel_limit(morsel, MIB + 1), EPERM);
		exit(morsel_limit(morsel, PAGE));
	}
	CHECK(!outcome(borrower));
	CHECK_ERRNO(morsel_populate(morsel, PAGE, PAGE), ENOSPC);
	CHECK(!morsel_limit(morsel, GIB) && !morsel_populate(morsel, PAGE, PAGE));
}

TEST(range_past_the_limit_gives_enospc_however_large)
{
	struct morsel *morsel = must_create(3, 0);

	CHECK(!morsel_limit(morsel, MIB));
	CHECK_ERRNO(morsel_populate(morsel, 0, morsel_size(morsel)), ENOSPC);
	CHECK(pages_of(morsel) == MIB / PAGE);
}

TEST(removed_cgroups_limit_still_binds)
{
	struct morsel *lent = morsel_read_only(create_in_cgroup(2, 0, "8M"));

	CHECK(!rmdir(CGROUP));
	/* It goes offline after a grace period. */
	usleep(500000);
	CHECK_ERRNO(morsel_populate(lent, 0, 32 * MIB), ENOMEM);
	CHECK(pages_of(lent) > 7 * MIB / PAGE && pages_of(lent) <= 8 * MIB / PAGE);
}

TEST(hopeless_lock_fails_and_takes_nothing)
{
	struct filled filled = make_filled(3);

	CHECK_ERRNO(mlock(filled.memory, filled.size), ENOMEM);
	CHECK(pages_of(filled.morsel) == 2);
}
