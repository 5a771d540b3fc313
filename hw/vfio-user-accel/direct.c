/*
 * vfio-user-accel: DMA through the client's shadow mappings
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <alloca.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include "dma.h"

/* No mapping is smaller, so a page never lies in two. */
#define PAGE 4096

bool dma_transfer_directly(vfu_ctx_t *context, uint64_t address, void *data,
                           size_t size, bool write)
{
    dma_sg_t *place = alloca(dma_sg_size());

    for (size_t done = 0, piece; done < size; done += piece) {
        struct iovec memory;

        piece = MIN(size - done, PAGE - (address + done) % PAGE);
        /* libvfio-user's sums would wrap around at the very last byte. */
        if (address + done + piece < piece ||
            vfu_addr_to_sgl(context, (vfu_dma_addr_t)(address + done), piece,
                            place, 1, write ? PROT_WRITE : PROT_READ) != 1 ||
            vfu_sgl_get(context, place, &memory, 1, 0)) {
            return false;
        }
        if (write) {
            memcpy(memory.iov_base, (char *)data + done, piece);
        } else {
            memcpy((char *)data + done, memory.iov_base, piece);
        }
        vfu_sgl_put(context, place, &memory, 1);
    }
    return true;
}
