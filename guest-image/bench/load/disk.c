// SPDX-License-Identifier: GPL-2.0-or-later
/* Reading the drive: through Linux's driver, or through ours with a mount for each read. */
#include <sys/param.h>

#include "clock.h"
#include "load.h"
#include "nvme.h"
#include "pattern.h"
#include "tool.h"

#define DISK "/dev/nvme0n1"

static struct job {
	uint64_t reads;
	char *buffers[BUFFERS];
} jobs[MAX_JOBS];

/* Not the last that this buffer had, so that a read which does nothing shows. */
static uint64_t next_offset(unsigned int job)
{
	uint64_t places = (LOAD_BYTES - shape.bytes) / PAGE - 1;

	return (job * 61 + jobs[job].reads++ * 37) % (places | 1) * PAGE;
}

static int disk;

static void open_disk(void)
{
	disk = open(DISK, O_RDONLY | O_DIRECT | O_CLOEXEC);
	if (disk < 0)
		err(EXIT_FAILURE, DISK);
	for (unsigned int job = 0; job < shape.jobs; job++) {
		for (unsigned int i = 0; i < BUFFERS; i++)
			jobs[job].buffers[i] = make_buffer(shape.bytes);
	}
}

static void read_disk(unsigned int job)
{
	for (uint64_t i = 0; i < shape.ios; i++) {
		char *buffer = jobs[job].buffers[jobs[job].reads % BUFFERS];
		uint64_t offset = next_offset(job);

		if (pread(disk, buffer, shape.bytes, offset) != (ssize_t)shape.bytes)
			err(EXIT_FAILURE, "cannot read " DISK);
		expect_pattern(buffer, offset, shape.bytes);
	}
}

const struct workload nvme_reads = { "nvme", .open = open_disk, .run = { read_disk } };

static struct nvme nvme;
static struct nvme_queue queue;
static struct morsel *morsels[BUFFERS];

static void open_with_morsels(void)
{
	struct morsel_domain *domain = morsel_domain_open();

	if (shape.jobs != 1)
		errx(EXIT_USAGE, "morsel takes one job, since threads cannot share a domain");
	must(domain && !nvme_open(&nvme, domain, DRIVE, MORSEL_DEVICE_TAKE) &&
	     !nvme_queue_open(&nvme, &queue));
	for (unsigned int i = 0; i < BUFFERS; i++) {
		morsels[i] = morsel_create(1);
		must(morsels[i] && !morsel_populate(morsels[i], 0, (shape.bytes + PAGE - 1) & -PAGE));
		jobs->buffers[i] = morsel_mount(morsels[i], MORSEL_READ);
		must(jobs->buffers[i]);
	}
}

static void read_into_morsels(unsigned int job)
{
	for (uint64_t i = 0; i < shape.ios; i++) {
		unsigned int turn = jobs->reads % BUFFERS;
		uint64_t offset = next_offset(job), iova, start, exposure;

		must(!map_for_writing(nvme.domain, morsels[turn], &iova) &&
		     !nvme_read(&queue, offset, shape.bytes, iova));
		start = wall_ns();
		must(!morsel_unmap(nvme.domain, iova));
		exposure = wall_ns() - start;

		tally.exposed_byte_ns += exposure * ((shape.bytes + PAGE - 1) & -PAGE);
		tally.longest_exposure_ns = MAX(tally.longest_exposure_ns, exposure);
		expect_pattern(jobs->buffers[turn], offset, shape.bytes);
	}
	tally.polling_ns += queue.idle_ns;
	queue.idle_ns = 0;
}

const struct workload morsel_reads = {
	"morsel", .open = open_with_morsels, .run = { read_into_morsels },
};
