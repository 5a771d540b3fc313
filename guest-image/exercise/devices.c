// SPDX-License-Identifier: GPL-2.0-or-later
/* Devices that join a domain, leave it, and are reset. */
#include <linux/vfio.h>

#include "exercise.h"

#define SIZE	(4 * PAGE)

void expect_both_follow(const struct probe *second, char *memory, size_t size)
{
	map(IOVA + size, memory + size, size, READ_WRITE);
	expect_mapped(&probe, IOVA, memory, 2 * size);
	expect_mapped(second, IOVA, memory, 2 * size);

	unmap(IOVA, size);
	expect_unmapped(&probe, IOVA, size);
	expect_unmapped(second, IOVA, size);
}

STEP(two_devices)
{
	char *memory = new_memory(2 * SIZE, false);
	struct probe second;

	open_domain();
	map(IOVA, memory, SIZE, READ_WRITE);
	open_probe(&second, 1);
	expect_both_follow(&second, memory, SIZE);

	morsel_device_close(probe.device);
	expect_mapped(&second, IOVA + SIZE, memory + SIZE, SIZE);
	unmap(IOVA + SIZE, SIZE);
	expect_unmapped(&second, IOVA + SIZE, SIZE);
}

/* Each domain is closed with its pages mapped and cached. The next gets its ID. */
STEP(domain_is_reused)
{
	char *memory = new_memory(3 * SIZE, false);

	for (int round = 0; round < 3; round++) {
		open_domain();
		expect_unmapped(&probe, IOVA, SIZE);
		map(IOVA, memory + round * SIZE, SIZE, READ_WRITE);
		expect_mapped(&probe, IOVA, memory + round * SIZE, SIZE);
		close_domain();
	}
}

STEP(function_reset)
{
	char *memory = new_memory(SIZE, false);

	open_domain();
	map(IOVA, memory, SIZE, READ_WRITE);
	expect_mapped(&probe, IOVA, memory, SIZE);
	TRY(ioctl(morsel_device_fd(probe.device), VFIO_DEVICE_RESET));
	expect_mapped(&probe, IOVA, memory, SIZE);
	unmap(IOVA, SIZE);
	expect_unmapped(&probe, IOVA, SIZE);
}
