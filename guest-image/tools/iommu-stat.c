// SPDX-License-Identifier: GPL-2.0-or-later
/* Counts Linux's amd_iommu perf events while a command runs: a small `perf stat`. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/perf_event.h>

#define PMU		"/sys/bus/event_source/devices/amd_iommu_0"
#define MAX_EVENTS	8

static unsigned int read_number(const char *directory, const char *name, const char *format)
{
	unsigned int number;
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = fopen(path, "re");
	if (!file || fscanf(file, format, &number) != 1)
		errx(2, "there is no %s", path);
	fclose(file);
	return number;
}

static int open_event(const char *name)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = read_number(PMU, "type", "%u"),
		.config = read_number(PMU "/events", name, "csource=%x"),
	};
	int fd = syscall(SYS_perf_event_open, &attributes, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		err(1, "cannot count %s", name);
	return fd;
}

static int run(char **argv)
{
	pid_t child = fork();
	int status;

	if (!child) {
		execvp(argv[0], argv);
		err(127, "%s", argv[0]);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(1, "cannot start %s", argv[0]);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char **argv)
{
	int events[MAX_EVENTS], count = 0, status;
	char **names = argv + 1;

	while (count + 1 < argc && strcmp(names[count], "--"))
		count++;
	if (!count || count > MAX_EVENTS || count + 2 >= argc)
		errx(2, "usage: iommu-stat EVENT... -- COMMAND [ARG...]\n"
			"with up to %d of the events in " PMU "/events", MAX_EVENTS);

	for (int i = 0; i < count; i++)
		events[i] = open_event(names[i]);
	status = run(names + count + 1);

	for (int i = 0; i < count; i++) {
		uint64_t value;

		if (read(events[i], &value, sizeof(value)) != sizeof(value))
			err(1, "cannot read %s", names[i]);
		fprintf(stderr, "%12" PRIu64 " %s\n", value, names[i]);
	}
	return status;
}
