/*
 * What the checker asks of the emulator
 *
 * qemu/ implements it, and so do the unit tests. Each function gets the opaque
 * that was given to avi_attach_guest().
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_GUEST_HOST_H
#define DMA_CHECK_GUEST_HOST_H

#include "hw/amd-iommu-shared/core/trace/tracer.h"

/* KASLR moves the kernel by a multiple of this. */
#define AVI_CODE_PERIOD     (2u << 20)
#define AVI_MAX_ARGUMENTS   6
#define AVI_UNKNOWN         UINT64_MAX

typedef struct AviRegisters {
    uint64_t ip;        /* exact, since it chooses the rule for unwinding */
    uint64_t bp;
    uint64_t cr3;
    unsigned levels;    /* of the CPU's page tables; 0 without paging */
    uint64_t sp;
    bool is_32_bit;
    bool follows_call;  /* ip is a return address */
    uint64_t arguments[AVI_MAX_ARGUMENTS];  /* at the start of a function */
    uint64_t result;                        /* just after its return */
} AviRegisters;

typedef struct AviCheckHost {
    /* Gets the current vCPU's. Fails unless its instruction led to the call. */
    bool (*registers)(void *opaque, AviRegisters *registers);
    /*
     * Asks for avi_code_reached() before the code at @address runs, and before
     * all that lies a multiple of AVI_CODE_PERIOD from it. Unless @physical is
     * AVI_UNKNOWN, the code there may have been translated already.
     */
    void (*watch_code)(void *opaque, uint64_t address, uint64_t physical);
    /* Asks for avi_check_store(), from the next start_watching() on. */
    void (*watch_page)(void *opaque, uint64_t page, bool is_watched);
    void (*start_watching)(void *opaque);
    /* Asks for avi_check_load() for @page, instead of any page before. */
    void (*watch_loads)(void *opaque, uint64_t page);

    /* Never called within avi_translate() */
    bool (*has_ats_enabled)(void *opaque, uint16_t device);
    /* The ID that @device's requests carry. It may drop the IOMMU's lock. */
    uint16_t (*requester_of)(void *opaque, uint16_t device);

    AviRecordSink *record_verdict;
    /* For the first finding of a cause, and the first warning of a rule */
    void (*found)(void *opaque, const char *headline, uint16_t blamed_cpu);
    void (*warned)(void *opaque, const char *headline);
} AviCheckHost;

#endif
