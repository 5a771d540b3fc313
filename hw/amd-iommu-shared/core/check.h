/*
 * The invalidation checker, as the host sees it
 *
 * Each of these needs an IOMMU that was configured with a checker.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_CHECK_H
#define AVI_CHECK_H

#include "iommu.h"

typedef enum AviOccasion {
    AVI_IN_PASSING,
    AVI_SETTLED,    /* the end, after the guest has had its grace period */
    AVI_AT_EXIT,    /* the end, without. Ignored after either end. */
} AviOccasion;

typedef struct AviCheckStatus {
    uint64_t findings;          /* with their repeats */
    uint64_t undecided_since;   /* of stale entries; AVI_NEVER if none is */
} AviCheckStatus;

/* Examines every entry. */
AviCheckStatus avi_check_now(AviIommu *iommu, AviOccasion occasion);

/* A device has been given, or has given up, a pointer into guest memory. */
void avi_hold_buffer(AviIommu *iommu, const AviRequest *request,
                     uint64_t length, const void *pointer);
void avi_release_buffer(AviIommu *iommu, uint16_t device, const void *pointer);

#endif
