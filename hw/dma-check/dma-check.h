/*
 * dma-check: checks how a guest's drivers use the IOMMU and the DMA API
 *
 * The "host" is QEMU or a unit test. Before the IOMMU's first use, it calls
 * avi_attach_guest() and avi_attach_checker(), and then optionally
 * avi_attach_mappings() and avi_attach_sanitizer(). The results last as long as
 * the IOMMU.
 * Each folder uses only those before it:
 *
 *   guest/          the guest's memory, code, stacks and calls
 *   guest/linux/    Linux's structures, and who must flush a store
 *   report/         findings, the verdict file, and run time
 *   invalidation/   pending invalidations
 *   mappings/       checks tables against the calls of the IOMMU core
 *   protocol/       registers, rings, logs and entries
 *   dma-api/        the DMA sanitizer
 *   qemu/           the host: QEMU's object, and the hooks into TCG
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_DMA_CHECK_H
#define DMA_CHECK_DMA_CHECK_H

#include "invalidation/invalidation.h"
#include "mappings/api.h"
#include "dma-api/dma-api.h"

AviChecker *avi_attach_checker(AviGuest *guest, const AviCheckOptions *options);

#endif
