/*
 * Interrupt remapping
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "walk.h"

static bool read_irte(AviWalk *walk, unsigned index, AviCacheValue *irte)
{
    bool wide = avi_walk_enabled(walk, AVI_CONTROL_GA_EN);
    uint64_t entry = (walk->dte[2] & AVI_DTE2_INT_TABLE) +
                     index * (wide ? 16 : 4);

    *irte = (AviCacheValue) { 0 };
    if (!avi_read_whole(walk, entry - entry % 8, irte->words, wide ? 2 : 1)) {
        return avi_fail(walk, AVI_TABLE_UNREADABLE, entry);
    }
    if (!wide) {
        irte->words[0] = (uint32_t)(irte->words[0] >> (entry % 8 * 8));
    }
    return true;
}

/* Only enabled entries are cached. IRTCacheDis leaves those that are. */
static bool fetch_irte(AviWalk *walk, unsigned index, AviCacheValue *irte)
{
    AviBlock block = avi_block(walk->source.device, index, 0);
    AviCacheEntry *cached = avi_walk_lookup(walk, AVI_CACHE_INTERRUPT,
                                            block.tag, block.address);

    if (cached) {
        *irte = cached->value;
        return true;
    }
    if (!read_irte(walk, index, irte)) {
        return false;
    }
    if ((irte->words[0] & AVI_IRTE0_REMAP_EN) &&
        !avi_walk_enabled(walk, AVI_CONTROL_IRT_CACHE_DIS)) {
        avi_walk_remember(walk, AVI_CACHE_INTERRUPT, block, *irte);
    }
    return true;
}

static bool is_for_guest(const AviWalk *walk, const uint64_t *irte)
{
    return (irte[0] & AVI_IRTE0_GUEST_MODE) &&
           avi_walk_enabled(walk, AVI_CONTROL_GA_EN) &&
           avi_walk_enabled(walk, AVI_CONTROL_GAM_EN);
}

static bool has_reserved_bit(const AviWalk *walk, const uint64_t *irte)
{
    uint64_t fields[2] = {
        AVI_IRTE0_REMAP_EN | AVI_IRTE0_SUPPRESS | AVI_IRTE0_DEST,
        AVI_IRTE1_VECTOR
    };

    if (is_for_guest(walk, irte)) {
        fields[0] |= AVI_IRTE0_GUEST_MODE | AVI_IRTE0_WANTS_LOG |
                     AVI_IRTE0_IS_RUNNING | AVI_IRTE0_TAG;
        fields[1] |= AVI_IRTE1_APIC_PAGE;
    } else {
        fields[0] |= AVI_IRTE0_LOGICAL | AVI_IRTE0_REQUEST_EOI |
                     avi_put(AVI_IRTE0_TYPE, AVI_MSI_ARBITRATED);
    }

    if (!avi_walk_enabled(walk, AVI_CONTROL_GA_EN)) {
        fields[0] |= AVI_IRTE0_VECTOR;
    } else if (avi_walk_enabled(walk, AVI_CONTROL_XT_EN)) {
        fields[0] |= AVI_IRTE0_XT_DEST_LOW;
        fields[1] |= AVI_IRTE1_XT_DEST_HIGH;
    }
    return irte[0] & ~fields[0] || irte[1] & ~fields[1];
}

static AviInterrupt decode_irte(const AviWalk *walk, const uint64_t *irte)
{
    AviInterrupt interrupt = {
        .destination = avi_get(irte[0], AVI_IRTE0_DEST),
        .vector = avi_get(irte[0], AVI_IRTE0_VECTOR),
        .type = avi_get(irte[0], AVI_IRTE0_TYPE),
        .logical = irte[0] & AVI_IRTE0_LOGICAL,
        .request_eoi = irte[0] & AVI_IRTE0_REQUEST_EOI,
    };

    if (avi_walk_enabled(walk, AVI_CONTROL_GA_EN)) {
        interrupt.vector = avi_get(irte[1], AVI_IRTE1_VECTOR);
        interrupt.destination = avi_get(irte[0], AVI_IRTE0_XT_DEST_LOW) |
                                avi_get(irte[1], AVI_IRTE1_XT_DEST_HIGH) << 24;
    }
    return interrupt;
}

static AviRemap remap_to_guest(AviWalk *walk, unsigned index,
                               const uint64_t *irte, AviInterrupt *interrupt)
{
    AviCacheValue fresh;

    if (!read_irte(walk, index, &fresh)) {
        return AVI_REMAP_FAULTED;
    }
    *interrupt = (AviInterrupt) {
        .vector = avi_get(irte[1], AVI_IRTE1_VECTOR),
        .apic_page = irte[1] & AVI_IRTE1_APIC_PAGE,
        .tag = avi_get(fresh.words[0], AVI_IRTE0_TAG),
        .wants_log = (fresh.words[0] & AVI_IRTE0_WANTS_LOG) &&
                     !(fresh.words[0] & AVI_IRTE0_IS_RUNNING),
    };
    return AVI_REMAP_TO_GUEST;
}

static AviRemap remap(AviWalk *walk, uint64_t address, unsigned index,
                      AviInterrupt *interrupt)
{
    AviCacheValue irte;

    if (!fetch_irte(walk, index, &irte)) {
        return AVI_REMAP_FAULTED;
    }

    if (!(irte.words[0] & AVI_IRTE0_REMAP_EN)) {
        avi_fail(walk, AVI_INTERRUPT_NOT_REMAPPED, address);
    } else if (has_reserved_bit(walk, irte.words)) {
        avi_fail(walk, AVI_INTERRUPT_BAD_ENTRY, address);
    } else if (is_for_guest(walk, irte.words)) {
        return remap_to_guest(walk, index, irte.words, interrupt);
    } else {
        *interrupt = decode_irte(walk, irte.words);
        return AVI_REMAP_REMAPPED;
    }
    walk->fault->never_log |= !!(irte.words[0] & AVI_IRTE0_SUPPRESS);
    return AVI_REMAP_FAULTED;
}

static bool passes_special(uint64_t dte2, unsigned type, bool is_logical)
{
    switch (type) {
    case AVI_MSI_SMI:
        return true;
    case AVI_MSI_NMI:
        return (dte2 & AVI_DTE2_NMI_PASS) && !is_logical;
    case AVI_MSI_INIT:
        return (dte2 & AVI_DTE2_INIT_PASS) && !is_logical;
    case AVI_MSI_EXTINT:
        return (dte2 & AVI_DTE2_EXTINT_PASS) && !is_logical;
    default:
        return false;
    }
}

static AviRemap refuse(AviWalk *walk, AviReason reason, uint64_t address)
{
    avi_fail(walk, reason, address);
    return AVI_REMAP_FAULTED;
}

static uint64_t as_hypertransport(uint64_t address, uint32_t data)
{
    return AVI_HT_INTERRUPT |
           avi_put(AVI_IRTE0_VECTOR, avi_get(data, AVI_MSI_VECTOR)) |
           avi_put(AVI_IRTE0_DEST, avi_get(address, AVI_MSI_ADDRESS_DEST)) |
           avi_put(AVI_IRTE0_LOGICAL, !!(address & AVI_MSI_ADDRESS_LOGICAL)) |
           avi_put(AVI_IRTE0_REQUEST_EOI, !!(data & AVI_MSI_LEVEL)) |
           avi_put(AVI_IRTE0_TYPE, avi_get(data, AVI_MSI_TYPE));
}

AviRemap avi_walk_interrupt(AviWalk *walk, uint64_t address, uint32_t data,
                            AviInterrupt *interrupt)
{
    uint64_t logged = as_hypertransport(address, data);
    bool is_logical = address & AVI_MSI_ADDRESS_LOGICAL;
    unsigned index = avi_get(data, AVI_MSI_INDEX);
    unsigned type = avi_get(data, AVI_MSI_TYPE);
    unsigned control, order;

    if (!avi_walk_enabled(walk, AVI_CONTROL_IOMMU_EN)) {
        return AVI_REMAP_UNCHANGED;
    }
    if (!avi_fetch_dte(walk, logged)) {
        return AVI_REMAP_FAULTED;
    }
    if (!(walk->dte[2] & AVI_DTE2_IV)) {
        return AVI_REMAP_UNCHANGED;
    }

    control = avi_get(walk->dte[2], AVI_DTE2_INT_CONTROL);
    order = avi_get(walk->dte[2], AVI_DTE2_INT_ORDER);
    if ((walk->dte[2] & AVI_DTE2_MBZ) || (walk->dte[3] & AVI_DTE3_MBZ)) {
        return refuse(walk, AVI_DTE_RESERVED_BIT, logged);
    }
    if (control == AVI_INT_RESERVED || order > AVI_INT_MAX_ORDER) {
        return refuse(walk, AVI_DTE_RESERVED_VALUE, logged);
    }

    /* In the 2K mode, a logical message's type is the top of its index. */
    if (type > AVI_MSI_ARBITRATED &&
        !(is_logical && avi_walk_enabled(walk, AVI_CONTROL_INT_2K))) {
        return passes_special(walk->dte[2], type, is_logical) ?
               AVI_REMAP_UNCHANGED :
               refuse(walk, AVI_INTERRUPT_NOT_PASSED, logged);
    }
    if (control == AVI_INT_PASS) {
        return AVI_REMAP_UNCHANGED;
    }
    if (control == AVI_INT_ABORT) {
        return refuse(walk, AVI_INTERRUPTS_ABORTED, logged);
    }
    return index < AVI_BIT(order) ? remap(walk, logged, index, interrupt) :
           refuse(walk, AVI_INTERRUPT_BEYOND_TABLE, logged);
}
