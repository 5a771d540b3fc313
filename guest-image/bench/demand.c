// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * bench-demand: times a dma-probe's page requests for absent memory, and then
 * revoking, restoring and freeing that memory. It is a morsel, or else ordinary
 * memory under Linux's shared virtual addressing (SVA).
 *
 * Each trial prints a line of JSON for each operation. For SVA, the probe must
 * be the only device that is bound to uio_pci_sva.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "clock.h"
#include "memory.h"
#include "probe.h"
#include "tool.h"

#define HUGE_PAGE	(2UL << 20)
#define IOVA		(1ULL << 30)

enum operation { MAP, FAULT, UNMAP, FREE };

static const char *const operation_names[] = { "map", "fault", "unmap", "free" };

static struct probe probe;
static struct morsel_domain *domain;
static uint64_t size;
static bool is_huge;

/* Under SVA there is a @buffer, and otherwise a @morsel. */
struct object {
	char *buffer;
	struct morsel *morsel;
};

static int open_attribute(const char *device, const char *name, int flags)
{
	char path[96];
	int fd;

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", device, name);
	fd = open(path, flags | O_CLOEXEC);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot open %s", path);
	return fd;
}

static void open_with_sva(const char *device)
{
	char pasid[16] = "";

	/* Opening it binds this process's address space to the device. */
	if (open("/dev/uio0", O_RDWR | O_CLOEXEC) < 0)
		err(EXIT_FAILURE, "cannot open /dev/uio0");
	if (read(open_attribute(device, "pasid", O_RDONLY), pasid, sizeof(pasid) - 1) <= 0)
		err(EXIT_FAILURE, "cannot read the PASID");
	probe.bar = mmap(NULL, DMA_PROBE_BAR_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			 open_attribute(device, "resource0", O_RDWR), 0);
	if (probe.bar == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map the registers of %s", device);

	probe_use_page_requests(&probe, true);
	probe_set(&probe, DMA_PROBE_PASID, strtoul(pasid, NULL, 10));
}

static void open_in_domain(const char *device)
{
	domain = morsel_domain_open_with(MORSEL_DOMAIN_DEMAND_PAGING);
	must(domain && !probe_open_at(&probe, domain, device));
	probe_use_page_requests(&probe, true);
}

static void device_writes(uint64_t address)
{
	int status = probe_run(&probe, DMA_PROBE_WRITE, 0, address, size);

	if (status != DMA_PROBE_OK)
		errx(EXIT_FAILURE, "the device's write ended with status %d", status);
}

static void do_on_morsel(enum operation operation, struct morsel *morsel)
{
	if (operation == MAP)
		must(!morsel_map_at(domain, morsel, MORSEL_READ_WRITE, IOVA));
	else if (operation == UNMAP)
		must(!morsel_unmap(domain, IOVA));
	else if (operation == FREE)
		must(!morsel_evict(morsel, 0, size, 0));
	else
		device_writes(IOVA);
}

/* The device can reach whatever the process can, so only mprotect() takes a buffer from it. */
static void do_on_buffer(enum operation operation, char *buffer)
{
	int failed = 0;

	if (operation == MAP)
		failed = mprotect(buffer, size, PROT_READ | PROT_WRITE);
	else if (operation == UNMAP)
		failed = mprotect(buffer, size, PROT_NONE);
	else if (operation == FREE)
		failed = madvise(buffer, size, MADV_DONTNEED);
	else
		device_writes((uintptr_t)buffer);
	if (failed)
		err(EXIT_FAILURE, "cannot %s the buffer", operation_names[operation]);
}

/*
 * While the device writes, this thread only polls, for as long as the host
 * takes. So that counts the other threads, in which Linux serves page requests.
 */
static uint64_t clock_for(enum operation operation)
{
	return operation == FAULT ? wall_ns() - thread_ns() : wall_ns();
}

static void measure(enum operation operation, const struct object *object)
{
	uint64_t start, ns;

	wait_for_tick_phase();
	start = clock_for(operation);
	if (object->morsel)
		do_on_morsel(operation, object->morsel);
	else
		do_on_buffer(operation, object->buffer);
	ns = clock_for(operation) - start;
	printf("{\"operation\": \"%s\", \"bytes\": %" PRIu64 ", \"nanoseconds\": %" PRIu64 "}\n",
	       operation_names[operation], size, ns);
}

static void try_once(void)
{
	struct object object = { };

	if (domain)
		object.morsel = morsel_create_with(2, is_huge ? MORSEL_HUGE_2M : 0);
	else
		object.buffer = anonymous_memory(size, is_huge);
	must(object.morsel || object.buffer);
	if (object.morsel)
		do_on_morsel(MAP, object.morsel);

	measure(FAULT, &object);
	if (object.buffer && is_huge && huge_bytes() < size)
		errx(EXIT_FAILURE, "the kernel did not give %" PRIu64 " bytes in huge pages", size);
	measure(UNMAP, &object);
	measure(MAP, &object);
	measure(FREE, &object);

	if (object.morsel)
		do_on_morsel(UNMAP, object.morsel);
	else
		munmap(object.buffer, size);
	morsel_close(object.morsel);
}

int main(int argc, char **argv)
{
	bool uses_sva = take_flag(&argc, &argv, "--sva");
	uint64_t trials;

	is_huge = take_flag(&argc, &argv, "--huge");
	if (argc != 4)
		errx(EXIT_USAGE, "usage: bench-demand [--sva] [--huge] PCI-ADDRESS BYTES TRIALS");
	size = number_in("BYTES", argv[2], HUGE_PAGE, IOVA);
	trials = number_in("TRIALS", argv[3], 1, UINT32_MAX);
	if (size % HUGE_PAGE)
		errx(EXIT_USAGE, "BYTES must be a multiple of 2 MiB");

	if (uses_sva)
		open_with_sva(argv[1]);
	else
		open_in_domain(argv[1]);
	while (trials--)
		try_once();
	morsel_domain_close(domain);
	return EXIT_SUCCESS;
}
