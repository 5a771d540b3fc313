/*
 * The guest's memory, as the current CPU sees it
 *
 * We walk its page tables ourselves. QEMU's debug access would read a device's
 * registers if the guest mapped them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

/* Enough to search the symbols of the largest modules once */
#define MAX_READS   (1 << 18)

AviView avi_view_of(AviGuest *guest, const AviRegisters *registers)
{
    return (AviView) { guest, *registers, MAX_READS };
}

bool avi_open_view(AviGuest *guest, AviView *view)
{
    *view = (AviView) { guest, .reads_left = MAX_READS };
    return guest->host->registers(guest->opaque, &view->registers);
}

bool avi_peek_physical(AviIommu *iommu, uint64_t address, unsigned size,
                       uint64_t *value)
{
    uint64_t word;

    if (!iommu->host->read(iommu->opaque, address & ~7, &word, 1)) {
        return false;
    }
    *value = (word >> address % 8 * 8) & avi_offset_mask(size * 8);
    return true;
}

static bool walk(const AviView *view, uint64_t address, uint64_t *frame)
{
    unsigned levels = view->registers.levels;
    /* Two levels have entries of 32 bits, and three a top table of 32 bytes. */
    unsigned size = levels == 2 ? 4 : 8;
    unsigned bits = levels == 2 ? 10 : 9;
    uint64_t table = view->registers.cr3 &
                     (levels == 3 ? AVI_BITS(31, 5) : AVI_ADDRESS);

    for (unsigned level = levels; level; level--) {
        unsigned shift = AVI_PAGE_SHIFT + bits * (level - 1);
        uint64_t index = (address >> shift) & avi_offset_mask(bits);
        uint64_t entry;

        if (!avi_peek_physical(view->guest->iommu, table + index * size, size,
                               &entry) ||
            !(entry & AVI_ENTRY_PRESENT)) {
            return false;
        }
        table = entry & AVI_ADDRESS;
        if (avi_guest_is_leaf(entry, level)) {
            address = (table & ~avi_offset_mask(shift)) |
                      (address & avi_offset_mask(shift));
            break;
        }
    }
    *frame = address & ~avi_offset_mask(AVI_PAGE_SHIFT);
    return true;
}

bool avi_to_physical(AviView *view, uint64_t address, uint64_t *physical)
{
    uint64_t page = address >> AVI_PAGE_SHIFT;
    unsigned slot = page % G_N_ELEMENTS(view->tlb);

    if (view->tlb[slot].tag != page + 1) {
        if (!walk(view, address, &view->tlb[slot].frame)) {
            return false;
        }
        view->tlb[slot].tag = page + 1;
    }
    *physical = view->tlb[slot].frame + address % AVI_PAGE_SIZE;
    return true;
}

bool avi_peek(AviView *view, uint64_t address, unsigned size, uint64_t *value)
{
    unsigned first = MIN(size, 8 - address % 8);
    uint64_t physical, rest = 0;

    if (!view->reads_left) {
        return false;
    }
    view->reads_left--;
    if (!avi_to_physical(view, address, &physical) ||
        !avi_peek_physical(view->guest->iommu, physical, first, value)) {
        return false;
    }
    if (first < size) {
        if (!avi_peek(view, address + first, size - first, &rest)) {
            return false;
        }
        *value |= rest << first * 8;
    }
    return true;
}

bool avi_peek_name(AviView *view, uint64_t address, char *name, size_t size)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < size - 1; i++, address++, bytes >>= 8) {
        char c;

        if ((!i || !(address % 8)) &&
            !avi_peek(view, address, 8 - address % 8, &bytes)) {
            return false;
        }
        c = bytes;
        name[i] = !c || (g_ascii_isgraph(c) && c != '"' && c != '\\') ? c : '?';
        if (!c) {
            break;
        }
    }
    name[size - 1] = '\0';
    return true;
}
