// SPDX-License-Identifier: MIT
/* The AMD IOMMU's performance counters, through Linux's perf events. */
#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/perf_event.h>

#include "counter.h"

static int read_number(const char *directory, const char *name, const char *format)
{
	char path[256];
	int number = -1;
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	file = fopen(path, "re");
	if (!file)
		return morsel_fail(errno, "there is no %s", path);
	if (fscanf(file, format, &number) != 1)
		number = morsel_fail(EINVAL, "cannot understand %s", path);
	fclose(file);
	return number;
}

int counter_open(const char *event)
{
	int type = read_number(COUNTER_PMU, "type", "%d");
	int source = type < 0 ? -1 : read_number(COUNTER_EVENTS, event, "csource=%i");
	struct perf_event_attr attributes = {
		.size = sizeof(attributes), .type = type, .config = source,
	};
	int fd;

	if (source < 0)
		return -1;
	fd = syscall(SYS_perf_event_open, &attributes, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? morsel_fail(errno, "cannot count %s", event) : fd;
}

/* Linux 6.12 adds a running counter's whole count again at each read, so stop it first. */
int64_t counter_take(int counter)
{
	int64_t value;

	if (ioctl(counter, PERF_EVENT_IOC_DISABLE, 0) ||
	    read(counter, &value, sizeof(value)) != sizeof(value) ||
	    ioctl(counter, PERF_EVENT_IOC_RESET, 0) || ioctl(counter, PERF_EVENT_IOC_ENABLE, 0))
		return -1;
	return value;
}
