/*
 * The core's test machine, with a CPU and with the checker attached
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_CHECKED_H
#define TESTS_CHECKED_H

#include "hw/amd-iommu-shared/core/tests/machine.h"
#include "../dma-check.h"

#define HOST_BITS   (AVI_ENTRY_PRESENT | AVI_HOST_IR | AVI_HOST_IW)

/* What is attached. Stacks are always recorded, and so are windows. */
typedef struct Setup {
    uint64_t grace_ns;
    bool expects_takeover;
    bool watches_stores;
    bool watches_calls;
    bool checks_mappings;
    bool has_sanitizer;
    const char *description;    /* NULL for none */
} Setup;

struct Checks {
    Setup setup;
    AviGuest *guest;
    AviChecker *checker;
    AviMappings *mappings;
    AviSanitizer *sanitizer;

    AviRegisters registers;     /* no CPU is at work if it is all zero */
    bool ats_is_off;
    uint16_t aliased_device;    /* has HOST_DEVICE's requester ID, unless 0 */
    uint32_t pages_to_watch;    /* a bit for each */
    uint32_t watched_pages;
    uint64_t polled_page;
    uint64_t watched_code;      /* the last that was asked for */

    GArray *verdict;            /* its records */
    unsigned findings;          /* without repeats */
    char headline[128];         /* of the last */
};

/* Attaches the checker, and a tracer too unless the machine has one. */
void machine_check(Machine *machine, Setup setup);

/* As a CPU would, so that a checker which watches stores hears of it */
void machine_store_bytes(Machine *machine, uint64_t address, const void *bytes,
                         unsigned size);
void machine_store(Machine *machine, uint64_t address, uint64_t word);
void machine_load(Machine *machine, uint64_t address);
/* The CPU is about to run the code at its ip. */
void machine_reach_code(Machine *machine);

/* Checks everything, and returns the number of findings with their repeats. */
uint64_t machine_check_now(Machine *machine, AviOccasion occasion);
/* The JSON of each finding and warning, on a line of its own. To be freed. */
char *machine_findings(Machine *machine);
/* Whether the verdict has a record of something unchecked with @words in it */
bool machine_left_unchecked(Machine *machine, const char *words);
/* The addresses in a stack that has been recorded. To be freed. */
GBytes *machine_stack(Machine *machine, uint32_t number);

#endif
