/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Checks of the kernel and libmorsel that need system calls.
 *
 * pytest finds each TEST() in the source and runs `morsel-selftest NAME`. A test
 * may leave everything open: its exit is the clean-up, and pytest then checks
 * that no morsel page remains.
 */
#ifndef SELFTEST_H
#define SELFTEST_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/morsel.h>
#include <linux/vfio.h>
#include <morsel.h>

#include "probe.h"

#define PAGE	4096UL
#define MIB	(1UL << 20)
#define GIB	(1UL << 30)
#define TIB	(1UL << 40)
#define USER_ID	1000

#define DRIVE_NODE	"/dev/nvme0n1"
#define CGROUP		"/sys/fs/cgroup/morsel-selftest"
#define TOTAL_PAGES	"/sys/class/misc/morsel/pages"
#define TOTAL_TABLES	"/sys/class/misc/morsel/tables"

struct test {
	const char *name;
	void (*run)(void);
	bool for_each_order;
};

#define REGISTER_TEST(name, each)						\
	static void name(void);							\
	static const struct test *const test_##name				\
		__attribute__((used, section("tests"))) =			\
		&(const struct test) { #name, name, each };			\
	static void name(void)

#define TEST(name)		REGISTER_TEST(name, false)
/* Run as NAME ORDER, with that in @order. */
#define TEST_EACH_ORDER(name)	REGISTER_TEST(name, true)

extern unsigned int order;

/* From the command line, so that one test serves each approach and interface */
extern struct setup {
	int domain_flags;
	int create_flags;
	int approach;		/* that orders above 0 should get */
	bool has_write_only;
} setup;

_Noreturn void report_failure(const char *file, int line, const char *what);

#define CHECK(condition) ((condition) ? (void)0 : report_failure(__FILE__, __LINE__, #condition))
#define CHECK_ERRNO(call, error) CHECK((errno = 0, (long)(call) == -1 && errno == (error)))
#define CHECK_NULL(call, error)	CHECK((errno = 0, !(call) && errno == (error)))

/* A morsel, mounted read-write. Its first page is "first" and its last "last". */
struct filled {
	struct morsel *morsel;
	int fd;
	uint64_t size;
	char *memory;
	char *last;	/* within the last page */
	uint64_t last_offset;
};

struct morsel *must_create(unsigned int order, int flags);
/* As a member of a new CGROUP, which the caller must remove */
struct morsel *create_in_cgroup(unsigned int order, int flags, const char *limit);
struct filled make_filled(unsigned int order);
/* Of ordinary memory */
char *page_saying(const char *text);
bool is_intact(const struct filled *filled, const char *mount);
char *must_mount(const struct morsel *morsel, int rights);
uint64_t pages_of(const struct morsel *morsel);
uint64_t tables_of(const struct morsel *morsel);
long read_number(const char *path);
void write_text(const char *path, const char *text);
/* Adds a marker to the model's trace. Does nothing in a kernel without our markers. */
void mark(const char *text);
/* Reads a file of any size to its end. Returns whether some line has @text. */
bool file_contains(const char *path, const char *text);

/* The figure after @name in a file such as /proc/vmstat */
long read_field(const char *path, const char *name);

/* Forks. The child gets 0, and must end with exit(). */
pid_t must_fork(void);
/* 0 for success, the signal's number for a death by signal */
int outcome(pid_t child);
/* Takes the ID of a process or a thread. */
void wait_until_asleep(pid_t process);
/* Initialises a process-shared mutex at @mutex. */
pthread_mutex_t *make_mutex(void *mutex, int protocol, int robustness);
/* The signal that an access raises, or 0 */
int signal_on_read(const char *address);
int signal_on_write(char *address);

/* A domain with a dma-probe in it */
struct bench {
	struct morsel_domain *domain;
	struct probe probe;
	int fd;		/* the container or iommufd */
};

struct bench make_bench(void);
struct bench make_bench_with(unsigned int probe_index, int domain_flags);
/* Write-only where that can be said, else read-write */
int least_write_rights(void);
uint64_t must_map(struct bench *bench, const struct morsel *morsel, int rights);
bool device_sees(const struct probe *probe, uint64_t iova, const char *text);
bool device_writes(const struct probe *probe, uint64_t iova, const char *text);

#endif
