/*
 * What observers know, saved beside the model's state
 *
 * An archive starts with a digest of its setup and all its items. Loading
 * checks that first, and so need not doubt any item.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "archive.h"
#include "internal.h"

#define DIGEST_SIZE 32

struct AviArchive {
    GByteArray *out;    /* NULL when loading */
    const uint8_t *next;
    size_t left;
};

bool avi_is_loading(const AviArchive *archive)
{
    return !archive->out;
}

void avi_archive_bytes(AviArchive *archive, void *data, size_t size)
{
    if (archive->out) {
        g_byte_array_append(archive->out, data, size);
    } else if (size) {
        g_assert(size <= archive->left);
        memcpy(data, archive->next, size);
        archive->next += size;
        archive->left -= size;
    }
}

uint64_t avi_archive_number(AviArchive *archive, uint64_t number)
{
    AVI_ARCHIVE(archive, number);
    return number;
}

void avi_archive_array(AviArchive *archive, GArray *array)
{
    g_array_set_size(array, avi_archive_number(archive, array->len));
    avi_archive_bytes(archive, array->data,
                      array->len * g_array_get_element_size(array));
}

void *avi_archive_item(AviArchive *archive, void *item, size_t size)
{
    size = avi_archive_number(archive, item ? size : 0);
    if (avi_is_loading(archive)) {
        item = g_malloc(size);
    }
    avi_archive_bytes(archive, item, size);
    return item;
}

static void *archive_pointer(AviArchive *archive, void *number, void *opaque)
{
    AVI_ARCHIVE(archive, number);
    return number;
}

void avi_archive_table(AviArchive *archive, GHashTable *table,
                       AviValueArchiver *archive_value, void *opaque)
{
    uint64_t count = avi_archive_number(archive, g_hash_table_size(table));
    GHashTableIter each;
    void *key, *value;

    archive_value = archive_value ?: archive_pointer;
    g_hash_table_iter_init(&each, table);
    while (count--) {
        if (avi_is_loading(archive)) {
            AVI_ARCHIVE(archive, key);
            g_hash_table_insert(table, key,
                                archive_value(archive, NULL, opaque));
        } else if (g_hash_table_iter_next(&each, &key, &value)) {
            AVI_ARCHIVE(archive, key);
            archive_value(archive, value, opaque);
        }
    }
}

static void save_entry(const AviCacheEntry *entry, void *archive)
{
    AviCacheEntry copy = *entry;

    AVI_ARCHIVE(archive, copy.block);
    AVI_ARCHIVE(archive, copy.value);
}

void avi_archive_cache(AviArchive *archive, AviCache *cache)
{
    uint64_t count = avi_archive_number(archive, avi_cache_size(cache));

    if (!avi_is_loading(archive)) {
        avi_cache_foreach_by_age(cache, save_entry, archive);
        return;
    }
    while (count--) {
        AviCacheEntry saved;

        AVI_ARCHIVE(archive, saved.block);
        AVI_ARCHIVE(archive, saved.value);
        avi_cache_insert(cache, saved.block, &saved.value);
    }
}

void avi_archive_caches(AviArchive *archive, AviCacheSet *caches)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        avi_archive_cache(archive, caches->of[id]);
    }
    AVI_ARCHIVE(archive, caches->has_guest_entries);
}

static void digest(const char *setup, const uint8_t *items, size_t size,
                   uint8_t result[DIGEST_SIZE])
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    gsize length = DIGEST_SIZE;

    g_checksum_update(sum, (const guchar *)setup, strlen(setup) + 1);
    g_checksum_update(sum, items, size);
    g_checksum_get_digest(sum, result, &length);
}

static void archive_observers(AviIommu *iommu, AviArchive *archive)
{
    AVI_ARCHIVE(archive, iommu->guest_knows_markers);
    AVI_NOTIFY(iommu, archive, archive);
}

GBytes *avi_save_observers(AviIommu *iommu, const char *setup)
{
    GByteArray *out = g_byte_array_set_size(g_byte_array_new(), DIGEST_SIZE);

    archive_observers(iommu, &(AviArchive) { out });
    digest(setup, out->data + DIGEST_SIZE, out->len - DIGEST_SIZE, out->data);
    return g_byte_array_free_to_bytes(out);
}

bool avi_load_observers(AviIommu *iommu, const char *setup, const void *data,
                        size_t size)
{
    uint8_t expected[DIGEST_SIZE];
    AviArchive archive;

    if (size < DIGEST_SIZE) {
        return false;
    }
    archive = (AviArchive) {
        NULL, (const uint8_t *)data + DIGEST_SIZE, size - DIGEST_SIZE
    };
    digest(setup, archive.next, archive.left, expected);
    if (memcmp(data, expected, DIGEST_SIZE)) {
        return false;
    }
    archive_observers(iommu, &archive);
    g_assert(!archive.left);
    return true;
}
