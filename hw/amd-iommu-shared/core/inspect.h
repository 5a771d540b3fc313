/*
 * Looking inside, without side effects
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_INSPECT_H
#define AVI_INSPECT_H

#include "cache-set.h"
#include "iommu.h"

typedef enum AviStage {
    AVI_STAGE_HOST,
    AVI_STAGE_GUEST,
    AVI_STAGE_GCR3,
} AviStage;

typedef struct AviStep {
    AviStage stage;
    unsigned level;
    uint64_t address;
    uint64_t entry;
} AviStep;

/* The entries that a request read. 3 GCR3 and 5 guest levels on 6 make 56. */
typedef struct AviPath {
    unsigned length;
    AviStep steps[96];
} AviPath;

static inline unsigned avi_guest_rights(uint64_t entry)
{
    return AVI_READ | (entry & AVI_GUEST_WRITE ? AVI_WRITE : 0) |
           (entry & AVI_GUEST_USER ? AVI_USER : 0) |
           (entry & AVI_GUEST_NX ? 0 : AVI_EXECUTE);
}

/* What @request would get if every cache were empty */
AviOutcome avi_explain(AviIommu *iommu, const AviRequest *request,
                       AviPath *path, AviPage *page, AviFault *fault);

/* From memory. Returns false, and zeroes, if the entry is out of reach. */
bool avi_read_dte(AviIommu *iommu, uint16_t device,
                  uint64_t dte[AVI_DTE_WORDS]);

/* Each returns a short phrase, which the caller frees. */
char *avi_describe_dte(const uint64_t dte[AVI_DTE_WORDS]);
char *avi_describe_as_iommu(const AviStep *step);
char *avi_describe_as_cpu(const AviStep *step);
char *avi_describe_rights(unsigned rights);
char *avi_describe_cached(AviCacheId cache, const AviCacheEntry *entry);

#endif
