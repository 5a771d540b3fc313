/*
 * What kind of IOMMU to be
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_CONFIG_H
#define AVI_CONFIG_H

#include "cache.h"

typedef enum AviCacheId {
    AVI_CACHE_TRANSLATION,
    AVI_CACHE_DIRECTORY,
    AVI_CACHE_DEVICE,
    AVI_CACHE_GCR3,
    AVI_CACHE_INTERRUPT,
    AVI_CACHE_COUNT,
} AviCacheId;

/* Large, because an eviction would hide a missing flush. */
#define AVI_DEFAULT_CACHE_ENTRIES   (1u << 20)

/* A hundred times the delay of Linux's lazy mode */
#define AVI_DEFAULT_GRACE_NS        UINT64_C(1000000000)

typedef struct AviConfig {
    uint64_t efr;
    bool ats;       /* IotlbSup */
    bool npcache;
    bool record_guest;  /* callers, and the guest's markers */
    bool ignore_maps;   /* among those markers */
    bool record_translations;
    bool check;
    uint64_t grace_ns;  /* for which an unannounced edit may go unflushed */
    uint64_t seed;      /* for random replacement */
    AviCacheGeometry caches[AVI_CACHE_COUNT];
} AviConfig;

/* Returns false if there is no such profile. */
bool avi_config_init(AviConfig *config, const char *profile);

/* "iotlb", "pde", ...: the prefix of its properties and counters */
const char *avi_cache_name(AviCacheId cache);

/* What the PCI capability and IVRS report */
uint32_t avi_capability_header(const AviConfig *config);
uint32_t avi_capability_misc(const AviConfig *config);
uint32_t avi_ivhd_features(const AviConfig *config);
uint64_t avi_mmio_size(const AviConfig *config);

#endif
