// SPDX-License-Identifier: GPL-2.0-or-later
/* madvise() */
#include "calls.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* Of the whole mapping, whose content must stay */
static void advise(int advice)
{
	works(madvise(memory, SIZE, advice));
	CHECK(!strcmp(memory, "first"));
}

CALL(hint_at_use, "MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED")
{
	advise(MADV_RANDOM);
	advise(MADV_SEQUENTIAL);
	advise(MADV_WILLNEED);
	advise(MADV_NORMAL);
}

CALL(hint_at_size, "MADV_HUGEPAGE, MADV_NOHUGEPAGE")
{
	advise(MADV_HUGEPAGE);
	advise(MADV_NOHUGEPAGE);
}

CALL(drop_entries, "MADV_DONTNEED")
{
	advise(MADV_DONTNEED);
}

CALL(drop_pages, "MADV_REMOVE")
{
	works(madvise(memory, PAGE, MADV_REMOVE));
	CHECK(!present_pages() && !*memory);
}

CALL(populate, "MADV_POPULATE_READ, MADV_POPULATE_WRITE")
{
	works(madvise(memory + PAGE, 2 * PAGE, MADV_POPULATE_WRITE));
	works(madvise(memory + MIB, 4 * PAGE, MADV_POPULATE_READ));
	CHECK(present_pages() == 7);
}

static int signal_in_child(void)
{
	pid_t child = must_fork();

	if (!child)
		_exit(signal_on_read(memory));
	return -outcome(child);
}

CALL(keep_from_child, "MADV_DONTFORK, MADV_DOFORK")
{
	advise(MADV_DONTFORK);
	CHECK(signal_in_child() == SIGSEGV);
	advise(MADV_DOFORK);
	CHECK(!signal_in_child());
}

static int undumped_mappings(void)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	char line[512];
	int count = 0;

	while (fgets(line, sizeof(line), file))
		count += !strncmp(line, "VmFlags:", 8) && strstr(line, " dd");
	return count;
}

CALL(keep_from_dump, "MADV_DONTDUMP, MADV_DODUMP")
{
	int before = undumped_mappings();

	advise(MADV_DONTDUMP);
	CHECK(undumped_mappings() == before + 1);
	advise(MADV_DODUMP);
	CHECK(undumped_mappings() == before);
}

CALL(mark_part, "MADV_DONTFORK of a part")
{
	works(madvise(memory, PAGE, MADV_DONTFORK));
}

CALL(age, "MADV_COLD")
{
	advise(MADV_COLD);
}

CALL(swap_out, "MADV_PAGEOUT")
{
	advise(MADV_PAGEOUT);
}

CALL(collapse, "MADV_COLLAPSE")
{
	advise(MADV_COLLAPSE);
}

CALL(guard, "MADV_GUARD_INSTALL")
{
	works(madvise(memory, SIZE, MADV_GUARD_INSTALL));
	CHECK(signal_on_read(memory) == SIGSEGV);
}

CALL(free_lazily, "MADV_FREE")
{
	advise(MADV_FREE);
}

CALL(wipe_in_child, "MADV_WIPEONFORK")
{
	advise(MADV_WIPEONFORK);
}
