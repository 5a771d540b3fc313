/*
 * The structures that drivers pass to the DMA API: devices and scatterlists
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "linux.h"

/* In a scatterlist's page_link */
#define SG_CHAIN    1
#define SG_FLAGS    3
/* In its dma_flags */
#define SG_DMA_BUS_ADDRESS  1

/* A PCI function is known by its name, such as 0000:00:04.0. */
bool avi_read_pci_id(AviView *view, uint64_t device, uint16_t *id)
{
    char name[sizeof("0000:00:04.0") + 1] = "";
    uint64_t text;

    if (!avi_peek(view, device + view->guest->description->device_name, 8,
                  &text) ||
        !avi_peek_name(view, text, name, sizeof(name)) ||
        !g_str_has_prefix(name, "0000:") || name[7] != ':' || name[10] != '.' ||
        name[12]) {
        return false;
    }
    *id = g_ascii_strtoull(name + 5, NULL, 16) << 8 |
          g_ascii_strtoull(name + 8, NULL, 16) << 3 |
          g_ascii_strtoull(name + 11, NULL, 16);
    return true;
}

bool avi_read_sg_entry(AviView *view, uint64_t *sg, AviScatterEntry *entry)
{
    const AviDescription *at = view->guest->description;
    uint64_t address = *sg, link, flags;

    if (avi_peek(view, address + at->sg_pointers.page_link, 8, &link) &&
        (link & SG_CHAIN)) {
        address = link & ~SG_FLAGS;
    }
    *sg = address + at->sg.size;
    if (!avi_peek(view, address + at->sg_pointers.page_link, 8, &link)) {
        return false;
    }
    entry->page = link & ~SG_FLAGS;
    entry->is_bus_address =
        at->sg_dma_flags &&
        avi_peek(view, address + at->sg_dma_flags, 4, &flags) &&
        (flags & SG_DMA_BUS_ADDRESS);
    return avi_peek(view, address + at->sg.offset, 4, &entry->offset) &&
           avi_peek(view, address + at->sg.length, 4, &entry->length) &&
           avi_peek(view, address + at->sg.dma_address, 8,
                    &entry->dma_address) &&
           avi_peek(view, address + at->sg.dma_length, 4, &entry->dma_length);
}

bool avi_read_sg_table(AviView *view, uint64_t table, uint64_t *sgl,
                       uint64_t *nents, uint64_t *orig_nents)
{
    const AviDescription *at = view->guest->description;

    return avi_peek(view, table + at->sg_pointers.sgl, 8, sgl) &&
           avi_peek(view, table + at->sg.nents, 4, nents) &&
           avi_peek(view, table + at->sg.orig_nents, 4, orig_nents);
}
