/*
 * What observers know, saved beside the model's state
 *
 * One function both saves and loads an observer: it names each item in turn,
 * and the archive either takes the item or fills it in. Items are kept as they
 * lie in memory, so an archive is good only for the build that wrote it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_DEVICE_ARCHIVE_H
#define AVI_DEVICE_ARCHIVE_H

#include "iommu.h"

/*
 * @setup must tell apart all builds, and all ways to set observers up. Load
 * just after avi_load(), into observers that have seen no guest. If the archive
 * is damaged or has another @setup, it returns false and changes nothing.
 */
GBytes *avi_save_observers(AviIommu *iommu, const char *setup);
bool avi_load_observers(AviIommu *iommu, const char *setup, const void *data,
                        size_t size);

typedef struct AviArchive AviArchive;

bool avi_is_loading(const AviArchive *archive);

/* A pointer among the bytes must be set anew after loading. */
void avi_archive_bytes(AviArchive *archive, void *data, size_t size);
void avi_archive_array(AviArchive *archive, GArray *array);
#define AVI_ARCHIVE(archive, item) \
    avi_archive_bytes(archive, &(item), sizeof(item))

/* These return what they are given, or when loading what was saved. */
uint64_t avi_archive_number(AviArchive *archive, uint64_t number);
/* @item may be NULL. One that is loaded is to be freed. */
void *avi_archive_item(AviArchive *archive, void *item, size_t size);

/* When loading, it gets NULL, and makes the value that it returns. */
typedef void *AviValueArchiver(AviArchive *archive, void *value, void *opaque);
/* Its keys must be numbers. With no @archive_value, so must its values. */
void avi_archive_table(AviArchive *archive, GHashTable *table,
                       AviValueArchiver *archive_value, void *opaque);

/* Both leave out the entries' notes. */
void avi_archive_cache(AviArchive *archive, AviCache *cache);
void avi_archive_caches(AviArchive *archive, AviCacheSet *caches);

#endif
