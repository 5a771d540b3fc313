/* SPDX-License-Identifier: MIT */
/* A user-space driver for dma-probe. */
#ifndef PROBE_H
#define PROBE_H

#include <stdbool.h>

#include <morsel.h>

#include "dma-probe/registers.h"

struct probe {
	struct morsel_device *device;
	void *bar;
};

/* The @index-th dma-probe of the machine. Fails as libmorsel's functions do. */
int probe_open(struct probe *probe, struct morsel_domain *domain, unsigned int index);
int probe_open_at(struct probe *probe, struct morsel_domain *domain, const char *address);
bool is_dma_probe(const char *address);

uint64_t probe_get(const struct probe *probe, unsigned int reg);
void probe_set(const struct probe *probe, unsigned int reg, uint64_t value);

/* From now on, ask for absent pages. The domain needs MORSEL_DOMAIN_DEMAND_PAGING. */
void probe_use_page_requests(const struct probe *probe, bool use);

/* Each waits for the end, and returns the status: DMA_PROBE_OK, ... */
int probe_run(const struct probe *probe, unsigned int command, uint64_t source,
	      uint64_t destination, uint64_t length);
int probe_copy(const struct probe *probe, uint64_t source, uint64_t destination,
	       uint64_t length);

/* These two move at most DMA_PROBE_BUFFER_SIZE bytes. */
int probe_read(const struct probe *probe, uint64_t iova, void *data, size_t size);
int probe_write(const struct probe *probe, uint64_t iova, const void *data, size_t size);

#endif
