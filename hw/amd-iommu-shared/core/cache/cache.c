/*
 * A bounded cache of naturally aligned address blocks
 *
 * An entry is in three structures: a hash table for lookups, a treap for range
 * invalidations, and its set for replacement. Only the set models hardware.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "cache.h"

#define MIN_BUCKETS 256
#define SHIFTS      64
#define RUN         8   /* neighbouring blocks that get neighbouring buckets */

struct AviCache {
    AviCacheGeometry geometry;
    uint32_t size;
    uint64_t evictions;

    uint32_t set_count;
    uint32_t ways;
    GQueue *ages;           /* for each set, oldest first */
    /* For random replacement: for each set, @ways of them, the used first */
    AviCacheEntry **slots;
    uint64_t victim_state;

    AviCacheEntry **buckets;
    uint32_t bucket_count;
    AviTreap order;
    /* Keeps a guest from choosing long chains or a deep tree. */
    uint64_t secrets[3];

    AviCacheEntry *recent;  /* found or added last; DMA is sequential */
    AviCacheEntry *spares;  /* removed, and chained by hash_next for reuse */

    /* Which block sizes a lookup has to try */
    uint64_t shifts_in_use;
    uint32_t shift_users[SHIFTS];

    AviCacheWatcher *watcher;
    void *watcher_opaque;
};

/* The SplitMix64 finaliser */
static uint64_t mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

static inline AviCacheEntry **bucket_of(const AviCache *cache, AviBlock block)
{
    uint64_t number = block.address >> block.shift;
    uint64_t hash = mix((block.tag * SHIFTS + block.shift) * cache->secrets[0] +
                        number / RUN * cache->secrets[1]);

    return &cache->buckets[(hash + number) & (cache->bucket_count - 1)];
}

static AviCacheEntry *entry_of(const AviTreapNode *node)
{
    if (!node) {
        return NULL;
    }
    return (AviCacheEntry *)((char *)node - offsetof(AviCacheEntry, order));
}

static int compare_blocks(const AviBlock *a, const AviBlock *b)
{
    if (a->tag != b->tag) {
        return a->tag < b->tag ? -1 : 1;
    }
    if (a->address != b->address) {
        return a->address < b->address ? -1 : 1;
    }
    return (int)a->shift - (int)b->shift;
}

static int compare_with_node(const void *block, const AviTreapNode *node)
{
    return compare_blocks(block, &entry_of(node)->block);
}

AviCacheEntry *avi_cache_seek(const AviCache *cache, AviBlock from)
{
    return entry_of(avi_treap_lower_bound(&cache->order, &from));
}

static AviCacheEntry *first_from(const AviCache *cache, uint64_t tag,
                                 uint64_t address)
{
    return avi_cache_seek(cache, (AviBlock) { tag, address, 0 });
}

AviCacheEntry *avi_cache_next(const AviCacheEntry *entry)
{
    return entry_of(avi_treap_next(&entry->order));
}

/* Indexed by the block's number, as a TLB is by the page number. */
static uint32_t set_of(const AviCache *cache, AviBlock block)
{
    if (cache->set_count == 1) {
        return 0;
    }
    return (block.address >> block.shift) % cache->set_count;
}

static AviCacheEntry **slots_of(const AviCache *cache, uint32_t set)
{
    return &cache->slots[(size_t)set * cache->ways];
}

static const char *const replacement_names[] = {
    [AVI_REPLACE_LRU] = "lru",
    [AVI_REPLACE_FIFO] = "fifo",
    [AVI_REPLACE_RANDOM] = "random",
};

const char *avi_replacement_name(AviReplacement replacement)
{
    return replacement_names[replacement];
}

bool avi_parse_replacement(const char *name, AviReplacement *replacement)
{
    for (size_t i = 0; i < G_N_ELEMENTS(replacement_names); i++) {
        if (g_str_equal(name, replacement_names[i])) {
            *replacement = i;
            return true;
        }
    }
    return false;
}

const char *avi_cache_check_geometry(const AviCacheGeometry *geometry)
{
    if (geometry->entries > AVI_CACHE_MAX_ENTRIES) {
        return "at most 4194304";
    }
    if (geometry->ways && geometry->entries % geometry->ways) {
        return "a multiple of the number of ways";
    }
    return NULL;
}

AviCache *avi_cache_new(const AviCacheGeometry *geometry, uint64_t seed)
{
    AviCache *cache = g_new0(AviCache, 1);

    cache->geometry = *geometry;
    cache->ways = geometry->ways ? geometry->ways : geometry->entries;
    cache->set_count = geometry->entries ? geometry->entries / cache->ways : 0;
    cache->ages = g_new0(GQueue, cache->set_count);
    if (geometry->replacement == AVI_REPLACE_RANDOM) {
        cache->slots = g_new0(AviCacheEntry *, geometry->entries);
    }
    cache->victim_state = seed;
    cache->bucket_count = MIN_BUCKETS;
    cache->buckets = g_new0(AviCacheEntry *, MIN_BUCKETS);
    cache->order.compare = compare_with_node;
    for (size_t i = 0; i < G_N_ELEMENTS(cache->secrets); i++) {
        cache->secrets[i] = (uint64_t)g_random_int() << 32 | g_random_int() | 1;
    }
    return cache;
}

static AviCacheEntry *new_entry(AviCache *cache)
{
    AviCacheEntry *entry = cache->spares;

    if (!entry) {
        return g_new(AviCacheEntry, 1);
    }
    cache->spares = entry->hash_next;
    return entry;
}

void avi_cache_free(AviCache *cache)
{
    avi_cache_drop_all(cache);
    while (cache->spares) {
        g_free(new_entry(cache));
    }
    g_free(cache->ages);
    g_free(cache->slots);
    g_free(cache->buckets);
    g_free(cache);
}

void avi_cache_watch(AviCache *cache, AviCacheWatcher *watcher, void *opaque)
{
    cache->watcher = watcher;
    cache->watcher_opaque = opaque;
}

static inline AviCacheEntry *find_exact(const AviCache *cache, AviBlock block)
{
    AviCacheEntry *entry = *bucket_of(cache, block);

    while (entry && (entry->block.address != block.address ||
                     entry->block.tag != block.tag ||
                     entry->block.shift != block.shift)) {
        entry = entry->hash_next;
    }
    return entry;
}

AviCacheEntry *avi_cache_find(const AviCache *cache, AviBlock block)
{
    return find_exact(cache, block);
}

/* The smallest entry that holds @address and has one of the sizes @shifts */
static AviCacheEntry *find_holding(const AviCache *cache, uint64_t tag,
                                   uint64_t address, uint64_t shifts)
{
    for (shifts &= cache->shifts_in_use; shifts; shifts &= shifts - 1) {
        AviBlock block = avi_block(tag, address, __builtin_ctzll(shifts));
        AviCacheEntry *entry = find_exact(cache, block);

        if (entry) {
            return entry;
        }
    }
    return NULL;
}

AviCacheEntry *avi_cache_peek(const AviCache *cache, uint64_t tag,
                              uint64_t address)
{
    AviCacheEntry *recent = cache->recent;

    if (recent && recent->block.tag == tag &&
        !((recent->block.address ^ address) >> recent->block.shift)) {
        return find_holding(cache, tag, address,
                            avi_offset_mask(recent->block.shift)) ?: recent;
    }
    return find_holding(cache, tag, address, UINT64_MAX);
}

AviCacheEntry *avi_cache_lookup(AviCache *cache, uint64_t tag, uint64_t address)
{
    AviCacheEntry *entry = avi_cache_peek(cache, tag, address);

    cache->recent = entry;
    if (entry && cache->geometry.replacement == AVI_REPLACE_LRU &&
        entry->age.next) {
        GQueue *ages = &cache->ages[set_of(cache, entry->block)];

        g_queue_unlink(ages, &entry->age);
        g_queue_push_tail_link(ages, &entry->age);
    }
    return entry;
}

static void depart(AviCache *cache, AviCacheEntry *entry, AviDeparture how)
{
    uint32_t set = set_of(cache, entry->block);
    AviCacheEntry **link = bucket_of(cache, entry->block);
    GQueue *ages = &cache->ages[set];

    if (cache->watcher) {
        cache->watcher(cache->watcher_opaque, entry, how);
    }

    while (*link != entry) {
        link = &(*link)->hash_next;
    }
    *link = entry->hash_next;

    avi_treap_remove(&cache->order, &entry->order);

    g_queue_unlink(ages, &entry->age);
    if (cache->slots) {
        AviCacheEntry **slots = slots_of(cache, set);

        slots[entry->way] = slots[ages->length];
        slots[entry->way]->way = entry->way;
    }

    if (!--cache->shift_users[entry->block.shift]) {
        cache->shifts_in_use &= ~AVI_BIT(entry->block.shift);
    }
    cache->size--;
    cache->recent = NULL;
    entry->hash_next = cache->spares;
    cache->spares = entry;
}

void avi_cache_remove(AviCache *cache, AviCacheEntry *entry)
{
    depart(cache, entry, AVI_REMOVED);
}

static void evict(AviCache *cache, uint32_t set)
{
    AviCacheEntry *victim = g_queue_peek_head(&cache->ages[set]);

    if (cache->geometry.replacement == AVI_REPLACE_RANDOM) {
        cache->victim_state += UINT64_C(0x9e3779b97f4a7c15);
        victim = slots_of(cache, set)[mix(cache->victim_state) % cache->ways];
    }
    depart(cache, victim, AVI_DISPLACED);
    cache->evictions++;
}

static void hash_link(AviCache *cache, AviCacheEntry *entry)
{
    AviCacheEntry **bucket = bucket_of(cache, entry->block);

    entry->hash_next = *bucket;
    *bucket = entry;
}

static void grow_buckets(AviCache *cache)
{
    g_free(cache->buckets);
    cache->bucket_count *= 4;
    cache->buckets = g_new0(AviCacheEntry *, cache->bucket_count);
    for (AviCacheEntry *e = first_from(cache, 0, 0); e;
         e = avi_cache_next(e)) {
        hash_link(cache, e);
    }
}

AviCacheEntry *avi_cache_insert(AviCache *cache, AviBlock block,
                                const AviCacheValue *value)
{
    AviCacheEntry *entry;
    uint32_t set;

    if (!cache->geometry.entries) {
        return NULL;
    }

    set = set_of(cache, block);
    entry = find_exact(cache, block);
    if (entry) {
        depart(cache, entry, AVI_DISPLACED);
    } else if (cache->ages[set].length == cache->ways) {
        evict(cache, set);
    }
    if (cache->size == cache->bucket_count / 2) {
        grow_buckets(cache);
    }

    entry = cache->recent = new_entry(cache);
    *entry = (AviCacheEntry) {
        .block = block,
        .value = *value,
        .way = cache->ages[set].length,
        .age.data = entry,
        .order.priority = mix(cache->secrets[2]++),
    };
    hash_link(cache, entry);
    avi_treap_insert(&cache->order, &entry->order, &block);
    if (cache->slots) {
        slots_of(cache, set)[entry->way] = entry;
    }
    g_queue_push_tail_link(&cache->ages[set], &entry->age);

    cache->shift_users[block.shift]++;
    cache->shifts_in_use |= AVI_BIT(block.shift);
    cache->size++;
    return entry;
}

static uint32_t drop_holding(AviCache *cache, AviBlock range, uint64_t shifts)
{
    uint32_t before = cache->size;

    for (;;) {
        AviCacheEntry *entry = find_holding(cache, range.tag, range.address,
                                            shifts);

        if (!entry) {
            return before - cache->size;
        }
        shifts &= ~avi_offset_mask(entry->block.shift + 1);
        avi_cache_remove(cache, entry);
    }
}

uint32_t avi_cache_drop_within(AviCache *cache, AviBlock range)
{
    uint32_t before = cache->size;
    AviCacheEntry *entry, *next;

    /* With nothing smaller than the range, hashing finds the one candidate. */
    if (range.shift < SHIFTS &&
        !(cache->shifts_in_use & avi_offset_mask(range.shift))) {
        return drop_holding(cache, range, AVI_BIT(range.shift));
    }

    for (entry = first_from(cache, range.tag, range.address);
         entry && entry->block.tag == range.tag &&
         entry->block.address <= avi_block_last(range);
         entry = next) {
        next = avi_cache_next(entry);
        if (entry->block.shift <= range.shift) {
            avi_cache_remove(cache, entry);
        }
    }
    return before - cache->size;
}

uint32_t avi_cache_drop_overlapping(AviCache *cache, AviBlock range)
{
    uint32_t larger = drop_holding(cache, range,
                                   ~avi_offset_mask(range.shift + 1));

    return larger + avi_cache_drop_within(cache, range);
}

uint32_t avi_cache_drop_tags(AviCache *cache, uint64_t first, uint64_t last)
{
    uint32_t before = cache->size;
    AviCacheEntry *entry, *next;

    for (entry = first_from(cache, first, 0);
         entry && entry->block.tag <= last; entry = next) {
        next = avi_cache_next(entry);
        avi_cache_remove(cache, entry);
    }
    return before - cache->size;
}

uint32_t avi_cache_drop_all(AviCache *cache)
{
    return avi_cache_drop_tags(cache, 0, UINT64_MAX);
}

uint32_t avi_cache_size(const AviCache *cache)
{
    return cache->size;
}

uint64_t avi_cache_evictions(const AviCache *cache)
{
    return cache->evictions;
}

void avi_cache_foreach(const AviCache *cache, AviCacheVisitor *visit,
                       void *opaque)
{
    for (AviCacheEntry *e = first_from(cache, 0, 0); e;
         e = avi_cache_next(e)) {
        visit(e, opaque);
    }
}

void avi_cache_foreach_overlapping(const AviCache *cache, uint64_t tag,
                                   uint64_t first, uint64_t last,
                                   AviCacheVisitor *visit, void *opaque)
{
    uint64_t shifts = cache->shifts_in_use;
    /* If no entry can start after @first, hashing finds them all. */
    bool is_small = (first ^ last) < (shifts & -shifts);
    AviCacheEntry *entry, *next;

    for (uint64_t left = shifts; left; left &= left - 1) {
        entry = find_holding(cache, tag, first, left & -left);
        if (entry && (is_small || entry->block.address < first)) {
            visit(entry, opaque);
        }
    }
    for (entry = is_small ? NULL : first_from(cache, tag, first);
         entry && entry->block.tag == tag && entry->block.address <= last;
         entry = next) {
        next = avi_cache_next(entry);
        visit(entry, opaque);
    }
}

void avi_cache_foreach_by_age(const AviCache *cache, AviCacheVisitor *visit,
                              void *opaque)
{
    for (uint32_t set = 0; set < cache->set_count; set++) {
        for (GList *link = cache->ages[set].head; link; link = link->next) {
            visit(link->data, opaque);
        }
    }
}
