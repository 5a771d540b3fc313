/*
 * A driver that calls the test program's DMA API, for the sanitizer's tests
 *
 * The device's tables map RAM to itself, unless a test passes it through.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_DRIVER_H
#define TESTS_DRIVER_H

#include "../dma-api/sanitizer.h"
#include "program.h"

/* Virtual addresses of what the guest keeps, beside the program's own */
#define DEVICE      0x4000
#define OTHER_BUS   0x4040
#define NAMESAKE    0x4060
#define HANDLE      0x4080
#define TABLE       0x40a0
#define LIST        0x4100
#define CACHE       0x4200
#define BATCH       0x4300
#define POOL        0x4400

#define HOOK(action)    (0x2a00 + 0x10 * (action))
#define CALLER          (PLAIN + 0x20)
#define CONSUMER        (OWNING + 0x20)
#define TRAMPOLINE      0x2d00
#define GRAPH_HOOK      0x2d10
#define KRETPROBE_HOOK  0x2d20
#define NO_CODE         0x4800

/* Two pages that hold no table, and the virtual address of the first: a slab */
#define SLAB            PAGE(17)
#define SLAB_POINTER    0x1000
#define BUFFER          PAGE(26)
#define PAGE_OF(page)   (VMEMMAP + (page) / AVI_PAGE_SIZE * 0x40)
#define UNMAPPED        0x9000
#define ALIAS           4
enum { BOTH_WAYS, TO_DEVICE, FROM_DEVICE };

typedef struct Guest {
    Machine *machine;
    uint64_t caller;
} Guest;

typedef struct Arguments {
    uint64_t object, offset, size, direction, handle, result, device;
} Arguments;

/* With the driver bound to DEVICE */
Guest boot(void);
void enter(Guest *guest, AviAction action, Arguments with);
void leave(Guest *guest, uint64_t result);

#define CALL(guest, action, ...)                    \
    do {                                            \
        Arguments with_ = { __VA_ARGS__ };          \
                                                    \
        enter(guest, action, with_);                \
        leave(guest, with_.result);                 \
    } while (0)

void put_name(Guest *guest, uint64_t device, const char *name);
/* Three entries with a chain link after the first, merged into two segments */
void put_list(Guest *guest);
void pass_through(Guest *guest);
void dma(Guest *guest, uint64_t address, uint64_t length, bool write);
void map(Guest *guest, uint64_t address, uint64_t size, int direction);
void unmap(Guest *guest, uint64_t address, uint64_t size, int direction);
/* Has each of @depth frames return to CALLER, and the last to @outermost. */
void put_callers(Guest *guest, unsigned depth, uint64_t outermost);

#endif
