/*
 * A little guest program, with a module and a description, for tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_PROGRAM_H
#define TESTS_PROGRAM_H

#include "checked.h"

/* Virtual addresses. The program lies SLIDE above where it was linked. */
#define SLIDE           0x1000
#define STACK           0x5000
#define MODULE          0x6000  /* its struct module; the rest follow it */
#define MODULE_NAME     (MODULE + 0x18)
#define MODULE_STRINGS  (MODULE + 0x400)
#define MODULE_LIST     0x3800
#define VMEMMAP    0x8000
#define MARK            0x2ff0

/* Functions of 0x100 bytes, named after their rules or their roles */
enum {
    PLAIN = 0x2000,     /* sp + 16; saves bp below its return address */
    OWNING = 0x2100, /* the same */
    DEFERRING = 0x2200, /* the same */
    BY_BP = 0x2300,     /* bp + 16 */
    SWITCHING = 0x2400, /* [sp] + 8 */
    ALIGNING = 0x2500,  /* [bp - 8], and saves bp at bp */
    ENTRY = 0x2600,     /* registers at sp */
    EARLY_ENTRY = 0x2700,   /* what the CPU pushed, at sp */
    FIRST = 0x2800,     /* the stack ends */
    LEAF = 0x2900,      /* sets up no frame pointer */
    IN_MODULE = 0x7000, /* as PLAIN, and so is the next */
    OWNING_IN_MODULE = 0x7100,
    NAMELESS = 0x7200,
};

typedef enum Unwinder { BY_TABLE, BY_FRAME_POINTERS, BY_GUESSING } Unwinder;

static inline uint64_t *virtual_word(Machine *machine, uint64_t address)
{
    return word_at(machine, DATA + address);
}

/* To be freed */
char *program_description(Unwinder unwinder);
/* Into DATA and the pages after it, with the CPU's sp at STACK */
void program_load(Machine *machine);

#endif
