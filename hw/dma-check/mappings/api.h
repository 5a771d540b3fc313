/*
 * The check of tables against the IOMMU core's calls, as the host sees it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_MAPPINGS_API_H
#define DMA_CHECK_MAPPINGS_API_H

#include "../report/finding.h"

typedef struct AviMappings AviMappings;

/* The host must have called avi_watch_stores() and avi_watch_calls(). */
AviMappings *avi_attach_mappings(AviChecker *checker);

#endif
