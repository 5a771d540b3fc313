/*
 * From a CPU's store to the entries that it has changed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

#define WORD    sizeof(uint64_t)

/* Reads the @count words at @address as they were before and after @store. */
static void read_entry(AviIommu *iommu, const AviCpuStore *store,
                       uint64_t address, unsigned count, uint64_t *before,
                       uint64_t *after)
{
    uint64_t first = store->address - store->address % WORD;

    iommu->host->read(iommu->opaque, address, after, count);
    for (unsigned i = 0; i < count; i++) {
        uint64_t index = (address + i * WORD - first) / WORD;
        bool is_stored = index < avi_store_words(store);

        before[i] = is_stored ? store->before[index] : after[i];
        after[i] = is_stored ? store->after[index] : after[i];
    }
}

static unsigned entry_size(AviIommu *iommu, AviTableId table)
{
    return table.kind == AVI_TABLE_DEVICES ? AVI_DTE_WORDS * WORD :
           table.kind == AVI_TABLE_INTERRUPTS ?
           avi_interrupt_entry_size(iommu) : WORD;
}

static void describe(AviStore *store, AviTableId table, uint64_t address,
                     const uint64_t *before, const uint64_t *after,
                     unsigned count)
{
    unsigned word = 0;

    while (word < count - 1 && before[word] == after[word]) {
        word++;
    }
    store->kind = table.kind;
    store->level = table.level;
    store->address = address + word * WORD;
    store->before = before[word];
    store->after = after[word];
}

/*
 * Zeros in an unlinked table do no harm. Nor does any store to one that a CPU
 * shares, until the page has been zeroed again for another use.
 */
static void unlinked_table_stored(AviTracker *tracker, AviTable *table,
                                  uint64_t before, uint64_t after)
{
    table->was_wiped |= !before && !after;
    if (after && after != before &&
        (table->was_wiped || !table->id.may_be_shared)) {
        avi_make_table_due(tracker, table->id.address, AVI_TABLE_REUSED,
                           avi_current_store(tracker)->store.moment.caller);
    }
}

static void entry_stored(AviTracker *tracker, AviTable *table, uint64_t address)
{
    unsigned size = entry_size(tracker->iommu, table->id);
    unsigned index = (address - table->id.address) / size;
    unsigned count = MAX(size / WORD, 1);
    uint64_t before[AVI_DTE_WORDS] = { 0 }, after[AVI_DTE_WORDS] = { 0 };

    read_entry(tracker->iommu, tracker->cpu_store, address - address % WORD,
               count, before, after);
    if (size < WORD) {
        before[0] = (uint32_t)(before[0] >> (address % WORD * 8));
        after[0] = (uint32_t)(after[0] >> (address % WORD * 8));
    }
    describe(&tracker->store.store, table->id, address, before, after, count);

    if (table->id.kind == AVI_TABLE_UNLINKED) {
        unlinked_table_stored(tracker, table, before[0], after[0]);
    } else if (!memcmp(before, after, sizeof(before))) {
        return;
    } else if (table->id.kind == AVI_TABLE_DEVICES) {
        avi_device_entry_stored(tracker, index, before, after);
    } else if (table->id.kind == AVI_TABLE_INTERRUPTS) {
        avi_interrupt_entry_stored(tracker, table, index, before, after);
    } else {
        avi_page_entry_stored(tracker, table, address, before[0], after[0]);
    }
}

void avi_check_store(AviChecker *checker, const AviCpuStore *store)
{
    AviTracker *tracker = checker->tracker;
    AVI_UNINITIALIZED AviTableId ids[AVI_MAX_TABLES_ON_PAGE];
    bool is_change = memcmp(store->before, store->after,
                            avi_store_words(store) * WORD);
    unsigned count = avi_tables_at(&tracker->tables, store->address, ids);

    checker->verdict.gains[AVI_SEEN_STORES]++;
    avi_check_owners(tracker);
    tracker->cpu_store = store;
    tracker->has_stack = false;

    /* By their IDs, since each change can unlink any of them. */
    for (const AviTableId *id = ids; id < ids + count; id++) {
        unsigned size = entry_size(tracker->iommu, *id);
        uint64_t end = MIN(store->address + store->size,
                           id->address + id->size);
        AviTable *table;

        if (!is_change && id->kind != AVI_TABLE_UNLINKED) {
            continue;
        }
        for (uint64_t address = store->address - store->address % size;
             address < end && (table = avi_find_table(&tracker->tables, *id));
             address += size) {
            entry_stored(tracker, table, address);
        }
    }
    tracker->cpu_store = NULL;
}
