/*
 * Unwinding a described guest, its flush owners, and its pages' refcounts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <inttypes.h>
#include <string.h>
#include "program.h"

/* A return address, so that its frame is the function's start */
#define IN(function)    ((function) + 1)
#define AT(index)       (STACK + 8 * (index))
#define TEXT(offset)    (UINT64_C(0xffffffff81000000) + (offset))
#define KERNEL_CS       0x10
#define USER_CS         0x33

#define SET_STACK(machine, ...) \
    memcpy(virtual_word(machine, STACK), (uint64_t[]) { __VA_ARGS__ }, \
           sizeof((uint64_t[]) { __VA_ARGS__ }))

static Machine *boot(Unwinder unwinder)
{
    g_autofree char *text = program_description(unwinder);
    Machine *machine = machine_new(NULL);

    machine_check(machine, (Setup) {
        AVI_DEFAULT_GRACE_NS, .watches_stores = true, .watches_calls = true,
        .description = text
    });
    machine->records = g_array_new(false, false, sizeof(AviRecord));
    program_load(machine);
    return machine;
}

/* The records of the stack are left in the machine, if it is new. */
static AviFlushOwner look(Machine *machine, uint64_t ip, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const uint64_t *frames;
    AviFlushOwner owner;
    g_autoptr(GBytes) stack = NULL;
    AviReturnSlots slots;
    AviCaller caller;
    size_t size;

    g_array_set_size(machine->records, 0);
    machine->checks->registers.ip = ip;
    caller = avi_find_flush_owner(machine->checks->guest, &owner, &slots);
    stack = machine_stack(machine, caller.stack);
    frames = g_bytes_get_data(stack, &size);
    for (size_t i = 0; i < size / sizeof(*frames); i++) {
        g_string_append_printf(text, "%s%" PRIx64, i ? " " : "", frames[i]);
    }
    g_assert_cmpstr(text->str, ==, expected);
    return owner;
}

static const AviRecord *record_at(Machine *machine, unsigned index)
{
    g_assert_cmpuint(index, <, machine->records->len);
    return &g_array_index(machine->records, AviRecord, index);
}

/* A guessed frame counts only if it lies in a call. */
static void put_call(Machine *machine, uint64_t frame)
{
    ((uint8_t *)virtual_word(machine, 0))[frame - 4] = 0xe8;
}

/* Of the first frame in a module, after a stack that fits one payload record */
static void assert_place(Machine *machine, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    g_assert_cmpuint(record_at(machine, 2)->kind, ==, AVI_RECORD_SYMBOL);
    g_assert_cmpuint(record_at(machine, 2)->other.number, ==,
                     record_at(machine, 0)->stack.number);
    for (unsigned i = 3; i < 5; i++) {
        g_string_append_len(text, (char *)record_at(machine, i) +
                            AVI_PAYLOAD_OFFSET, AVI_PAYLOAD_BYTES);
    }
    g_assert_cmpstr(text->str, ==, expected);
}

static void test_each_rule(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);

    SET_STACK(machine, AT(4), IN(BY_BP), [4] = AT(8), IN(SWITCHING), AT(20),
              AT(30), AT(40), [20] = IN(ALIGNING), [29] = IN(BY_BP),
              [40] = 0, IN(FIRST), 0, IN(PLAIN));
    look(machine, PLAIN, "2000 2300 2400 2500 2300 2800");
    g_assert_cmphex(record_at(machine, 0)->stack.slide, ==, SLIDE);
    g_assert_false(record_at(machine, 0)->stack.is_foreign);
}

static void test_owner(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);
    AviFlushOwner owner;

    SET_STACK(machine, 0, IN(OWNING + 7), 0, IN(OWNING), 0, IN(FIRST));
    owner = look(machine, PLAIN, "2000 2107 2100 2800");
    g_assert_cmphex(owner.slot.address, ==, DATA + AT(3));
    g_assert_cmphex(owner.frame, ==, OWNING + 7);
    g_assert_cmphex(owner.function, ==, OWNING);

    g_assert_false(avi_has_returned(machine->checks->guest, owner.slot));
    *virtual_word(machine, AT(3)) = IN(PLAIN);
    g_assert_true(avi_has_returned(machine->checks->guest, owner.slot));
    g_assert_false(avi_has_returned(machine->checks->guest,
                                    (AviReturnSlot) { 0, 1 }));
}

static void test_no_owner_in_doubt(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);
    g_autoptr(Machine) guessed = boot(BY_GUESSING);

    SET_STACK(machine, 0, IN(OWNING), 0, IN(FIRST));
    g_assert_true(look(machine, PLAIN, "2000 2100 2800").slot.address);
    g_assert_false(look(machine, DEFERRING, "2200 2100 2800").slot.address);
    g_assert_false(look(machine, NAMELESS, "7200 2100 2800").slot.address);
    machine->checks->registers.bp = STACK;
    put_call(machine, OWNING);
    g_assert_false(look(machine, 0x4000, "4000 2100 2800").slot.address);

    /* Its return address is none. */
    SET_STACK(machine, 0, IN(OWNING), 0, IN(0x4000));
    g_assert_false(look(machine, PLAIN, "2000 2100 4000").slot.address);

    SET_STACK(guessed, AT(2), IN(OWNING), 0, IN(FIRST));
    guessed->checks->registers.bp = STACK;
    put_call(guessed, OWNING);
    look(guessed, PLAIN, "2000 2100");
    put_call(guessed, FIRST);
    g_assert_false(look(guessed, PLAIN, "2000 2100 2800").slot.address);
}

static void test_interrupts(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);
    uint32_t first, second;

    SET_STACK(machine, 0, IN(ENTRY), 0, AT(12), BY_BP, KERNEL_CS, 0, AT(10),
              [12] = 0, IN(OWNING), 0, IN(FIRST));
    g_assert_false(
        look(machine, PLAIN, "2000 2600 2300 2100 2800").slot.address);
    first = record_at(machine, 0)->stack.number;

    *virtual_word(machine, AT(4)) = BY_BP + 4;
    look(machine, PLAIN, "2000 2600 2304 2100 2800");
    second = record_at(machine, 0)->stack.number;
    g_assert_cmphex(first, !=, second);
    g_assert_cmphex(avi_stack_site(machine->checks->guest, first), ==,
                    avi_stack_site(machine->checks->guest, second));

    *virtual_word(machine, AT(5)) = USER_CS;
    look(machine, PLAIN, "2000 2600");
    SET_STACK(machine, FIRST, KERNEL_CS, 0, AT(10));
    look(machine, EARLY_ENTRY, "2700 2800");
    g_assert_cmphex(avi_stack_site(machine->checks->guest, first), !=,
                    avi_stack_site(machine->checks->guest,
                                   record_at(machine, 0)->stack.number));
}

static void test_frame_pointers(void)
{
    g_autoptr(Machine) machine = boot(BY_FRAME_POINTERS);

    machine->checks->registers.bp = AT(1);
    SET_STACK(machine, IN(OWNING), 0, IN(FIRST));
    g_assert_cmphex(look(machine, LEAF, "2900 2100 2800").slot.address, ==,
                    DATA + AT(2));
    g_assert_false(look(machine, PLAIN, "2000 2800").slot.address);

    SET_STACK(machine, 0, AT(4) + 1, IN(ENTRY), [5] = AT(12), OWNING,
              KERNEL_CS, 0, AT(11), [12] = 0, IN(FIRST));
    g_assert_false(look(machine, LEAF, "2900 2600 2100 2800").slot.address);
}

static void test_modules(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);
    AviFlushOwner owner;

    SET_STACK(machine, 0, IN(IN_MODULE + 9), 0, IN(OWNING_IN_MODULE + 2), 0,
              IN(FIRST));
    owner = look(machine, PLAIN, "2000 7009 7102 2800");
    g_assert_cmphex(owner.slot.address, ==, DATA + AT(5));
    g_assert_cmphex(owner.function, ==, OWNING_IN_MODULE);
    g_assert_cmphex(record_at(machine, 2)->address, ==, IN_MODULE + 9);
    assert_place(machine, "{\"module\":\"drive\",\"function\":\"probe\","
                 "\"offset\":9,\"size\":256}");

    /* Another takes its addresses. */
    strcpy((char *)virtual_word(machine, MODULE_NAME), "a\"\033b");
    memcpy((char *)virtual_word(machine, MODULE_STRINGS) + 1, "lazy_", 5);
    g_assert_false(look(machine, PLAIN, "2000 7009 7102 2800").slot.address);
    assert_place(machine, "{\"module\":\"a??b\",\"function\":\"lazy_\","
                 "\"offset\":9,\"size\":256}");
}

static void test_endless_lists(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);

    *virtual_word(machine, MODULE + 8) = MODULE + 8;
    look(machine, 0x4000, "4000");

    /* Every address now leads to one page, so the symbols never end. */
    for (unsigned level = 1; level <= 4; level++) {
        uint64_t *table = word_at(machine, GUEST_TABLE(level));

        for (unsigned i = level == 1 ? 9 : 1; i < 512; i++) {
            table[i] = table[0];
        }
    }
    *virtual_word(machine, MODULE + 0x68) = UINT32_MAX;
    SET_STACK(machine, 0, IN(FIRST));
    look(machine, NAMELESS, "7200");
}

static void test_another_program(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);

    SET_STACK(machine, 0, IN(FIRST));
    *virtual_word(machine, VMEMMAP + 0x30) = avi_halves(0, 1);
    g_assert_true(look(machine, OWNING, "2100 2800").slot.address);

    *virtual_word(machine, MARK + 8) = 0;
    g_assert_false(look(machine, OWNING, "2100").slot.address);
    g_assert_true(record_at(machine, 0)->stack.is_foreign);
    g_assert_false(avi_knows_kernel(machine->checks->guest));
    g_assert_false(avi_find_refcount(machine->checks->guest, 0));

    /* The same, a page further up */
    memmove(virtual_word(machine, 0x3000), virtual_word(machine, 0x2000),
            PAGE(2));
    *virtual_word(machine, MARK) = 0;
    *virtual_word(machine, MARK + PAGE(1) + 8) = 0x3344;
    SET_STACK(machine, 0, IN(FIRST + PAGE(1)));
    g_assert_cmphex(look(machine, OWNING + PAGE(1), "3100 3800").function,
                    ==, OWNING + PAGE(1));
    g_assert_cmphex(record_at(machine, 0)->stack.slide, ==, SLIDE + PAGE(1));
}

static void test_refcounts(void)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);
    uint64_t *word = virtual_word(machine, VMEMMAP + 3 * 0x40 + 0x30);
    uint64_t where;

    *word = avi_halves(7, 0);
    g_assert_false(avi_find_refcount(machine->checks->guest, PAGE(3)));
    *word = avi_halves(7, 2);
    where = avi_find_refcount(machine->checks->guest, PAGE(3));
    g_assert_cmphex(where, ==, DATA + VMEMMAP + 3 * 0x40 + 0x34);
    g_assert_false(avi_refcount_is_zero(machine->checks->guest, where));
    *word = avi_halves(7, 0);
    g_assert_true(avi_refcount_is_zero(machine->checks->guest, where));

    g_assert_false(avi_find_refcount(machine->checks->guest, PAGE(1000)));
    g_assert_false(avi_refcount_is_zero(machine->checks->guest, 0));
    g_assert_false(avi_refcount_is_zero(machine->checks->guest, RAM_SIZE));
}

static const AviRecord *last_of(const Machine *machine, AviRecordKind kind)
{
    for (unsigned i = machine->records->len; i--;) {
        const AviRecord *record =
            &g_array_index(machine->records, AviRecord, i);

        if (record->kind == kind) {
            return record;
        }
    }
    return NULL;
}

/* The guest tables put DATA at address 0. Returns the depth of a new stack. */
static unsigned queue_from(Machine *machine, uint64_t bp)
{
    const AviRecord *stack;

    g_array_set_size(machine->records, 0);
    machine->checks->registers = (AviRegisters) { TEXT(0), bp, GUEST_TABLE(4),
                                                  4 };
    machine_command(machine, avi_put(AVI_CMD0_OPCODE, AVI_COMPLETION_WAIT), 0);
    stack = last_of(machine, AVI_RECORD_STACK);
    if (!stack) {
        return 0;
    }
    g_assert_cmphex(last_of(machine, AVI_RECORD_COMMAND)->words[3] >> 32, ==,
                    stack->other.number);
    return stack->other.payload_size / sizeof(uint64_t);
}

static void test_guessed_stacks(void)
{
    const uint64_t frames[] = { 16, TEXT(9), 32, TEXT(19), 0, 0x401000, 48,
                                TEXT(29) };
    g_autoptr(Machine) machine = NULL;

    machine = machine_new(NULL);
    machine_check(machine, (Setup) { 0 });
    machine->records = g_array_new(false, false, sizeof(AviRecord));
    memcpy(word_at(machine, DATA), frames, sizeof(frames));

    /* It ends at user space, and is recorded once. */
    g_assert_cmpuint(queue_from(machine, 0), ==, 3);
    g_assert_cmpuint(queue_from(machine, 0), ==, 0);
    /* A loop, and an address that is not mapped */
    g_assert_cmpuint(queue_from(machine, 48), ==, 64);
    g_assert_cmpuint(queue_from(machine, PAGE(1)), ==, 1);
}

static void test_32_bits(void)
{
    g_autoptr(Machine) machine = boot(BY_GUESSING);
    uint32_t *directory = (uint32_t *)word_at(machine, PAGE(30));

    g_clear_pointer(&machine->checks->guest->description, avi_free_description);
    SET_STACK(machine, avi_halves(AT(1), IN(0x111)), avi_halves(0, IN(0x222)));
    machine->checks->registers = (AviRegisters) {
        .bp = STACK, .cr3 = GUEST_TABLE(3), .levels = 3, .is_32_bit = true
    };
    put_call(machine, 0x111);
    *virtual_word(machine, 0x220) = 0xd0ff00;   /* call *%eax */
    look(machine, 1, "1 111 222");

    directory[0] = PAGE(31) | AVI_ENTRY_PRESENT;
    directory[1024 + STACK / PAGE(1)] = (DATA + STACK) | AVI_ENTRY_PRESENT;
    machine->checks->registers.cr3 = PAGE(30);
    machine->checks->registers.levels = 2;
    look(machine, 2, "2 111 222");

    machine->checks->registers.levels = 0;
    machine->checks->registers.bp = DATA + AT(1);
    *word_at(machine, 0x220) = 0xd0ff00;
    look(machine, 3, "3 222");
}

static void test_bad_descriptions(void)
{
    g_autofree char *semicolons = g_strnfill(300, ';');
    g_autofree char *many = g_strconcat("[guest]\npromising-names=", semicolons,
                                        NULL);
    const char *const cases[][2] = {
        { "", "no key file" },
        { "[other]\n", "no key file" },
        { "[guest]\n", "from 1 to 1024 slides" },
        { "[guest]\nslides=1;401", "from 1 to 1024 slides" },
        { "[guest]\nslides=1", "rows of 2 numbers" },
        { "[guest]\nslides=1;1;1;1", "at most 1 rows" },
        { "[guest]\ncode=1;2;-3", "code takes hexadecimal" },
        { "[guest]\nslides=1;1\nrule-codes=1;5;0;0", "not known" },
        { many, "at most 256 names" },
    };
    char *problem;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_null(avi_parse_description(cases[i][0], strlen(cases[i][0]),
                                            &problem));
        g_assert_nonnull(strstr(problem, cases[i][1]));
        g_free(problem);
    }
    g_assert_null(avi_parse_description("", AVI_MAX_DESCRIPTION_BYTES + 1,
                                        &problem));
    g_assert_cmpstr(problem, ==, "it is larger than 16 MiB");
    g_free(problem);
}

static void reach(Machine *machine, uint64_t ip, uint64_t sp)
{
    machine->checks->registers.ip = ip;
    machine->checks->registers.sp = sp;
    machine_reach_code(machine);
}

/* Its return address stays on the stack, so that alone would not tell. */
static void test_return_and_calls(const void *moves)
{
    g_autoptr(Machine) machine = boot(BY_TABLE);
    g_autofree char *text = NULL;
    g_autoptr(GBytes) calls = NULL;

    machine->keeps_moving = moves;
    SET_STACK(machine, 0, IN(FIRST), IN(PLAIN));
    machine->checks->registers.ip = OWNING;
    machine_store(machine, HOST_TABLE(1) + 25 * 8, 0);
    g_assert_cmphex(machine->checks->watched_code, ==, IN(FIRST));

    /* The range, and the domain's ID */
    machine->checks->registers.arguments[0] = PAGE(24);
    machine->checks->registers.arguments[1] = PAGE(25) - 1;
    machine->checks->registers.arguments[3] = HOST_DEVICE;
    reach(machine, LEAF, AT(2));
    machine->checks->registers.arguments[1] += PAGE(1);
    reach(machine, LEAF, AT(2));
    reach(machine, IN(FIRST), AT(9));
    g_assert_cmpuint(machine->checks->findings, ==, 0);
    reach(machine, IN(FIRST), AT(2));
    g_assert_cmpuint(machine->checks->findings, ==, 1);

    text = machine_findings(machine);
    g_assert_nonnull(strstr(text, "\"verdict\": \"returned\""));
    g_assert_true(g_pattern_match_simple(
        "*\"last\": 102399, \"is_right\": 0}, \"domain\": {\"id\": 1, "
        "\"is_right\": 1}*\"last\": 106495, \"is_right\": 1}*", text));
    calls = machine_stack(
        machine, g_ascii_strtoull(strstr(text, "\"ran\":") + 6, NULL, 10));
    g_assert_cmpmem(g_bytes_get_data(calls, NULL), g_bytes_get_size(calls),
                    ((uint64_t[]) { PLAIN, LEAF }), 16);
}

static const AviRecord *next_marker(Machine *machine, unsigned *index)
{
    while (record_at(machine, *index)->kind != AVI_RECORD_MARKER) {
        ++*index;
    }
    return record_at(machine, (*index)++);
}

static void test_maps_from_stores(void)
{
    const uint64_t readable = AVI_ENTRY_PRESENT | AVI_HOST_IR;
    g_autoptr(Machine) machine = boot(BY_TABLE);
    const AviRecord *record;
    unsigned index = 0;

    /* So that the host tables are one domain's */
    machine_store(machine, DEVICE_TABLE + 32 * NESTED_DEVICE, 0);
    machine->checks->registers.ip = FIRST;
    for (unsigned i = 0; i < 6; i++) {
        machine_store(machine, HOST_TABLE(1) + (100 + i % 3) * 8,
                      i < 3 ? PAGE(i == 2 ? 9 : i) | readable : 0);
    }
    avi_record_counters(machine->tracer);

    record = next_marker(machine, &index);
    g_assert_cmpuint(record->code, ==, AVI_MARK_MAP);
    g_assert_cmphex(record->flags, ==, AVI_NAMES_NO_DEVICE | AVI_READ);
    g_assert_cmphex(record->marker.last, ==, PAGE(102) - 1);
    g_assert_cmphex(next_marker(machine, &index)->marker.target, ==, PAGE(9));
    record = next_marker(machine, &index);
    g_assert_cmpuint(record->code, ==, AVI_MARK_UNMAP);
    g_assert_cmphex(record->address, ==, PAGE(100));
    g_assert_cmphex(record->marker.last, ==, PAGE(103) - 1);
}

/* Returns the call's return address. With no @target, the call is indirect. */
static uint64_t put_user_call(Machine *machine, uint64_t at, uint64_t target)
{
    uint64_t call = target ? 0xe8 | (uint64_t)(uint32_t)(target - at - 5) << 8 :
                             0xd0ff000000;

    memcpy((char *)virtual_word(machine, 0) + at, &call, 5);
    return at + 5;
}

static void test_frames_of_the_program(void)
{
    enum { START = 0x1100, MAIN = 0x1200, OTHER = 0x1300, IOCTL = 0x1400 };
    g_autoptr(Machine) machine = boot(BY_TABLE);
    const uint64_t calls[] = {
        put_user_call(machine, MAIN + 0x10, OTHER),     /* long returned */
        put_user_call(machine, MAIN + 0x20, 0x1500),    /* through a stub */
        put_user_call(machine, START, 0),
    };
    g_autoptr(GBytes) stack = NULL;
    const uint64_t *frames;
    size_t size;

    *virtual_word(machine, 0x1500) = 0x25ff | (0x1600 - 0x1506) << 16;
    *virtual_word(machine, 0x1600) = IOCTL;
    memcpy(virtual_word(machine, 0x8800), calls, sizeof(calls));
    SET_STACK(machine, 0, IN(ENTRY), [4] = IOCTL + 9, USER_CS, 0, 0x8800);
    machine->checks->registers.ip = OWNING;

    stack = machine_stack(machine,
                          avi_current_caller(machine->tracer, true).stack);
    frames = g_bytes_get_data(stack, &size);
    g_assert_cmpmem(frames, size, ((uint64_t[]) {
        OWNING, ENTRY, IOCTL + 8, calls[1] - 1, calls[2] - 1
    }), 40);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/guest/each-rule", test_each_rule);
    g_test_add_func("/guest/owner", test_owner);
    g_test_add_func("/guest/no-owner-in-doubt", test_no_owner_in_doubt);
    g_test_add_func("/guest/interrupts", test_interrupts);
    g_test_add_func("/guest/frame-pointers", test_frame_pointers);
    g_test_add_func("/guest/modules", test_modules);
    g_test_add_func("/guest/endless-lists", test_endless_lists);
    g_test_add_func("/guest/another-program", test_another_program);
    g_test_add_func("/guest/refcounts", test_refcounts);
    g_test_add_data_func("/guest/return-and-calls", NULL,
                         test_return_and_calls);
    g_test_add_data_func("/guest/return-and-calls-moving", "yes",
                         test_return_and_calls);
    g_test_add_func("/guest/maps-from-stores", test_maps_from_stores);
    g_test_add_func("/guest/program", test_frames_of_the_program);
    g_test_add_func("/guest/guessed-stacks", test_guessed_stacks);
    g_test_add_func("/guest/32-bits", test_32_bits);
    g_test_add_func("/guest/bad-descriptions", test_bad_descriptions);
    return g_test_run();
}
