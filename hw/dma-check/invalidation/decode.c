/*
 * Decoding one entry of a table as the IOMMU would, apart from any request
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "decode.h"

static AviTableId page_table(AviTableKind kind, uint64_t entry, unsigned level)
{
    return (AviTableId) { entry & AVI_ADDRESS, AVI_PAGE_SIZE, kind, level };
}

static AviDecoded decode_host(unsigned level, uint64_t entry)
{
    unsigned next_level = avi_get(entry, AVI_HOST_NEXT_LEVEL);
    unsigned shift = avi_level_shift(level);
    uint64_t frame = entry & AVI_ADDRESS;
    AviDecoded decoded = { .rights = avi_host_rights(entry) };

    if (next_level && next_level != AVI_HOST_SIZED_LEAF) {
        decoded.table = page_table(AVI_TABLE_HOST, entry, next_level);
        return next_level < level && !(entry & AVI_HOST_DIRECTORY_MBZ) ?
               decoded : (AviDecoded) { 0 };
    }

    decoded.shift = next_level ? avi_encoded_shift(frame) : shift;
    decoded.page = frame & ~avi_offset_mask(decoded.shift);
    decoded.rights |= entry & AVI_ENTRY_DIRTY ? AVI_DIRTY : 0;
    if ((entry & AVI_HOST_LEAF_MBZ) || level == AVI_HOST_MAX_LEVELS ||
        (next_level ? decoded.shift <= shift ||
                      decoded.shift >= shift + AVI_INDEX_BITS :
                      decoded.page != frame)) {
        return (AviDecoded) { 0 };
    }
    return decoded;
}

/*
 * A process's tables lead to all of the kernel's pages too, whose edits no
 * driver flushes. So an entry counts only if a user's request can pass it.
 */
static AviDecoded decode_guest(unsigned level, uint64_t entry)
{
    AviDecoded decoded = { .rights = avi_guest_rights(entry) };

    if (!(entry & AVI_GUEST_USER) ||
        (entry & avi_guest_reserved(entry, level))) {
        return (AviDecoded) { 0 };
    }
    if (avi_guest_is_leaf(entry, level)) {
        decoded.shift = avi_level_shift(level);
        decoded.page = entry & AVI_ADDRESS & ~avi_offset_mask(decoded.shift);
        decoded.rights |= entry & AVI_ENTRY_DIRTY ? AVI_DIRTY : 0;
    } else {
        decoded.table = page_table(AVI_TABLE_GUEST, entry, level - 1);
    }
    return decoded;
}

static AviDecoded decode_gcr3(AviTableId table, uint64_t entry)
{
    AviDecoded decoded = { table, .rights = AVI_ALL_RIGHTS };

    if (entry & AVI_GCR3_MBZ) {
        return (AviDecoded) { 0 };
    }
    decoded.table.address = entry & AVI_ADDRESS;
    if (!--decoded.table.level) {
        decoded.table = page_table(AVI_TABLE_GUEST, entry, table.guest_levels);
    }
    return decoded;
}

AviDecoded avi_decode(AviTableId table, uint64_t entry)
{
    if (!(entry & AVI_ENTRY_PRESENT)) {
        return (AviDecoded) { 0 };
    }
    switch (table.kind) {
    case AVI_TABLE_HOST:
        return decode_host(table.level, entry);
    case AVI_TABLE_GUEST:
        return decode_guest(table.level, entry);
    default:
        return decode_gcr3(table, entry);
    }
}

uint64_t avi_read_table_entry(AviIommu *iommu, AviTableId table, unsigned index)
{
    uint64_t entry = 0;

    iommu->host->read(iommu->opaque, avi_entry_address(table.address, index),
                      &entry, 1);
    return entry;
}

AviDecoded avi_read_decoded(AviIommu *iommu, AviTableId table, unsigned index)
{
    return avi_decode(table, avi_read_table_entry(iommu, table, index));
}

AviTableId avi_translation_root(const AviIommu *iommu, const uint64_t *dte)
{
    unsigned mode = avi_get(dte[0], AVI_DTE0_MODE);
    unsigned glx = avi_get(dte[0], AVI_DTE0_GLX);
    unsigned levels = AVI_BASE_LEVELS + avi_get(dte[2], AVI_DTE2_GUEST_MODE);

    if (!(dte[0] & AVI_DTE0_V) || !(dte[0] & AVI_DTE0_TV) ||
        mode > AVI_HOST_MAX_LEVELS) {
        return (AviTableId) { 0 };
    }
    if (mode) {
        return page_table(AVI_TABLE_HOST, dte[0], mode);
    }
    if (!(dte[0] & AVI_DTE0_GV) || !avi_enabled(iommu, AVI_CONTROL_GT_EN) ||
        glx == AVI_GLX_RESERVED || levels > AVI_GUEST_MAX_LEVELS) {
        return (AviTableId) { 0 };
    }
    return (AviTableId) {
        avi_gcr3_table(dte), AVI_PAGE_SIZE, AVI_TABLE_GCR3, glx + 1, levels
    };
}

unsigned avi_interrupt_entry_size(const AviIommu *iommu)
{
    return avi_enabled(iommu, AVI_CONTROL_GA_EN) ? 16 : 4;
}

AviTableId avi_interrupt_table(const AviIommu *iommu, const uint64_t *dte)
{
    unsigned order = avi_get(dte[2], AVI_DTE2_INT_ORDER);

    if (!(dte[2] & AVI_DTE2_IV) || order > AVI_INT_MAX_ORDER ||
        avi_get(dte[2], AVI_DTE2_INT_CONTROL) != AVI_INT_REMAP) {
        return (AviTableId) { 0 };
    }
    return (AviTableId) {
        dte[2] & AVI_DTE2_INT_TABLE, avi_interrupt_entry_size(iommu) << order,
        AVI_TABLE_INTERRUPTS
    };
}
