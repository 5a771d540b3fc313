// SPDX-License-Identifier: MIT
/* A user-space driver for vfio-user-accel. */
#include <unistd.h>

#include "accel.h"
#include "mmio.h"

/* Each look at a register is a round trip that holds the DMA up. */
#define POLL_MICROSECONDS 200

int accel_open(struct accel *accel, struct morsel_domain *domain)
{
	char address[MORSEL_ADDRESS_SIZE];

	if (morsel_find_device(ACCEL_VENDOR_ID, ACCEL_DEVICE_ID, 0, address))
		return -1;

	accel->device = morsel_device_open(domain, address, 0);
	accel->bar = accel->device ? morsel_device_bar(accel->device, 0, NULL) : NULL;
	return accel->bar ? 0 : -1;
}

void accel_start(const struct accel *accel, unsigned int command, uint64_t source,
		 uint64_t destination, uint64_t length)
{
	mmio_write64(accel->bar, 8 * ACCEL_SOURCE, source);
	mmio_write64(accel->bar, 8 * ACCEL_DESTINATION, destination);
	mmio_write64(accel->bar, 8 * ACCEL_LENGTH, length);
	mmio_write64(accel->bar, 8 * ACCEL_COMMAND, command);
}

int accel_wait(const struct accel *accel, uint32_t *crc32)
{
	int status;

	while ((status = mmio_read64(accel->bar, 8 * ACCEL_STATUS)) == ACCEL_BUSY)
		usleep(POLL_MICROSECONDS);
	*crc32 = mmio_read64(accel->bar, 8 * ACCEL_CRC32);
	return status;
}
