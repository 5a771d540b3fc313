/*
 * A kernel that calls its IOMMU core
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "core-calls.h"

static char *describe(void)
{
    g_autofree char *program = program_description(BY_TABLE);
    GString *text = g_string_new(program);

    g_string_append(text, "queuing=1080;1090;1080\nalloc-iova=10c0\n"
                    "free-iova=1c10\nlists=20;8;c;10;18;8;c\nsg-dma-flags=1c\n"
                    "slabs=8;10;1c\nfolio-pincount=58\nsva=8;0\n"
                    "shared-table=0;8\nirq-number=4\npage-lru=8\n");
    g_string_append_printf(text, "page-frees=1c20;%x;1c30;%x\ncore-functions=",
                           AVI_FREE_PAGES, AVI_FREE_LIST);
    for (AviCoreAction action = 0; action < AVI_CORE_ACTION_COUNT; action++) {
        g_string_append_printf(text, "%x;%x;", HOOK(action) - SLIDE, action);
    }
    return g_string_free(text, false);
}

void call(Machine *machine, uint64_t function, const uint64_t *arguments)
{
    AviRegisters *registers = &machine->checks->registers;

    registers->sp -= 8;
    *virtual_word(machine, registers->sp) = registers->ip;
    registers->ip = function;
    memcpy(registers->arguments, arguments, sizeof(registers->arguments));
    machine_reach_code(machine);
    registers->sp -= 8;
    registers->ip = DRIVER;
}

void leave(Machine *machine, uint64_t result)
{
    AviRegisters *registers = &machine->checks->registers;

    registers->ip = *virtual_word(machine, registers->sp + 8);
    registers->sp += 16;
    registers->result = result;
    machine_reach_code(machine);
}

void flush(Machine *machine)
{
    machine_command(machine, avi_put(AVI_CMD0_OPCODE, AVI_INVALIDATE_IOMMU_ALL),
                    0);
    machine_command(machine, avi_put(AVI_CMD0_OPCODE, AVI_COMPLETION_WAIT) |
                    AVI_WAIT0_STORE | (MARKER + 0x800), 1);
    machine_load(machine, MARKER + 0x800);
}

void store_and_flush(Machine *machine, uint64_t address, uint64_t word)
{
    machine_store(machine, address, word);
    flush(machine);
}

void change_dte(Machine *machine, uint16_t device, uint64_t clear,
                uint64_t set)
{
    store_and_flush(machine, DTE(device),
                    (*word_at(machine, DTE(device)) & ~clear) | set);
}

void begin_attach(Machine *machine, uint64_t domain, uint64_t type,
                  uint16_t device)
{
    *virtual_word(machine, domain) = type;
    ENTER(machine, AVI_CORE_ATTACH, domain, DEVICE(device));
}

void attach(Machine *machine, uint64_t domain, uint64_t type,
            uint16_t device)
{
    begin_attach(machine, domain, type, device);
    leave(machine, 0);
}

void set_refcount(Machine *machine, uint64_t page, uint32_t count)
{
    *virtual_word(machine, PAGE_OF(page) + 0x30) = avi_halves(0, count);
}

Machine *boot(bool moves)
{
    g_autofree char *text = describe();
    Machine *machine = machine_new(NULL);

    *word_at(machine, ENTRY_OF(0)) = 0;
    *word_at(machine, DTE(NESTED_DEVICE)) &= ~AVI_DTE0_TV;
    machine_check(machine, (Setup) {
        AVI_DEFAULT_GRACE_NS, .watches_stores = true, .watches_calls = true,
        .checks_mappings = true, .description = text
    });
    program_load(machine);
    machine->keeps_moving = moves;
    machine->checks->aliased_device = ALIASED_DEVICE;
    machine->checks->registers.sp += 0x800;
    machine->checks->registers.ip = CALLER;
    *virtual_word(machine, STACK + 0x808) = FIRST + 1;
    for (unsigned id = HOST_DEVICE; id <= ALIASED_DEVICE; id++) {
        *virtual_word(machine, DEVICE(id)) = DEVICE(id) + 8;
        g_snprintf((char *)virtual_word(machine, DEVICE(id) + 8), 16,
                   "0000:00:00.%u", id);
    }
    ENTER(machine, AVI_CORE_BOOT, 0);
    leave(machine, 0);
    attach(machine, DOMAIN, AVI_DOMAIN_PAGING, HOST_DEVICE);
    return machine;
}

void begin_map(Machine *machine, unsigned pages, unsigned rights)
{
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA, BUFFER, PAGE(pages), rights);
}

void set_entries(Machine *machine, unsigned pages, uint64_t bits)
{
    for (unsigned i = 0; i < pages; i++) {
        machine_store(machine, ENTRY_OF(IOVA + PAGE(i)),
                      bits ? (BUFFER + PAGE(i)) | bits : 0);
    }
}

void map(Machine *machine, unsigned pages)
{
    begin_map(machine, pages, AVI_READ_WRITE);
    set_entries(machine, pages, HOST_BITS);
    leave(machine, 0);
}

void unmap(Machine *machine, unsigned asked, unsigned cleared,
           unsigned said)
{
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA, PAGE(asked));
    set_entries(machine, cleared, 0);
    flush(machine);
    leave(machine, PAGE(said));
}

void dma(Machine *machine, uint64_t iova)
{
    AviFault fault;
    AviPage page;

    machine_dma(machine, HOST_DEVICE, iova, true, &page, &fault);
}

static void test_case(const void *data)
{
    const Case *test = data;

    for (unsigned run = 0; run < 4; run++) {
        bool right = run & 1, moves = run & 2;
        g_autoptr(Machine) machine = boot(moves);
        g_autofree char *findings = NULL;

        test->play(machine, right);
        findings = machine_findings(machine);
        g_test_message("%s: %s", right ? "right" : "wrong", findings);
        g_assert_true(!machine->checks->checker->reported.findings == right);
        g_assert_true(right || strstr(findings, test->finding));
        g_assert_false(machine_left_unchecked(machine, "unchecked"));
    }
}

void add_cases(const Case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_test_add_data_func(cases[i].name, &cases[i], test_case);
    }
}
