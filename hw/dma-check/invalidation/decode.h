/*
 * Decoding one entry of a table as the IOMMU would, apart from any request
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_INVALIDATION_DECODE_H
#define DMA_CHECK_INVALIDATION_DECODE_H

#include "../report/finding.h"

#define AVI_TABLE_ENTRIES   (1u << AVI_INDEX_BITS)

/* A piece of memory, and how the IOMMU reads it */
typedef struct AviTableId {
    uint64_t address;
    uint32_t size;
    uint8_t kind;
    uint8_t level;
    uint8_t guest_levels;   /* of the tables below a GCR3 table */
    bool may_be_shared;     /* with a CPU, if it is unlinked */
} AviTableId;

/* A decoded host, guest or GCR3 entry. It is all zeros if not present. */
typedef struct AviDecoded {
    AviTableId table;   /* that it points at, if it has a kind */
    uint64_t page;
    unsigned shift;     /* of that page; 0 if there is none */
    unsigned rights;
} AviDecoded;

static inline bool avi_is_same_table(AviTableId a, AviTableId b)
{
    return !memcmp(&a, &b, sizeof(a));
}

static inline bool avi_is_present(const AviDecoded *decoded)
{
    return decoded->shift || decoded->table.kind;
}

static inline bool avi_leads_to_same(const AviDecoded *a, const AviDecoded *b)
{
    return a->page == b->page && a->shift == b->shift &&
           avi_is_same_table(a->table, b->table);
}

/* An entry that would fault is never cached, so it decodes as not present. */
AviDecoded avi_decode(AviTableId table, uint64_t entry);
uint64_t avi_read_table_entry(AviIommu *iommu, AviTableId table,
                              unsigned index);
AviDecoded avi_read_decoded(AviIommu *iommu, AviTableId table, unsigned index);

/* What a device table entry points at, except nested guest tables */
AviTableId avi_translation_root(const AviIommu *iommu, const uint64_t *dte);
AviTableId avi_interrupt_table(const AviIommu *iommu, const uint64_t *dte);
unsigned avi_interrupt_entry_size(const AviIommu *iommu);

#endif
