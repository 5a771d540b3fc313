/* SPDX-License-Identifier: MIT */
/*
 * A device as a source of DMA: a dma-probe, or else an NVMe drive, whose medium
 * is only ever read. What it reports of a DMA is ignored: look at the memory.
 */
#ifndef ENGINE_H
#define ENGINE_H

#include "nvme.h"
#include "probe.h"

struct engine {
	struct probe probe;	/* if it has a device; otherwise: */
	struct nvme nvme;
	struct nvme_queue queue;
	struct dma_memory scratch;
};

/* It must be with vfio-pci or no driver. These fail as libmorsel's functions do. */
int engine_open(struct engine *engine, struct morsel_domain *domain, const char *address);

/* How many pages of its own it touches for each DMA */
unsigned int engine_own_pages(const struct engine *engine);

/* At least the first 512 bytes of the page at @iova. Fails only if the device hangs. */
int engine_write(struct engine *engine, uint64_t iova);

/* Fills the start of a page with what engine_read() must find there. */
void engine_prepare_read(const struct engine *engine, void *page);

/* Returns whether the device has shown that it could read that page. */
int engine_read(struct engine *engine, uint64_t iova);

#endif
