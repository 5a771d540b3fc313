/*
 * The DMA sanitizer, as the host sees it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_DMA_API_DMA_API_H
#define DMA_CHECK_DMA_API_DMA_API_H

#include "../report/finding.h"

typedef struct AviSanitizer AviSanitizer;

/* The guest must be described, and the host must call avi_code_reached(). */
AviSanitizer *avi_attach_sanitizer(AviChecker *checker);
/* Before the current CPU stores @value to a register of that PCI function */
void avi_device_written(AviSanitizer *sanitizer, uint16_t id, uint64_t value);

#endif
