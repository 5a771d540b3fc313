// SPDX-License-Identifier: MIT
/*
 * From an NVMe drive to the accelerator, through a morsel that no process maps.
 *
 * Each device has a domain of its own. The drive can only write the morsel, and
 * the accelerator only read it.
 */
#include <signal.h>
#include <stdio.h>

#include "accel.h"
#include "nvme.h"
#include "tool.h"

static const char help[] =
	"usage: morsel-pipeline [--take] [--copy] PCI-ADDRESS OFFSET LENGTH\n"
	"Prints the accelerator's CRC-32 of that part of the drive.\n"
	"  --take   take the drive from its kernel driver meanwhile\n"
	"  --copy   print the accelerator's copy of it instead";

static struct morsel_domain *drive_domain, *accel_domain;

/* However the program ends, the drive goes back to its driver. */
static void close_domains(void)
{
	morsel_domain_close(drive_domain);
	morsel_domain_close(accel_domain);
}

static struct morsel *produce(const char *address, int flags, uint64_t offset, uint64_t length)
{
	struct nvme_queue queue;
	struct morsel *morsel;
	struct nvme nvme;
	uint64_t iova;

	must(!nvme_open(&nvme, drive_domain, address, flags) &&
	     !nvme_check_range(&nvme, offset, length) && !nvme_queue_open(&nvme, &queue));
	morsel = morsel_create(morsel_order_for(length));
	must(morsel && !morsel_populate(morsel, 0, length) &&
	     !map_for_writing(drive_domain, morsel, &iova) &&
	     !nvme_read(&queue, offset, length, iova));
	return morsel;
}

static void consume(const struct accel *accel, const struct morsel *morsel, uint64_t length,
		    bool copies)
{
	struct dma_memory copy = { };
	uint32_t crc32;
	uint64_t iova;
	int status;

	must(!morsel_map(accel_domain, morsel, MORSEL_READ, &iova));
	must(!copies || !dma_memory_open(&copy, accel_domain, MEMORY_ANY, length));
	accel_start(accel, copies ? ACCEL_COPY : ACCEL_CHECKSUM, iova, copy.iova, length);
	status = accel_wait(accel, &crc32);
	if (status != ACCEL_OK)
		errx(EXIT_FAILURE, "the accelerator reports status %d", status);

	if (copies)
		fwrite(copy.bytes, 1, length, stdout);
	else
		printf("%08x\n", crc32);
	if (ferror(stdout) || fflush(stdout))
		err(EXIT_FAILURE, "cannot write the output");
}

int main(int argc, char **argv)
{
	uint64_t offset, length;
	bool copies = false;
	struct accel accel;
	int flags = 0;

	for (; argc > 4; argc--, argv++) {
		if (!strcmp(argv[1], "--take"))
			flags = MORSEL_DEVICE_TAKE;
		else if (!strcmp(argv[1], "--copy"))
			copies = true;
		else
			break;
	}
	if (argc != 4)
		errx(EXIT_USAGE, "%s", help);
	offset = number_in("the offset", argv[2], 0, UINT64_MAX);
	length = number_in("the length", argv[3], 1, 1ULL << 39);

	signal(SIGPIPE, SIG_IGN);
	atexit(close_domains);
	drive_domain = morsel_domain_open();
	accel_domain = morsel_domain_open();
	must(drive_domain && accel_domain);
	if (accel_open(&accel, accel_domain))
		errx(EXIT_FAILURE, "%s\nThe guest needs --vfio-user-accel.", morsel_error());

	consume(&accel, produce(argv[1], flags, offset, length), length, copies);
	return EXIT_SUCCESS;
}
