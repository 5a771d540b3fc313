/*
 * A little guest program, with a module and a description, for tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <string.h>
#include "program.h"

#define PLACES          0x3000
#define ENTRIES         0x3100
#define PAGES_BASE      0x3808
#define MODULE_SYMBOLS  (MODULE + 0x100)
#define MODULE_PLACES   (MODULE + 0x200)
#define MODULE_ENTRIES  (MODULE + 0x300)

typedef struct Rule {
    uint64_t start;
    int16_t entry[3];
} Rule;

static const Rule rules[] = {
    { PLAIN, { 16, -16, 1 } },
    { BY_BP, { 16, -16, 2 } },
    { SWITCHING, { 8, 0, 3 } },
    { ALIGNING, { -8, 0, 4 } },
    { ENTRY, { 0, 0, 5 } },
    { EARLY_ENTRY, { 0, 0, 6 } },
    { FIRST, { 0, 0, 0 } },
};

char *program_description(Unwinder unwinder)
{
    static const char *const unwinders[] = {
        [BY_TABLE] = "unwind-table=7;2000;2100\n"
                     "module-unwind-table=40;48;50\n"
                     "rule-codes=1;1;1;0;2;2;1;0;3;3;0;0;4;4;2;0;5;1;0;1;"
                     "6;1;0;2\n",
        [BY_FRAME_POINTERS] = "frame-pointers=1\nframeless=1900;1a00;1900\n",
        [BY_GUESSING] = "",
    };

    return g_strconcat("[guest]\n"
                       "mark=1ff0;1122;3344\n"
                       "slides=1000;4\n"
                       "code=1000;1f00;0\n"
                       "promising=1100;1200;1100\n"
                       "deferring=1200;1300;1200\n"
                       "flushing=1900;1;1;2;3;4;5\n"
                       "saved-registers=10;8\n"
                       "modules=2800;8;18\n"
                       "module-regions=30;38\n"
                       "module-symbols=58;0;8;10\n"
                       "promising-names=other;unmap*\n"
                       "deferring-names=lazy_*\n"
                       "pages=0;2808;40;34\n", unwinders[unwinder], NULL);
}

static void put(Machine *machine, uint64_t address, const void *data,
                size_t size)
{
    memcpy((char *)machine->ram + DATA + address, data, size);
}

static void put_rule(Machine *machine, uint64_t places, uint64_t entries,
                     unsigned index, Rule rule)
{
    uint64_t place = places + index * sizeof(int32_t);
    int32_t offset = rule.start - place;

    put(machine, place, &offset, sizeof(offset));
    put(machine, entries + index * sizeof(rule.entry), rule.entry,
        sizeof(rule.entry));
}

static void load_module(Machine *machine)
{
    static const char strings[] = "\0probe\0unmap_all\0table";
    const uint64_t record[] = {
        [1] = MODULE_LIST, [6] = IN_MODULE, 0x300,
        [8] = 1, MODULE_PLACES, MODULE_ENTRIES, MODULE + 0x60,
        [12] = MODULE_SYMBOLS, 3, MODULE_STRINGS,
    };
    /* A variable, and two functions */
    const uint64_t symbols[] = {
        avi_halves(17, 1), IN_MODULE, 0x300,
        avi_halves(1, 2), IN_MODULE, 0x100,
        avi_halves(7, 2), OWNING_IN_MODULE, 0x100,
    };

    put(machine, MODULE, record, sizeof(record));
    put(machine, MODULE_NAME, "drive", sizeof("drive"));
    put(machine, MODULE_SYMBOLS, symbols, sizeof(symbols));
    put(machine, MODULE_STRINGS, strings, sizeof(strings));
    put_rule(machine, MODULE_PLACES, MODULE_ENTRIES, 0,
             (Rule) { IN_MODULE, { 16, -16, 1 } });
    *virtual_word(machine, MODULE_LIST) = MODULE + 8;
}

void program_load(Machine *machine)
{
    for (unsigned page = 1; page < 9; page++) {
        word_at(machine, GUEST_TABLE(1))[page] = (DATA + PAGE(page)) |
                                                 AVI_ENTRY_PRESENT;
    }
    put(machine, MARK, (uint64_t[]) { 0x1122, 0x3344 }, 16);
    for (unsigned i = 0; i < G_N_ELEMENTS(rules); i++) {
        put_rule(machine, PLACES, ENTRIES, i, rules[i]);
    }
    *virtual_word(machine, PAGES_BASE) = VMEMMAP;
    load_module(machine);
    machine->checks->registers = (AviRegisters) {
        .cr3 = GUEST_TABLE(4), .levels = 4, .sp = STACK
    };
}
