/*
 * A kernel that calls its IOMMU core, for the tests of ../mappings/
 *
 * Each case plays a kernel that is right, and then one with a mistake.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_CORE_CALLS_H
#define TESTS_CORE_CALLS_H

#include "../mappings/mappings.h"
#include "program.h"

#define HOOK(action)    (0x2a00 + 0x10 * (action))
#define FREE_IOVA       0x2c10
#define FREE_PAGES      0x2c20
#define FREE_LIST       0x2c30
#define CALLER          (PLAIN + 0x20)
#define DRIVER          (PLAIN + 0x40)
#define DMA_API         (PLAIN + 0x80)
#define ALLOC_IOVA      (PLAIN + 0xc0)

/* Virtual addresses. A domain starts with its type. */
#define DOMAIN          0x4000
#define OTHER_DOMAIN    0x4020
#define MM              0x4040
#define SHARED_TABLE    0x4060
#define LIST            0x4100
#define DEVICE(id)      (0x4200 + 0x20 * (id))
#define NOT_MAPPED      0x9000

#define ALIASED_DEVICE  4
#define IOVA            PAGE(64)
#define BUFFER          PAGE(26)
#define SPARE_TABLE     PAGE(30)
#define LARGE           AVI_BIT(21)
#define READ_ONLY       (AVI_ENTRY_PRESENT | AVI_HOST_IR)
#define ENTRY_OF(iova)  (HOST_TABLE(1) + (iova) / PAGE(1) * 8)
#define DTE(device)     (DEVICE_TABLE + 32 * (device))
#define PAGE_OF(page)   (VMEMMAP + (page) / AVI_PAGE_SIZE * 0x40)
#define PINNED          1025
#define FAILED          (-12)

/* Calls @function from the running one, and goes on in DRIVER. */
void call(Machine *machine, uint64_t function, const uint64_t *arguments);
void leave(Machine *machine, uint64_t result);
void flush(Machine *machine);
void store_and_flush(Machine *machine, uint64_t address, uint64_t word);
void change_dte(Machine *machine, uint16_t device, uint64_t clear,
                uint64_t set);
void begin_attach(Machine *machine, uint64_t domain, uint64_t type,
                  uint16_t device);
void attach(Machine *machine, uint64_t domain, uint64_t type,
            uint16_t device);
void set_refcount(Machine *machine, uint64_t page, uint32_t count);
/* HOST_DEVICE is in DOMAIN, whose tables map the rest of RAM to itself. */
Machine *boot(bool moves);
void begin_map(Machine *machine, unsigned pages, unsigned rights);
void set_entries(Machine *machine, unsigned pages, uint64_t bits);
void map(Machine *machine, unsigned pages);
/* Is asked for @asked pages, clears @cleared, and says that it did @said. */
void unmap(Machine *machine, unsigned asked, unsigned cleared,
           unsigned said);
void dma(Machine *machine, uint64_t iova);

#define CALL(machine, function, ...) \
    call(machine, function, (uint64_t[AVI_MAX_ARGUMENTS]) { __VA_ARGS__ })
#define ENTER(machine, action, ...) CALL(machine, HOOK(action), __VA_ARGS__)

typedef struct Case {
    const char *name;
    void (*play)(Machine *machine, bool right);
    const char *finding;    /* a part of its JSON */
} Case;

#define CASE(play, finding) { "/" #play, play, finding }

void add_cases(const Case *cases, size_t count);

#endif
