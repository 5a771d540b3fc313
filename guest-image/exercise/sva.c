// SPDX-License-Identifier: GPL-2.0-or-later
/* Shared virtual addressing, through uio_pci_generic_sva: PASIDs and page requests. */
#include <fcntl.h>
#include <sys/wait.h>

#include "exercise.h"

#define DRIVER	"/sys/bus/pci/drivers/uio_pci_sva"
#define SIZE	(8 * PAGE)

static void write_and_close(int fd, const char *text)
{
	TRY(write(fd, text, strlen(text)));
	close(fd);
}

/* The device stays bound, since in Linux 7.3 that driver leaks its MSI when it is unbound. */
static void bind_driver(void)
{
	char address[MORSEL_ADDRESS_SIZE];

	if (access(DRIVER, F_OK))
		skip("needs CONFIG_UIO_PCI_GENERIC_SVA");
	must(!morsel_find_device(DMA_PROBE_VENDOR_ID, DMA_PROBE_DEVICE_ID, 0, address));
	if (open_probe_attribute("uio", O_PATH) < 0) {
		if (open_probe_attribute("driver", O_PATH) >= 0)
			write_and_close(open_probe_attribute("driver/unbind", O_WRONLY), address);
		write_and_close(open_probe_attribute("driver_override", O_WRONLY), "uio_pci_sva");
		write_and_close(open(DRIVER "/bind", O_WRONLY | O_CLOEXEC), address);
	}
	probe.bar = (void *)TRY(mmap(NULL, DMA_PROBE_BAR_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
				     open_probe_attribute("resource0", O_RDWR), 0));
}

/* The device shares this process's address space for as long as the result is open. */
static int bind_process(void)
{
	int fd = open("/dev/uio0", O_RDWR | O_CLOEXEC);
	char pasid[16] = "";

	if (fd < 0)
		skip("the driver does not offer SVA for this device");
	TRY(read(open_probe_attribute("pasid", O_RDONLY), pasid, sizeof(pasid) - 1));
	probe_use_page_requests(&probe, true);
	probe_set(&probe, DMA_PROBE_PASID, strtoul(pasid, NULL, 10));
	return fd;
}

/* In a process of its own, which gets a PASID of its own */
static void run_bound(void (*use)(int uio))
{
	int status;

	if (!TRY(fork())) {
		use(bind_process());
		exit(EXIT_SUCCESS);
	}
	TRY(wait(&status));
	if (status)
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static void expect_shared(char *memory, size_t size)
{
	expect_mapped(&probe, (uintptr_t)memory, memory, size);
}

static void change_mappings(int uio)
{
	for (int huge = 0; huge < 2; huge++) {
		char *memory = new_memory(2 * HUGE_PAGE, huge), *moved = memory + HUGE_PAGE;

		expect_shared(memory, SIZE);
		TRY(madvise(memory, HUGE_PAGE, MADV_DONTNEED));
		expect_shared(memory, SIZE);

		TRY(mprotect(memory + PAGE, 3 * PAGE, PROT_READ));
		expect_unmapped(&probe, (uintptr_t)memory + PAGE, 3 * PAGE);
		TRY(mprotect(memory + PAGE, 3 * PAGE, PROT_READ | PROT_WRITE));
		expect_shared(memory, SIZE);

		TRY(mremap(memory, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved));
		expect_unmapped(&probe, (uintptr_t)memory, SIZE);
		expect_shared(moved, SIZE);

		TRY(munmap(moved, HUGE_PAGE));
		expect_unmapped(&probe, (uintptr_t)moved, SIZE);
	}
	close(uio);
}

STEP(sva_mappings_change)
{
	bind_driver();
	run_bound(change_mappings);
}

/* The device's write must copy the page, and leave the child's as it was. */
static void copy_on_write(int uio)
{
	char *memory = new_memory(PAGE, false);
	int pipe_fds[2], status;

	expect_shared(memory, PAGE);
	*(uint64_t *)memory = 1;
	TRY(pipe(pipe_fds));
	if (!TRY(fork())) {
		close(pipe_fds[1]);
		_exit(read(pipe_fds[0], &status, 1) || *(uint64_t *)memory != 1);
	}
	expect_write(&probe, (uintptr_t)memory, memory);
	close(pipe_fds[1]);
	TRY(wait(&status));
	if (status)
		fail("the device's write reached a child's copy of the page");
	close(uio);
}

STEP(sva_fork)
{
	bind_driver();
	run_bound(copy_on_write);
}

static void make_bad_requests(int uio)
{
	char *memory = new_memory(2 * PAGE, false);

	expect_no_read(&probe, PAGE);
	/* The kernel's own half */
	expect_no_read(&probe, -PAGE);
	expect_shared(memory, PAGE);

	close(uio);
	if (probe_run(&probe, DMA_PROBE_WRITE, 0, (uintptr_t)memory, 1) == DMA_PROBE_OK)
		fail("the device can write with a PASID that was unbound");
	probe_set(&probe, DMA_PROBE_PASID, 0);
	if (probe_run(&probe, DMA_PROBE_WRITE, 0, (uintptr_t)memory + PAGE, 1) == DMA_PROBE_OK)
		fail("the device can write with PASID 0");
}

STEP(sva_bad_requests)
{
	bind_driver();
	run_bound(make_bad_requests);
}

/* The address space goes before the file does. */
static void exit_while_bound(int uio)
{
	expect_shared(new_memory(SIZE, false), SIZE);
}

/* The second process gets the PASID of the first, and the same addresses. */
STEP(sva_process_exits)
{
	bind_driver();
	run_bound(exit_while_bound);
	run_bound(exit_while_bound);
}
