// SPDX-License-Identifier: MIT
/* Starting and stopping an NVMe controller, and making its queues. */
#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "clock.h"
#include "mmio.h"
#include "nvme-rings.h"

#define NVME_CLASS		0x010802
#define DEFAULT_TIMEOUT_MS	30000

#define CAP			0x00
#define CAP_DEPTH(cap)		(((cap) & 0xffff) + 1)
#define CAP_PATIENCE_MS(cap)	(((cap) >> 24 & 0xff) * 500)
#define CAP_STRIDE(cap)		(4U << ((cap) >> 32 & 0xf))
#define CAP_LEAST_PAGE(cap)	(NVME_PAGE << ((cap) >> 48 & 0xf))
#define INTERRUPT_MASK_SET	0x0c
#define CC			0x14
/* With commands of 2^6 bytes, and completions of 2^4 */
#define CC_ENABLE		(1 | 6 << 16 | 4 << 20)
#define ADMIN_DEPTHS		0x24
#define ADMIN_COMMANDS		0x28
#define ADMIN_COMPLETIONS	0x30

enum {
	DELETE_SUBMISSION_RING = 0,
	CREATE_SUBMISSION_RING = 1,
	DELETE_COMPLETION_RING = 4,
	CREATE_COMPLETION_RING = 5,
	IDENTIFY = 6,
	SET_FEATURES = 9,
};

enum { ABOUT_NAMESPACE, ABOUT_CONTROLLER };

#define FEATURE_QUEUE_COUNT	7
#define RING_IS_CONTIGUOUS	1

/* Offsets in what IDENTIFY returns */
#define CONTROLLER_MAX_TRANSFER	77
#define NAMESPACE_BLOCKS	0
#define NAMESPACE_FORMAT_INDEX	26
#define NAMESPACE_FORMATS	128

struct block_format {
	uint16_t metadata_size;
	uint8_t size_shift, performance;
};

static int set_enabled(struct nvme *nvme, bool enabled)
{
	uint64_t deadline = wall_ns() + CAP_PATIENCE_MS(mmio_read64(nvme->bar, CAP)) * 1000000;

	mmio_write32(nvme->bar, CC, enabled ? CC_ENABLE : 0);
	while ((mmio_read32(nvme->bar, NVME_CSTS) & NVME_CSTS_READY) != enabled) {
		if (wall_ns() > deadline)
			return morsel_fail(ETIMEDOUT, "the drive does not %s",
					   enabled ? "start" : "stop");
		usleep(1000);
	}
	return 0;
}

static int start(struct nvme *nvme)
{
	uint64_t cap = mmio_read64(nvme->bar, CAP);

	if (CAP_LEAST_PAGE(cap) != NVME_PAGE)
		return morsel_fail(EOPNOTSUPP, "the drive does not take 4 KiB pages");
	nvme->doorbell_stride = CAP_STRIDE(cap);
	nvme->depth = MIN(NVME_DEPTH, CAP_DEPTH(cap));
	if (set_enabled(nvme, false) || nvme_rings_open(nvme, &nvme->admin, 0))
		return -1;

	mmio_write32(nvme->bar, ADMIN_DEPTHS, (nvme->depth - 1) * 0x10001);
	mmio_write64(nvme->bar, ADMIN_COMMANDS, NVME_RING_IOVA(&nvme->admin, commands));
	mmio_write64(nvme->bar, ADMIN_COMPLETIONS, NVME_RING_IOVA(&nvme->admin, completions));
	if (set_enabled(nvme, true))
		return -1;
	mmio_write32(nvme->bar, INTERRUPT_MASK_SET, UINT32_MAX);
	return 0;
}

/* Valid until the next call */
static const uint8_t *identify(struct nvme *nvme, int about)
{
	const struct nvme_command command = {
		.opcode = IDENTIFY,
		.namespace = about == ABOUT_NAMESPACE,
		.prp1 = NVME_RING_IOVA(&nvme->admin, page_lists),
		.word10 = about,
	};

	if (nvme_execute(&nvme->admin, command) < 0)
		return NULL;
	return (uint8_t *)nvme->admin.memory.bytes + offsetof(struct nvme_rings, page_lists);
}

static int learn_geometry(struct nvme *nvme)
{
	const uint8_t *answer = identify(nvme, ABOUT_CONTROLLER);
	const struct block_format *format;
	unsigned int shift;

	if (!answer)
		return -1;
	shift = answer[CONTROLLER_MAX_TRANSFER];
	nvme->max_transfer = shift && shift < 16 ? MIN(NVME_PAGE << shift, NVME_MAX_TRANSFER) :
						   NVME_MAX_TRANSFER;

	answer = identify(nvme, ABOUT_NAMESPACE);
	if (!answer)
		return -1;
	format = (const struct block_format *)(answer + NAMESPACE_FORMATS);
	format += answer[NAMESPACE_FORMAT_INDEX] & 0xf;
	if (format->metadata_size || format->size_shift < 9 || format->size_shift > 12)
		return morsel_fail(EOPNOTSUPP, "namespace 1 is absent, or has unusual blocks");

	nvme->block_size = 1U << format->size_shift;
	nvme->size = *(const uint64_t *)(answer + NAMESPACE_BLOCKS) * nvme->block_size;
	return 0;
}

static int ask_for_queues(struct nvme *nvme)
{
	int64_t granted = nvme_execute(&nvme->admin, (struct nvme_command) {
		.opcode = SET_FEATURES,
		.word10 = FEATURE_QUEUE_COUNT,
		.word11 = (NVME_MAX_QUEUES - 1) * 0x10001,
	});

	if (granted < 0)
		return -1;
	nvme->queue_count = MIN(MIN(granted & 0xffff, granted >> 16) + 1, NVME_MAX_QUEUES);
	return 0;
}

int nvme_open(struct nvme *nvme, struct morsel_domain *domain, const char *address, int flags)
{
	int class = morsel_device_class(address);

	*nvme = (struct nvme) { .domain = domain, .timeout_ms = DEFAULT_TIMEOUT_MS };
	if (class != NVME_CLASS)
		return class < 0 ? -1 : morsel_fail(ENODEV, "%s is not an NVMe drive", address);

	nvme->device = morsel_device_open(domain, address, flags);
	nvme->bar = nvme->device ? morsel_device_bar(nvme->device, 0, NULL) : NULL;
	if (nvme->bar && !start(nvme) && !learn_geometry(nvme) && !ask_for_queues(nvme))
		return 0;

	nvme_close(nvme);
	return -1;
}

void nvme_close(struct nvme *nvme)
{
	int error = errno;

	if (nvme->bar)
		set_enabled(nvme, false);
	dma_memory_close(&nvme->admin.memory);
	morsel_device_close(nvme->device);
	*nvme = (struct nvme) { };
	errno = error;
}

static int create_ring(struct nvme_queue *queue, uint8_t opcode, uint64_t iova, uint32_t word11)
{
	return nvme_execute(&queue->nvme->admin, (struct nvme_command) {
		.opcode = opcode,
		.prp1 = iova,
		.word10 = (queue->depth - 1) << 16 | queue->id,
		.word11 = word11 | RING_IS_CONTIGUOUS,
	}) < 0 ? -1 : 0;
}

/* A ring that the drive keeps would point at memory that is about to be reused. */
static void delete_ring(struct nvme_queue *queue, uint8_t opcode)
{
	const struct nvme_command command = { .opcode = opcode, .word10 = queue->id };

	if (nvme_execute(&queue->nvme->admin, command) < 0) {
		queue->nvme->admin.is_stuck = true;
		set_enabled(queue->nvme, false);
	}
}

static int create_rings(struct nvme_queue *queue)
{
	if (create_ring(queue, CREATE_COMPLETION_RING, NVME_RING_IOVA(queue, completions), 0))
		return -1;
	if (!create_ring(queue, CREATE_SUBMISSION_RING, NVME_RING_IOVA(queue, commands),
			 queue->id << 16))
		return 0;
	delete_ring(queue, DELETE_COMPLETION_RING);
	return -1;
}

int nvme_queue_open(struct nvme *nvme, struct nvme_queue *queue)
{
	unsigned int id = __builtin_ffsll(~nvme->queues_in_use);

	if (!id || id > nvme->queue_count)
		return morsel_fail(EBUSY, "all %u of the drive's queues are taken", nvme->queue_count);
	if (nvme_rings_open(nvme, queue, id))
		return -1;
	if (create_rings(queue)) {
		dma_memory_close(&queue->memory);
		return -1;
	}
	nvme->queues_in_use |= 1ULL << (id - 1);
	return 0;
}

/* Deleting the submission ring aborts the commands in it. */
void nvme_queue_close(struct nvme_queue *queue)
{
	delete_ring(queue, DELETE_SUBMISSION_RING);
	delete_ring(queue, DELETE_COMPLETION_RING);
	dma_memory_close(&queue->memory);
	queue->nvme->queues_in_use &= ~(1ULL << (queue->id - 1));
	queue->is_stuck = true;
}
