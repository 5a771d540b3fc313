// SPDX-License-Identifier: GPL-2.0-or-later
/* Devices that join a domain, leave it, are reset, and misbehave. */
#include <fcntl.h>

#include <linux/pci_regs.h>
#include <linux/vfio.h>

#include "exercise.h"

#define SIZE	(4 * PAGE)
#define RESPONSE_MS	1000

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

/* Through sysfs, since VFIO would ignore the write */
static void set_pri_control(uint16_t control)
{
	int config = TRY(open_probe_attribute("config", O_RDWR));
	uint32_t header = PCI_CFG_SPACE_SIZE << 20;
	off_t at;

	do {
		at = PCI_EXT_CAP_NEXT(header);
		if (!at || pread(config, &header, sizeof(header), at) != sizeof(header))
			skip("the device's PRI capability cannot be read");
	} while (PCI_EXT_CAP_ID(header) != PCI_EXT_CAP_ID_PRI);
	TRY(pwrite(config, &control, sizeof(control), at + PCI_PRI_CTRL));
	close(config);
}

/* The device asks for a page, though its domain takes no requests. A driver need not answer. */
STEP(unwanted_page_request)
{
	char *memory = new_memory(SIZE, false);

	open_domain();
	set_pri_control(PCI_PRI_CTRL_ENABLE);
	probe_set(&probe, DMA_PROBE_FLAGS, DMA_PROBE_FLAG_ATS | DMA_PROBE_FLAG_PRI);
	probe_set(&probe, DMA_PROBE_SOURCE, IOVA);
	probe_set(&probe, DMA_PROBE_LENGTH, 1);
	probe_set(&probe, DMA_PROBE_COMMAND, DMA_PROBE_READ);
	for (int i = 0; i < RESPONSE_MS && probe_get(&probe, DMA_PROBE_STATUS) == DMA_PROBE_WAITING; i++)
		usleep(1000);
	probe_set(&probe, DMA_PROBE_COMMAND, DMA_PROBE_ABORT);
	set_pri_control(0);
	if (probe_get(&probe, DMA_PROBE_DONE))
		fail("the device was given a page that is not mapped");

	probe_set(&probe, DMA_PROBE_FLAGS, 0);
	map(IOVA, memory, SIZE, READ_WRITE);
	expect_mapped(&probe, IOVA, memory, SIZE);
}
