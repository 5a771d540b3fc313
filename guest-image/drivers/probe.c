// SPDX-License-Identifier: MIT
/* A user-space driver for dma-probe. */
#include <errno.h>
#include <string.h>

#include "mmio.h"
#include "probe.h"

static int open_device(struct probe *probe, struct morsel_domain *domain, const char *address)
{
	probe->device = morsel_device_open(domain, address, 0);
	probe->bar = probe->device ? morsel_device_bar(probe->device, 0, NULL) : NULL;
	return probe->bar ? 0 : -1;
}

int probe_open(struct probe *probe, struct morsel_domain *domain, unsigned int index)
{
	char address[MORSEL_ADDRESS_SIZE];

	if (morsel_find_device(DMA_PROBE_VENDOR_ID, DMA_PROBE_DEVICE_ID, index, address))
		return -1;
	return open_device(probe, domain, address);
}

bool is_dma_probe(const char *address)
{
	char found[MORSEL_ADDRESS_SIZE];

	for (unsigned int i = 0;
	     !morsel_find_device(DMA_PROBE_VENDOR_ID, DMA_PROBE_DEVICE_ID, i, found); i++) {
		if (!strcmp(found, address))
			return true;
	}
	return false;
}

int probe_open_at(struct probe *probe, struct morsel_domain *domain, const char *address)
{
	if (!is_dma_probe(address))
		return morsel_fail(ENODEV, "%s is not a dma-probe", address);
	return open_device(probe, domain, address);
}

uint64_t probe_get(const struct probe *probe, unsigned int reg)
{
	return mmio_read64(probe->bar, 8 * reg);
}

void probe_set(const struct probe *probe, unsigned int reg, uint64_t value)
{
	mmio_write64(probe->bar, 8 * reg, value);
}

void probe_use_page_requests(const struct probe *probe, bool use)
{
	probe_set(probe, DMA_PROBE_PASID, MORSEL_PASID);
	probe_set(probe, DMA_PROBE_FLAGS,
		  use ? DMA_PROBE_FLAG_PASID | DMA_PROBE_FLAG_ATS | DMA_PROBE_FLAG_PRI : 0);
}

int probe_run(const struct probe *probe, unsigned int command, uint64_t source,
	      uint64_t destination, uint64_t length)
{
	int status;

	probe_set(probe, DMA_PROBE_SOURCE, source);
	probe_set(probe, DMA_PROBE_DESTINATION, destination);
	probe_set(probe, DMA_PROBE_LENGTH, length);
	probe_set(probe, DMA_PROBE_COMMAND, command);
	do {
		status = probe_get(probe, DMA_PROBE_STATUS);
	} while (status == DMA_PROBE_BUSY || status == DMA_PROBE_WAITING);
	return status;
}

int probe_copy(const struct probe *probe, uint64_t source, uint64_t destination,
	       uint64_t length)
{
	return probe_run(probe, DMA_PROBE_COPY, source, destination, length);
}

int probe_read(const struct probe *probe, uint64_t iova, void *data, size_t size)
{
	int status;

	if (size > DMA_PROBE_BUFFER_SIZE)
		return DMA_PROBE_INVALID;

	status = probe_run(probe, DMA_PROBE_READ, iova, 0, size);
	for (size_t i = 0; status == DMA_PROBE_OK && i < size; i++)
		((uint8_t *)data)[i] = mmio_read8(probe->bar, DMA_PROBE_BUFFER + i);
	return status;
}

int probe_write(const struct probe *probe, uint64_t iova, const void *data, size_t size)
{
	if (size > DMA_PROBE_BUFFER_SIZE)
		return DMA_PROBE_INVALID;

	for (size_t i = 0; i < size; i++)
		mmio_write8(probe->bar, DMA_PROBE_BUFFER + i, ((const uint8_t *)data)[i]);
	return probe_run(probe, DMA_PROBE_WRITE, 0, iova, size);
}
