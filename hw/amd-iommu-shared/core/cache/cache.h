/*
 * A bounded cache of naturally aligned address blocks
 *
 * Data: every cache of the model is an AviCache, which maps an AviBlock to an
 * AviCacheValue. The cache owns its entries, and its watcher owns their notes.
 *
 * Invariants:
 * - A block has at most one entry, but blocks of different sizes may overlap.
 * - A pointer to an entry is valid until that entry is removed or displaced,
 *   which any insertion may do.
 * - A lookup or a one-page invalidation probes a hash table once for each block
 *   size in use. A larger invalidation takes O(log n) plus what it drops.
 * - After avi_cache_new(), only an insertion allocates.
 *
 * Locks: none. The caller serialises every call, including lookups.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_CACHE_H
#define AVI_CACHE_H

#include <glib.h>
#include <stdbool.h>
#include "../formats/hardware.h"
#include "treap.h"

#define AVI_CACHE_MAX_ENTRIES   (1u << 22)
#define AVI_CACHE_VALUE_WORDS   4

typedef enum AviReplacement {
    AVI_REPLACE_LRU,
    AVI_REPLACE_FIFO,
    AVI_REPLACE_RANDOM,
} AviReplacement;

typedef struct AviCacheGeometry {
    uint32_t entries;   /* 0 turns the cache off */
    uint32_t ways;      /* 0 is fully associative */
    AviReplacement replacement;
} AviCacheGeometry;

/* 2^shift bytes at an address that is a multiple of that, under a tag */
typedef struct AviBlock {
    uint64_t tag;
    uint64_t address;
    unsigned shift;
} AviBlock;

/* Where a page or a table is. All quadwords, so that it can be saved as is. */
typedef struct AviTarget {
    uint64_t address;
    uint64_t rights;    /* AviRights, ANDed from the root down */
    uint64_t level;     /* of the table, or of the leaf's table */
    uint64_t path;      /* a bit for each level that gave a directory */
} AviTarget;

typedef union AviCacheValue {
    uint64_t words[AVI_CACHE_VALUE_WORDS];
    AviTarget target;
} AviCacheValue;

typedef struct AviCacheEntry AviCacheEntry;
struct AviCacheEntry {
    AviBlock block;
    AviCacheValue value;
    bool has_faulted;   /* device table entries: for their SE bit */
    void *notes;        /* the watcher's */

    /* private */
    uint32_t way;
    AviCacheEntry *hash_next;
    GList age;
    AviTreapNode order;
};

typedef struct AviCache AviCache;
typedef void AviCacheVisitor(const AviCacheEntry *entry, void *opaque);

typedef enum AviDeparture {
    AVI_REMOVED,
    AVI_DISPLACED,  /* by an insertion */
} AviDeparture;

/* Called before an entry goes. It must not change that entry's cache. */
typedef void AviCacheWatcher(void *opaque, AviCacheEntry *entry,
                             AviDeparture how);

static inline AviBlock avi_block(uint64_t tag, uint64_t address, unsigned shift)
{
    return (AviBlock) { tag, address & ~avi_offset_mask(shift), shift };
}

static inline uint64_t avi_block_last(AviBlock block)
{
    return block.address | avi_offset_mask(block.shift);
}

const char *avi_replacement_name(AviReplacement replacement);
bool avi_parse_replacement(const char *name, AviReplacement *replacement);

/* Returns NULL if @geometry is valid, or else what its entries must be. */
const char *avi_cache_check_geometry(const AviCacheGeometry *geometry);

AviCache *avi_cache_new(const AviCacheGeometry *geometry, uint64_t seed);
void avi_cache_free(AviCache *cache);
void avi_cache_watch(AviCache *cache, AviCacheWatcher *watcher, void *opaque);

/* Returns the smallest entry that holds @address, and counts as a use. */
AviCacheEntry *avi_cache_lookup(AviCache *cache, uint64_t tag,
                                uint64_t address);

/* As avi_cache_lookup(), but leaves the replacement order alone. */
AviCacheEntry *avi_cache_peek(const AviCache *cache, uint64_t tag,
                              uint64_t address);

/* The entry for just @block, or NULL */
AviCacheEntry *avi_cache_find(const AviCache *cache, AviBlock block);

/* Adds or replaces an entry. Returns NULL if the cache is off. */
AviCacheEntry *avi_cache_insert(AviCache *cache, AviBlock block,
                                const AviCacheValue *value);

void avi_cache_remove(AviCache *cache, AviCacheEntry *entry);

/* Each returns the number of entries that it dropped. */
uint32_t avi_cache_drop_within(AviCache *cache, AviBlock range);
uint32_t avi_cache_drop_overlapping(AviCache *cache, AviBlock range);
uint32_t avi_cache_drop_tags(AviCache *cache, uint64_t first, uint64_t last);
uint32_t avi_cache_drop_all(AviCache *cache);

uint32_t avi_cache_size(const AviCache *cache);
uint64_t avi_cache_evictions(const AviCache *cache);

/* By tag, address and size. Each returns NULL after the last entry. */
AviCacheEntry *avi_cache_seek(const AviCache *cache, AviBlock from);
AviCacheEntry *avi_cache_next(const AviCacheEntry *entry);
void avi_cache_foreach(const AviCache *cache, AviCacheVisitor *visit,
                       void *opaque);

/* @visit may remove the entry that it is given. */
void avi_cache_foreach_overlapping(const AviCache *cache, uint64_t tag,
                                   uint64_t first, uint64_t last,
                                   AviCacheVisitor *visit, void *opaque);

/* In an order that, inserted again, gives the same order of replacement */
void avi_cache_foreach_by_age(const AviCache *cache, AviCacheVisitor *visit,
                              void *opaque);

#endif
