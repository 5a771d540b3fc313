/* SPDX-License-Identifier: MIT */
/* A user-space driver for vfio-user-accel. */
#ifndef ACCEL_H
#define ACCEL_H

#include <morsel.h>

#include "vfio-user-accel/registers.h"

struct accel {
	struct morsel_device *device;
	void *bar;
};

/* Fails as libmorsel's functions do. */
int accel_open(struct accel *accel, struct morsel_domain *domain);

void accel_start(const struct accel *accel, unsigned int command, uint64_t source,
		 uint64_t destination, uint64_t length);

/* Returns the status, ACCEL_OK or another, and the checksum of what was moved. */
int accel_wait(const struct accel *accel, uint32_t *crc32);

#endif
