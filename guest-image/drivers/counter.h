/* SPDX-License-Identifier: MIT */
/* The AMD IOMMU's performance counters, through Linux's perf events. */
#ifndef COUNTER_H
#define COUNTER_H

#include <morsel.h>

#define COUNTER_PMU	"/sys/bus/event_source/devices/amd_iommu_0"
#define COUNTER_EVENTS	COUNTER_PMU "/events"

/* Returns a descriptor that counts from now on. Fails as libmorsel's functions do. */
int counter_open(const char *event);

/* The events since the last call; -1 if there is no such counter. */
int64_t counter_take(int counter);

#endif
