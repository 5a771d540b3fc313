/* SPDX-License-Identifier: MIT */
/* Clocks in nanoseconds. Under --icount, that is in instructions. */
#ifndef CLOCK_H
#define CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static inline uint64_t wall_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* What this thread has had of a CPU. It costs a system call. */
static inline uint64_t thread_ns(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * So that timer interrupts fall on the same instructions in each run. That is for
 * --icount: a real CPU would wake up slow and with cold caches.
 */
static inline void wait_for_tick_phase(void)
{
	/* A whole number of ticks at any HZ */
	const uint64_t period = 20000000, then = (wall_ns() / period + 1) * period + 100000;
	const struct timespec until = { then / 1000000000, then % 1000000000 };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL))
		;
}

#endif
