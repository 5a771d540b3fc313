/*
 * dma-check in QEMU
 *
 * Data: each amd-iommu-shared has one DmaCheck as its extension, and shows that
 * object's properties as its own. TCG has room for one set of hooks, so a
 * single TcgHooks in tcg-hooks.c owns them, and serves the checkers of all
 * IOMMUs.
 *
 * Locks: the IOMMU's lock, which hw/amd-iommu-shared/qemu/device.h describes,
 * serialises a DmaCheck too. TCG's hooks take it on a CPU's thread, where only
 * store_to_device() already holds the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_QEMU_OBJECT_H
#define DMA_CHECK_QEMU_OBJECT_H

#include "hw/amd-iommu-shared/qemu/device.h"
#include "../dma-check.h"

#define TYPE_DMA_CHECK "dma-check"
OBJECT_DECLARE_SIMPLE_TYPE(DmaCheck, DMA_CHECK)

struct DmaCheck {
    AviExtension parent_obj;

    bool check;
    bool check_dma;
    bool stop_at_finding;
    char *verdict_path;
    char *guest_path;
    char *coverage_path;
    AviCheckOptions options;

    AviDevice *device;
    AviDescription *description;    /* the guest's, once that is attached */
    AviGuest *guest;
    AviChecker *checker;            /* NULL unless asked for */
    AviSanitizer *sanitizer;        /* likewise */
    AviOutput *verdict;             /* likewise */

    /* A bit for each page of RAM, read without the lock; NULL without TCG */
    unsigned long *watched_pages;
    uint64_t polled_page;           /* read without the lock too; 0 if none */
    Notifier at_shutdown;
    AviOccasion ending;             /* if QEMU were to exit now */
};

/* tcg-hooks.c */
void dma_check_hook_tcg(DmaCheck *check);
/* The host PC of the watched store that is under way, or else 0 */
uintptr_t dma_check_storing_host_pc(void);
/* These implement AviCheckHost. */
void dma_check_watch_page(void *check, uint64_t page, bool is_watched);
void dma_check_start_watching(void *check);
void dma_check_watch_loads(void *check, uint64_t page);
void dma_check_watch_code(void *check, uint64_t address, uint64_t physical);

/* coverage.c */
bool dma_check_open_coverage(const char *path, Error **errp);
void dma_check_note_translated(uint64_t pc);

/* run-time.c */
void dma_check_count_run_time(DmaCheck *check);

/* host.c */
extern const AviCheckHost dma_check_host;

#endif
