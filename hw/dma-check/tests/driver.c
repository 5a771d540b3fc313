/*
 * A driver that calls the test program's DMA API, for the sanitizer's tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "driver.h"

/* Every function takes all six arguments, in the order of AviArgument. */
static char *describe(void)
{
    g_autofree char *program = program_description(BY_TABLE);
    GString *text = g_string_new(program);

    g_string_append(text, "consuming=1100;1200;0\nlists=20;8;c;10;18;8;c\n"
                    "trampolines=1d00\nreturn-hooks=1d10;4;0;1d20;2;1\n"
                    "slabs=8;10;1c\nslab-cache=18;20\npage-lru=8\n"
                    "folio-batch=0;8\nhooks=");
    for (AviAction action = 0; action < AVI_ACTION_COUNT; action++) {
        bool has_device = action <= AVI_CREATE_POOL || action == AVI_BIND ||
                          action == AVI_UNBIND;

        g_string_append_printf(text, "%x;%x;%x;%u;2;3;4;5;6;",
                               HOOK(action) - SLIDE, HOOK(action + 1) - SLIDE,
                               action, has_device);
    }
    return g_string_free(text, false);
}

void enter(Guest *guest, AviAction action, Arguments with)
{
    AviRegisters *registers = &guest->machine->checks->registers;

    registers->sp -= 8;
    *virtual_word(guest->machine, registers->sp) = guest->caller;
    registers->ip = HOOK(action);
    memcpy(registers->arguments, (uint64_t[]) {
        with.device ?: DEVICE, with.object, with.offset, with.size,
        with.direction, with.handle
    }, sizeof(registers->arguments));
    guest->machine->now++;
    machine_reach_code(guest->machine);
}

void leave(Guest *guest, uint64_t result)
{
    AviRegisters *registers = &guest->machine->checks->registers;

    registers->ip = *virtual_word(guest->machine, registers->sp);
    registers->sp += 8;
    registers->result = result;
    machine_reach_code(guest->machine);
}

void put_name(Guest *guest, uint64_t device, const char *name)
{
    *virtual_word(guest->machine, device) = device + 8;
    strcpy((char *)virtual_word(guest->machine, device + 8), name);
}

Guest boot(void)
{
    g_autofree char *text = describe();
    Guest guest = { machine_new(NULL), .caller = CALLER };
    Machine *machine = guest.machine;

    machine_check(machine, (Setup) {
        AVI_DEFAULT_GRACE_NS, .watches_calls = true, .has_sanitizer = true,
        .description = text
    });
    machine->checks->aliased_device = ALIAS;
    program_load(machine);
    machine->checks->registers.sp += 0x800;

    put_name(&guest, DEVICE, "0000:00:00.1");
    put_name(&guest, OTHER_BUS, "serial8250.0");
    put_name(&guest, CACHE + 0x20, "things");
    *virtual_word(machine, CACHE + 0x18) = avi_halves(128, 120);
    *virtual_word(machine, PAGE_OF(SLAB) + 0x10) = CACHE;
    CALL(&guest, AVI_BOOT);
    CALL(&guest, AVI_BIND);
    return guest;
}

void pass_through(Guest *guest)
{
    *word_at(guest->machine, DEVICE_TABLE + 32 * HOST_DEVICE) &= ~AVI_DTE0_MODE;
}

void dma(Guest *guest, uint64_t address, uint64_t length, bool write)
{
    AviRequest request = {
        .address = address, .pasid = AVI_NO_PASID, .device = HOST_DEVICE,
        .write = write, .length = length
    };
    AviFault fault;
    AviPage page;

    avi_translate(guest->machine->iommu, &request, &page, &fault);
}

void map(Guest *guest, uint64_t address, uint64_t size, int direction)
{
    CALL(guest, AVI_MAP_PAGE, PAGE_OF(address), address % AVI_PAGE_SIZE, size,
         direction, .result = address);
}

void unmap(Guest *guest, uint64_t address, uint64_t size, int direction)
{
    CALL(guest, AVI_UNMAP, .size = size, direction, address);
}

void put_list(Guest *guest)
{
    const uint64_t words[] = {
        PAGE_OF(BUFFER), avi_halves(0xf00, 0x100), BUFFER + 0xf00, 0x200,
        (LIST + 0x40) | 1, 0, 0, 0,
        PAGE_OF(BUFFER + PAGE(1)), avi_halves(0, 0x100), SLAB, 0x40,
        PAGE_OF(SLAB) | 2, avi_halves(0, 0x40), 0, 0,
    };

    memcpy(virtual_word(guest->machine, LIST), words, sizeof(words));
    memcpy(virtual_word(guest->machine, TABLE),
           (uint64_t[]) { LIST, avi_halves(2, 3) }, 16);
}

void put_callers(Guest *guest, unsigned depth, uint64_t outermost)
{
    uint64_t slot = guest->machine->checks->registers.sp + 8;

    for (unsigned i = 1; i <= depth; i++, slot += 16) {
        *virtual_word(guest->machine, slot) = i < depth ? CALLER : outermost;
    }
}
