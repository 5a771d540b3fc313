/*
 * What kind of IOMMU to be
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_CONFIG_H
#define AVI_CONFIG_H

#include "../cache/cache-set.h"

/* Large, because an eviction would hide a missing flush. */
#define AVI_DEFAULT_CACHE_ENTRIES   (1u << 20)

typedef struct AviConfig {
    uint64_t efr;
    uint64_t efr2;
    bool ats;       /* IotlbSup */
    bool npcache;
    /* Open readings, each on the side on which a careless driver fails */
    /* Whether a directory is dropped only if all its span is invalidated */
    bool strict_host_pde;
    bool strict_guest_pde;
    bool strict_pasid0;
    /* The device table with which firmware leaves it on, or 0 */
    uint64_t firmware_table;
    uint64_t seed;      /* for random replacement */
    AviCacheGeometry caches[AVI_CACHE_COUNT];
} AviConfig;

/* Returns false if there is no such profile. */
bool avi_config_init(AviConfig *config, const char *profile);

/* What the PCI capability and IVRS report */
uint32_t avi_capability_header(const AviConfig *config);
uint32_t avi_capability_misc(const AviConfig *config);
uint32_t avi_ivhd_attributes(const AviConfig *config);
uint32_t avi_ivhd_features(const AviConfig *config);
uint64_t avi_mmio_size(const AviConfig *config);

#endif
