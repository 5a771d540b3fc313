/*
 * vfio-user-accel: DMA, by message or directly
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef ACCEL_DMA_H
#define ACCEL_DMA_H

#include <libvfio-user.h>

#define DMA_MAX_SIZE (64 * 1024)

/* Serves one request of the client, waiting for it if @wait. */
void serve_request(vfu_ctx_t *context, bool wait);

/*
 * Returns false if the client refused. Serves the client's requests meanwhile,
 * so callbacks may run; do not call it from one.
 */
bool dma_transfer(vfu_ctx_t *context, uint64_t address, void *data, size_t size,
                  bool write);

/* Only within what the client has mapped, with a descriptor, at this moment */
bool dma_transfer_directly(vfu_ctx_t *context, uint64_t address, void *data,
                           size_t size, bool write);

#endif
