/*
 * Interrupt remapping: its modes, and the size and alignment of its tables
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define TABLE_ALIGNMENT 128

/* The last change of mode, and the devices that had entries cached by then */
typedef struct ModeChange {
    AviChecker *checker;
    AviStore store;
    bool needs_flush[UINT16_MAX + 1];
} ModeChange;

static bool has_xt_without_ga(uint64_t control)
{
    return (control & AVI_CONTROL_IOMMU_EN) && (control & AVI_CONTROL_XT_EN) &&
           !(control & AVI_CONTROL_GA_EN);
}

static void require_flush(const AviCacheEntry *entry, void *opaque)
{
    ((ModeChange *)opaque)->needs_flush[entry->block.tag & UINT16_MAX] = true;
}

static void register_written(void *opaque, const AviRegisterWrite *write)
{
    ModeChange *change = opaque;
    AviChecker *checker = change->checker;
    uint64_t control = checker->iommu->state.control;

    if (write->offset != AVI_REG_CONTROL) {
        return;
    }
    if (has_xt_without_ga(control) && !has_xt_without_ga(write->old)) {
        AviStore store = avi_register_store(checker, write);

        avi_report(&(AviFinding) {
            checker, AVI_RULE_BAD_INTERRUPT_MODE, "XTEn is on without GAEn",
            .store = &store
        }, "a 32-bit interrupt entry has no room for an x2APIC destination");
    }
    if (((control ^ write->old) & AVI_CONTROL_GA_EN) ||
        (avi_controls_set(checker, write) & AVI_CONTROL_IRT_CACHE_DIS)) {
        change->store = avi_register_store(checker, write);
        avi_cache_foreach(checker->iommu->caches.of[AVI_CACHE_INTERRUPT],
                          require_flush, change);
    }
}

static void restarted(void *opaque, bool is_restore)
{
    ModeChange *change = opaque;

    if (change->store.kind) {
        change->store.kind = 0;
        memset(change->needs_flush, 0, sizeof(change->needs_flush));
    }
}

static void command_done(void *opaque, const AviCommand *command)
{
    if (command->opcode == AVI_INVALIDATE_INTERRUPT_TABLE) {
        ((ModeChange *)opaque)->needs_flush[command->source.device] = false;
    } else if (command->opcode == AVI_INVALIDATE_IOMMU_ALL) {
        restarted(opaque, false);
    }
}

/*
 * Without the 2K mode, the top bits of an index above 511 are read as the type
 * of the interrupt. A real SMI, NMI or INIT would have no vector.
 */
static bool is_mistaken_index(const AviWalk *walk, uint32_t data,
                              AviRemap result)
{
    bool was_special = result == AVI_REMAP_UNCHANGED ||
                       (result == AVI_REMAP_FAULTED &&
                        walk->fault->reason == AVI_INTERRUPT_NOT_PASSED);

    return was_special && (data & AVI_MSI_VECTOR) &&
           (walk->dte[2] & AVI_DTE2_IV) &&
           avi_get(walk->dte[2], AVI_DTE2_INT_CONTROL) == AVI_INT_REMAP;
}

static void interrupt_walked(void *opaque, const AviWalk *walk, uint32_t data,
                             AviRemap result)
{
    ModeChange *change = opaque;
    bool *needs_flush = &change->needs_flush[walk->source.device];
    uint64_t table = walk->dte[2] & AVI_DTE2_INT_TABLE;
    unsigned length = 1 << avi_get(walk->dte[2], AVI_DTE2_INT_ORDER);
    unsigned index = avi_get(data, AVI_MSI_INDEX);
    const char *title = NULL;

    if (result == AVI_REMAP_FAULTED &&
        walk->fault->reason == AVI_INTERRUPT_BEYOND_TABLE) {
        title = "interrupt beyond the end of its table";
    } else if (result == AVI_REMAP_REMAPPED && table % TABLE_ALIGNMENT) {
        title = "interrupt table is not aligned to 128 bytes";
    } else if (index < length && is_mistaken_index(walk, data, result)) {
        title = "interrupt index above 511 without the 2K mode";
    }
    if (title) {
        avi_report(&(AviFinding) {
            change->checker, AVI_RULE_BAD_INTERRUPT_TABLE, title, &walk->source
        }, "index %u, in a table of %u entries at 0x%" PRIx64, index, length,
           table);
    }

    if (*needs_flush && avi_is_long_ago(change->checker, &change->store)) {
        *needs_flush = false;
        avi_report(&(AviFinding) {
            change->checker, AVI_RULE_BAD_INTERRUPT_MODE,
            "interrupt mode changed without a flush", &walk->source,
            .store = &change->store
        }, "hardware may go on using the entries that it had cached");
    }
}

const AviCheck avi_check_interrupts = { sizeof(ModeChange), {
    .register_written = register_written,
    .command_done = command_done,
    .interrupt_walked = interrupt_walked,
    .restarted = restarted,
} };
