// SPDX-License-Identifier: GPL-2.0-or-later
/* What the selftests share. */
#include <setjmp.h>
#include <sys/stat.h>

#include "selftest.h"

#define MARKERS "/dev/amdvi-mark"

unsigned int order;
struct setup setup = { .approach = 1, .has_write_only = true };

void report_failure(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: failed: %s\n  errno: %s\n  libmorsel: %s\n", basename(file),
		line, what, strerror(errno), morsel_error());
	exit(EXIT_FAILURE);
}

char *must_mount(const struct morsel *morsel, int rights)
{
	char *memory = morsel_mount(morsel, rights);

	CHECK(memory);
	return memory;
}

struct morsel *must_create(unsigned int of_order, int flags)
{
	struct morsel *morsel = morsel_create_with(of_order, flags | setup.create_flags);

	CHECK(morsel);
	return morsel;
}

struct morsel *create_in_cgroup(unsigned int of_order, int flags, const char *limit)
{
	struct morsel *morsel;

	write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	CHECK(!mkdir(CGROUP, 0755));
	write_text(CGROUP "/memory.max", limit);
	write_text(CGROUP "/cgroup.procs", "0");
	morsel = must_create(of_order, flags);
	write_text("/sys/fs/cgroup/cgroup.procs", "0");
	return morsel;
}

char *page_saying(const char *text)
{
	char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return strcpy(page, text);
}

struct filled make_filled(unsigned int of_order)
{
	struct filled filled = { .morsel = must_create(of_order, 0) };

	filled.fd = morsel_fd(filled.morsel);
	filled.size = morsel_size(filled.morsel);
	filled.memory = must_mount(filled.morsel, MORSEL_READ_WRITE);
	filled.last_offset = filled.size - 64;
	filled.last = filled.memory + filled.last_offset;
	strcpy(filled.memory, "first");
	strcpy(filled.last, "last");
	return filled;
}

bool is_intact(const struct filled *filled, const char *mount)
{
	return !strcmp(mount, "first") && !strcmp(mount + filled->last_offset, "last");
}

uint64_t pages_of(const struct morsel *morsel)
{
	uint64_t pages;

	CHECK(!morsel_usage(morsel, &pages, NULL));
	return pages;
}

uint64_t tables_of(const struct morsel *morsel)
{
	uint64_t tables;

	CHECK(!morsel_usage(morsel, NULL, &tables));
	return tables;
}

long read_field(const char *path, const char *name)
{
	FILE *file = fopen(path, "r");
	char line[128] = "";

	CHECK(file);
	while (strncmp(line, name, strlen(name)))
		CHECK(fgets(line, sizeof(line), file));
	fclose(file);
	return atol(line + strlen(name));
}

long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	long number;

	CHECK(file && fscanf(file, "%ld", &number) == 1);
	fclose(file);
	return number;
}

void write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);

	CHECK(write(fd, text, strlen(text)) > 0);
	close(fd);
}

void mark(const char *text)
{
	if (!access(MARKERS, F_OK))
		write_text(MARKERS, text);
}

bool file_contains(const char *path, const char *text)
{
	FILE *file = fopen(path, "r");
	bool found = false;
	char line[512];

	CHECK(file);
	while (fgets(line, sizeof(line), file))
		found |= !!strstr(line, text);
	CHECK(!ferror(file));
	fclose(file);
	return found;
}

pid_t must_fork(void)
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	return pid;
}

int outcome(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child);
	return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

void wait_until_asleep(pid_t process)
{
	char path[32];

	sprintf(path, "/proc/%d/status", process);
	while (!file_contains(path, "S (sleeping)"))
		usleep(1000);
}

pthread_mutex_t *make_mutex(void *mutex, int protocol, int robustness)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutexattr_setrobust(&attributes, robustness);
	CHECK(!pthread_mutex_init(mutex, &attributes));
	return mutex;
}

static sigjmp_buf escape;

static void catch(int signal_number)
{
	siglongjmp(escape, signal_number);
}

/* In this process, so that its own mount entry and TLB are what is tested. */
static int signal_on_access(char *address, bool write)
{
	int caught;

	signal(SIGSEGV, catch);
	signal(SIGBUS, catch);
	caught = sigsetjmp(escape, true);
	if (!caught && write)
		__atomic_fetch_add(address, 0, __ATOMIC_SEQ_CST);
	else if (!caught)
		__atomic_load_n(address, __ATOMIC_SEQ_CST);
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
	return caught;
}

int signal_on_read(const char *address)
{
	return signal_on_access((char *)address, false);
}

int signal_on_write(char *address)
{
	return signal_on_access(address, true);
}

struct bench make_bench_with(unsigned int probe_index, int domain_flags)
{
	struct bench bench = { morsel_domain_open_with(domain_flags | setup.domain_flags) };

	CHECK(bench.domain && !probe_open(&bench.probe, bench.domain, probe_index));
	bench.fd = morsel_domain_fd(bench.domain);
	return bench;
}

struct bench make_bench(void)
{
	return make_bench_with(0, 0);
}

int least_write_rights(void)
{
	return setup.has_write_only ? MORSEL_WRITE : MORSEL_READ_WRITE;
}

uint64_t must_map(struct bench *bench, const struct morsel *morsel, int rights)
{
	uint64_t iova;

	CHECK(!morsel_map(bench->domain, morsel, rights, &iova));
	return iova;
}

bool device_sees(const struct probe *probe, uint64_t iova, const char *text)
{
	char seen[64];

	return probe_read(probe, iova, seen, strlen(text) + 1) == DMA_PROBE_OK &&
	       !memcmp(seen, text, strlen(text) + 1);
}

bool device_writes(const struct probe *probe, uint64_t iova, const char *text)
{
	return probe_write(probe, iova, text, strlen(text) + 1) == DMA_PROBE_OK;
}
