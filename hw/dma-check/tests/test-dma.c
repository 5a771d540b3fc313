/*
 * The DMA sanitizer: each misuse, with a driver that does the same right
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "driver.h"

static void allocate(Guest *guest, uint64_t address, uint64_t size)
{
    *virtual_word(guest->machine, HANDLE) = address;
    CALL(guest, AVI_ALLOCATE_COHERENT, .size = size, .handle = HANDLE, 1);
}

static void after_unmap(Guest *guest, bool right)
{
    pass_through(guest);
    for (int round = 0; round < 2; round++) {
        map(guest, BUFFER, 64, TO_DEVICE);
        dma(guest, BUFFER, 64, false);
        unmap(guest, BUFFER, 64, TO_DEVICE);
    }
    if (!right) {
        dma(guest, BUFFER, 8, false);
    }
}

static void direction(Guest *guest, bool right)
{
    map(guest, BUFFER, 64, right ? FROM_DEVICE : TO_DEVICE);
    dma(guest, BUFFER, 64, true);
}

static void overrun(Guest *guest, bool right)
{
    map(guest, SLAB, 128, FROM_DEVICE);
    dma(guest, SLAB + 64, right ? 64 : 65, true);
}

static void underrun(Guest *guest, bool right)
{
    map(guest, BUFFER + 64, 64, BOTH_WAYS);
    dma(guest, BUFFER + (right ? 64 : 60), 8, true);
}

/* The tables have the next page only if somebody else has mapped it. */
static void overrun_of_page(Guest *guest, bool right)
{
    word_at(guest->machine, HOST_TABLE(1))[27] *= right;
    map(guest, BUFFER, AVI_PAGE_SIZE, BOTH_WAYS);
    dma(guest, BUFFER, 2 * AVI_PAGE_SIZE, true);
    dma(guest, BUFFER + AVI_PAGE_SIZE, AVI_PAGE_SIZE, true);
}

static void neighbours(Guest *guest, bool right)
{
    map(guest, BUFFER, 64, BOTH_WAYS);
    map(guest, BUFFER + 64, 64, right ? FROM_DEVICE : TO_DEVICE);
    dma(guest, BUFFER, 128, true);
}

/* Until its driver has had a hand in it, it may be the firmware's doing. */
static void never_mapped(Guest *guest, bool right)
{
    pass_through(guest);
    avi_device_written(guest->machine->checks->sanitizer, HOST_DEVICE,
                       right ? 1 : BUFFER);
    dma(guest, BUFFER, 8, true);
}

static void cut_address(Guest *guest, bool right)
{
    map(guest, BUFFER, 8, TO_DEVICE);
    CALL(guest, AVI_MAP_PHYSICAL, SLAB, 0, 8, TO_DEVICE, .result = PAGE(900));
    CALL(guest, AVI_MAP_PHYSICAL, SLAB, 0, 64, TO_DEVICE,
         .result = AVI_BIT(32) | PAGE(100));
    dma(guest, (right ? AVI_BIT(32) : 0) | PAGE(100), 8, false);
}

static void physical_address(Guest *guest, bool right)
{
    word_at(guest->machine, HOST_TABLE(1))[26] = 0;
    CALL(guest, AVI_MAP_PHYSICAL, BUFFER, 0, 8, TO_DEVICE, .result = PAGE(99));
    dma(guest, right ? PAGE(99) : BUFFER, 8, false);
}

static void failed_map(Guest *guest, bool right)
{
    map(guest, BUFFER, 8, TO_DEVICE);
    CALL(guest, AVI_MAP_PHYSICAL, BUFFER, 0, 8, .result = UINT64_MAX);
    dma(guest, right ? BUFFER : UINT64_MAX, 1, false);
}

static void free_object(Guest *guest, bool right)
{
    map(guest, SLAB + 128 + 64, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_OBJECT, SLAB_POINTER + (right ? 0 : 128));
}

static void free_pages(Guest *guest, bool right)
{
    map(guest, BUFFER + AVI_PAGE_SIZE, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(BUFFER), .size = right ? 0 : 1);
}

static void free_batch(Guest *guest, bool right)
{
    memcpy(virtual_word(guest->machine, BATCH),
           (uint64_t[]) { right ? 1 : 2, PAGE_OF(SLAB), PAGE_OF(BUFFER) }, 24);
    map(guest, BUFFER, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_BATCH, BATCH);
}

static void free_folio(Guest *guest, bool right)
{
    *virtual_word(guest->machine, PAGE_OF(BUFFER + PAGE(1)) + 8) =
        right ? 0 : PAGE_OF(BUFFER) | 1;
    memcpy(virtual_word(guest->machine, BATCH),
           (uint64_t[]) { 1, PAGE_OF(BUFFER) }, 16);
    map(guest, BUFFER + PAGE(1), 16, TO_DEVICE);
    CALL(guest, AVI_FREE_BATCH, BATCH);
}

static void free_list(Guest *guest, bool right)
{
    uint64_t link = PAGE_OF(right ? SLAB : BUFFER) + 8;

    *virtual_word(guest->machine, BATCH) = link;
    *virtual_word(guest->machine, link) = BATCH;
    map(guest, BUFFER, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_LIST, BATCH);
}

static void free_objects(Guest *guest, bool right)
{
    memcpy(virtual_word(guest->machine, BATCH),
           (uint64_t[]) { SLAB_POINTER, SLAB_POINTER + 128 }, 16);
    map(guest, SLAB + 128, 16, TO_DEVICE);
    CALL(guest, AVI_FREE_OBJECTS, BATCH, .size = right ? 1 : 2);
}

static void release_packet(Guest *guest)
{
    guest->machine->checks->registers.ip = OWNING;
    avi_code_reached(guest->machine->checks->guest);
}

/* Whoever drops the last reference to a sent packet's page gets a warning. */
static void free_sent_page(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    dma(guest, BUFFER, 16, false);
    release_packet(guest);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(right ? SLAB : BUFFER));
}

/* Each of the next four differs in one thing, and is a finding. */
static void resend_freed_page(Guest *guest, bool right)
{
    free_sent_page(guest, right);
    dma(guest, BUFFER, 16, false);
}

static void free_writable_page(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, BOTH_WAYS);
    dma(guest, BUFFER, 16, false);
    release_packet(guest);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(right ? SLAB : BUFFER));
}

static void free_unsent_page(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    release_packet(guest);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(right ? SLAB : BUFFER));
}

static void free_page_of_no_packet(Guest *guest, bool right)
{
    release_packet(guest);
    map(guest, BUFFER, 16, TO_DEVICE);
    dma(guest, BUFFER, 16, false);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(right ? SLAB : BUFFER));
}

static void free_packet(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    guest->caller = CONSUMER;
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(right ? SLAB : BUFFER));
}

static void read_freed_packet(Guest *guest, bool right)
{
    free_packet(guest, right);
    dma(guest, BUFFER, 16, false);
}

static void needs_no_unmap(Guest *guest, bool right)
{
    CALL(guest, AVI_NEEDS_UNMAP, .result = !right);
    map(guest, BUFFER, 16, TO_DEVICE);
    map(guest, BUFFER, 16, TO_DEVICE);
    unmap(guest, BUFFER, 16, TO_DEVICE);
    dma(guest, BUFFER, 16, false);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(BUFFER));
}

static void leak(Guest *guest, bool right)
{
    allocate(guest, BUFFER, 256);
    CALL(guest, AVI_FREE_COHERENT, right, .size = 256, .handle = BUFFER);
    CALL(guest, AVI_UNBIND);
}

static void namesake(Guest *guest, bool right)
{
    put_name(guest, NAMESAKE, "0000:00:00.1");
    CALL(guest, AVI_BIND, .device = NAMESAKE);
    allocate(guest, BUFFER, 256);
    CALL(guest, AVI_UNBIND, .device = right ? NAMESAKE : DEVICE);
}

static void unmap_twice(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    map(guest, BUFFER + 16 * !right, 16, TO_DEVICE);
    unmap(guest, BUFFER, 16, TO_DEVICE);
    unmap(guest, BUFFER, 16, TO_DEVICE);
}

static void unmap_unknown(Guest *guest, bool right)
{
    CALL(guest, AVI_UNMAP, .size = 8, .device = right ? OTHER_BUS : DEVICE);
}

static void unmap_size(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    map(guest, BUFFER, 32, TO_DEVICE);
    unmap(guest, BUFFER, right ? 16 : 8, TO_DEVICE);
}

/* One function of the API calls another, or jumps to it. */
static void inner_call(Guest *guest, bool right)
{
    Arguments with = { .size = 16, TO_DEVICE, BUFFER };

    map(guest, BUFFER, 16, TO_DEVICE);
    enter(guest, AVI_UNMAP, with);
    guest->machine->checks->registers.ip = HOOK(AVI_UNMAP_LIST);
    avi_code_reached(guest->machine->checks->guest);
    guest->caller = right ? HOOK(AVI_UNMAP) + 8 : CALLER;
    enter(guest, AVI_UNMAP, with);
}

/* A BPF trampoline calls the body of one, which jumps to another. */
static void inner_call_under_bpf(Guest *guest, bool right)
{
    Arguments with = { .size = 16, TO_DEVICE, BUFFER };

    map(guest, BUFFER, 16, TO_DEVICE);
    enter(guest, AVI_UNMAP, with);
    guest->machine->checks->registers.sp -= 0x60;
    guest->caller = right ? NO_CODE : CALLER;
    enter(guest, AVI_UNMAP, with);
}

static void list(Guest *guest, bool right)
{
    put_list(guest);
    CALL(guest, AVI_MAP_LIST, LIST, 0, 3, TO_DEVICE, .result = 2);
    dma(guest, BUFFER + 0xf00, 0x200, false);
    dma(guest, SLAB, 0x40, false);
    CALL(guest, AVI_UNMAP_LIST, LIST, 0, right ? 3 : 2, TO_DEVICE);
}

static void table(Guest *guest, bool right)
{
    put_list(guest);
    CALL(guest, AVI_MAP_TABLE, TABLE, .direction = TO_DEVICE);
    CALL(guest, AVI_FREE_OBJECT, SLAB_POINTER + 128 * right);
}

static void scattered(Guest *guest, bool right)
{
    put_list(guest);
    CALL(guest, AVI_ALLOCATE_SCATTERED, .size = 0x200, .result = TABLE);
    CALL(guest, AVI_FREE_SCATTERED, TABLE, 0, 0x200, !right);
}

static void links(Guest *guest, bool right)
{
    *virtual_word(guest->machine, HANDLE) = PAGE(100);
    for (unsigned i = 0; i < 100; i++) {
        CALL(guest, AVI_LINK, BUFFER, PAGE(i), PAGE(1), TO_DEVICE, HANDLE);
    }
    dma(guest, PAGE(100), PAGE(100), false);
    CALL(guest, AVI_UNLINK, 0, 0, PAGE(99 + right), TO_DEVICE, HANDLE);
    CALL(guest, AVI_UNBIND);
}

static void take_block(Guest *guest, uint64_t address)
{
    *virtual_word(guest->machine, HANDLE) = address;
    CALL(guest, AVI_TAKE_BLOCK, POOL, .handle = HANDLE, 1);
}

static void pool(Guest *guest, bool right)
{
    CALL(guest, AVI_CREATE_POOL, .size = 64, .result = POOL);
    allocate(guest, BUFFER, AVI_PAGE_SIZE);
    take_block(guest, BUFFER);
    take_block(guest, BUFFER + 64);
    CALL(guest, AVI_RETURN_BLOCK, POOL, .handle = BUFFER);
    dma(guest, BUFFER + 64 * right, 64, true);
    CALL(guest, AVI_DESTROY_POOL, POOL);
}

static void overrun_of_block(Guest *guest, bool right)
{
    pool(guest, true);
    dma(guest, BUFFER + 64, right ? 64 : 128, true);
}

static void shared_slab(Guest *guest, bool right)
{
    map(guest, SLAB, 128, right ? TO_DEVICE : FROM_DEVICE);
}

static void shared_pointer(Guest *guest, bool right)
{
    /* The test machine's tables ignore an address's highest bits. */
    *word_at(guest->machine, BUFFER + 128) = AVI_BITS(63, 48) | STACK;
    map(guest, BUFFER, right ? 136 : 128, FROM_DEVICE);
}

static void alias(Guest *guest, bool right)
{
    put_name(guest, DEVICE, "0000:00:00.4");
    direction(guest, right);
}

/* After a sleep the mappings hold, and after a kexec they do not. */
static void another_kernel(Guest *guest, bool right)
{
    map(guest, BUFFER, 16, TO_DEVICE);
    if (right) {
        CALL(guest, AVI_LEAVE);
    }
    avi_reset(guest->machine->iommu);
    CALL(guest, AVI_FREE_PAGES, PAGE_OF(BUFFER));
    unmap(guest, BUFFER, 16, FROM_DEVICE);
}

typedef struct Case {
    const char *name;
    void (*drive)(Guest *guest, bool right);
    const char *rule;
    const char *words;
} Case;

#define FREED(kind, address, size) \
    "\"" kind "\", \"address\": " #address ", \"size\": " #size
#define MAPPED(kind, first, last) \
    "\"" kind "\", \"first\": " #first ", \"last\": " #last
#define CASE(drive, rule, words) { "/dma/" #drive, drive, "dma-" rule, words }

static const Case all_cases[] = {
    CASE(after_unmap, "after-unmap", "\"target\": 106496"),
    CASE(direction, "direction", "\"size\": 64, \"rights\": 1"),
    CASE(overrun, "out-of-bounds",
         "\"things\", \"address\": 69760, \"offset\": 0"),
    CASE(underrun, "out-of-bounds", "\"before\", \"bytes\": 4"),
    CASE(overrun_of_page, "out-of-bounds", "\"stray\": 110592}"),
    CASE(neighbours, "direction", "\"first\": 106560, \"last\": 106623"),
    CASE(never_mapped, "never-mapped", "\"given\""),
    CASE(cut_address, "never-mapped", "truncated"),
    CASE(physical_address, "never-mapped", "\"seems\": \"physical\""),
    CASE(failed_map, "never-mapped", "mapping-error"),
    CASE(free_object, "freed-memory", FREED("object", 69760, 120)),
    CASE(free_pages, "freed-memory", FREED("pages", 106496, 8192)),
    CASE(free_batch, "freed-memory", FREED("pages", 106496, 4096)),
    CASE(free_folio, "freed-memory", FREED("pages", 106496, 8192)),
    CASE(free_list, "freed-memory", FREED("pages", 106496, 4096)),
    CASE(free_objects, "freed-memory", FREED("object", 69760, 120)),
    CASE(free_sent_page, "late-unmap", "\"warning\""),
    CASE(resend_freed_page, "freed-memory", "DMA to memory that was freed"),
    CASE(free_writable_page, "freed-memory", "while it is mapped"),
    CASE(free_unsent_page, "freed-memory", "while it is mapped"),
    CASE(free_page_of_no_packet, "freed-memory", "while it is mapped"),
    CASE(free_packet, "late-unmap", "\"warning\""),
    CASE(read_freed_packet, "freed-memory", "DMA to memory that was freed"),
    CASE(needs_no_unmap, "freed-memory", "while it is mapped"),
    CASE(leak, "leak", MAPPED("coherent", 106496, 106751)),
    CASE(namesake, "leak", MAPPED("coherent", 106496, 106751)),
    CASE(unmap_twice, "bad-unmap", "\"earlier\""),
    CASE(unmap_unknown, "bad-unmap", "not mapped"),
    CASE(unmap_size, "bad-unmap", "another size"),
    CASE(inner_call, "bad-unmap", "twice"),
    CASE(inner_call_under_bpf, "bad-unmap", "twice"),
    CASE(list, "bad-unmap", "\"size\": 3,"),
    CASE(table, "freed-memory", MAPPED("list", 110336, 110847)),
    CASE(scattered, "bad-unmap", "another direction"),
    CASE(links, "leak", MAPPED("link", 815104, 819199)),
    CASE(pool, "after-unmap", MAPPED("block", 106496, 106559)),
    CASE(overrun_of_block, "out-of-bounds", "\"past\", \"bytes\": 64"),
    CASE(shared_slab, "shared-page", "\"beside\": {\"kind\": \"things\""),
    CASE(shared_pointer, "shared-page", "\"pointer_at\": 106624"),
    CASE(alias, "direction", "\"rights\": 1"),
    CASE(another_kernel, "bad-unmap", "another direction"),
};

static char *drive(const Case *pair, bool right, bool moves)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;
    char *text;

    machine->keeps_moving = moves;
    pair->drive(&guest, right);
    text = machine_findings(machine);
    /* Any small buffer in a slab that the device may write has this one. */
    if (pair->drive != shared_slab && pair->drive != shared_pointer) {
        g_autoptr(GRegex) exposure = g_regex_new(
            ".*\"things\".*\"dma-shared-page\".*\n", 0, 0, NULL);
        g_autofree char *whole = text;

        text = g_regex_replace_literal(exposure, whole, -1, 0, "", 0, NULL);
    }
    return text;
}

static void test_case(const void *opaque)
{
    const Case *pair = opaque;
    g_autofree char *right = drive(pair, true, false);
    g_autofree char *wrong = drive(pair, false, false);
    g_autofree char *moved = drive(pair, false, true);

    g_assert_cmpstr(moved, ==, wrong);
    g_assert_cmpstr(right, ==, "");
    if (!strstr(wrong, pair->rule) || !strstr(wrong, pair->words)) {
        g_test_fail_printf("no %s with %s in %s", pair->rule, pair->words,
                           wrong);
    }
}

static unsigned count_kinds(Machine *machine)
{
    g_autofree char *text = machine_findings(machine);
    g_auto(GStrv) parts = g_strsplit(text, "\"rule\":", -1);

    return g_strv_length(parts) - 1;
}

/* A suppression may name any frame of any stack that a finding shows. */
static void test_each_stack_tells_findings_apart(void)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;

    for (unsigned i = 0; i < 2; i++) {
        put_callers(&guest, 20, FIRST + 0x10 + i);
        map(&guest, BUFFER + 64 * i, 8, TO_DEVICE);
        dma(&guest, BUFFER + 64 * i, 8, true);
    }
    g_assert_cmpuint(count_kinds(machine), ==, 2);

    /* The same mapping, with the store that starts the device made elsewhere */
    for (unsigned i = 0; i < 4; i++) {
        machine->checks->registers.ip = PLAIN + 0x40 + i / 2;
        avi_device_written(machine->checks->sanitizer, HOST_DEVICE, BUFFER);
        dma(&guest, BUFFER, 8, true);
    }
    g_assert_cmpuint(count_kinds(machine), ==, 4);
}

static void assert_one_cause(Machine *machine)
{
    g_autofree char *text = machine_findings(machine);
    g_auto(GStrv) parts = g_strsplit(text, "\"cause\":", -1);

    g_assert_cmpuint(count_kinds(machine), ==, 2);
    g_assert_cmpuint(g_strv_length(parts), ==, 3);
    g_assert_cmpuint(g_ascii_strtoull(parts[1], NULL, 10), ==,
                     g_ascii_strtoull(parts[2], NULL, 10));
}

static void test_unmap_in_the_midst_and_its_leak_have_one_cause(void)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;

    map(&guest, BUFFER, 64, TO_DEVICE);
    unmap(&guest, BUFFER + 8, 64, TO_DEVICE);
    CALL(&guest, AVI_UNBIND);
    assert_one_cause(machine);
}

static void test_uses_of_a_failed_map_have_one_cause(void)
{
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;

    failed_map(&guest, false);
    unmap(&guest, AVI_MAPPING_ERROR, 8, BOTH_WAYS);
    assert_one_cause(machine);
}

/* With arguments and results of any value, and pointers that lead anywhere */
static void test_hostile_calls(void)
{
    static const uint64_t telling[] = {
        0, 1, 2, 64, LIST, TABLE, HANDLE, POOL, BATCH, BUFFER, PAGE_OF(SLAB),
        SLAB_POINTER, UINT64_MAX, INT64_MAX
    };
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    Guest guest = boot();
    g_autoptr(Machine) machine = guest.machine;

    put_list(&guest);
    for (unsigned i = 0; i < 20000; i++) {
        AviAction action = g_rand_int_range(dice, 0, AVI_ACTION_COUNT);
        uint64_t words[6];

        for (size_t n = 0; n < G_N_ELEMENTS(words); n++) {
            words[n] = telling[g_rand_int(dice) % G_N_ELEMENTS(telling)];
        }
        if (action != AVI_LEAVE && action != AVI_BOOT) {
            CALL(&guest, action, words[0], words[1], words[2], words[3],
                 words[4], words[5]);
        }
        dma(&guest, words[5], words[2], i & 1);
    }
    g_assert_cmpuint(machine->checks->findings, >, 10);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(all_cases); i++) {
        g_test_add_data_func(all_cases[i].name, &all_cases[i], test_case);
    }
    g_test_add_func("/dma/kinds", test_each_stack_tells_findings_apart);
    g_test_add_func("/dma/causes/unmap-in-the-midst",
                    test_unmap_in_the_midst_and_its_leak_have_one_cause);
    g_test_add_func("/dma/causes/failed-map",
                    test_uses_of_a_failed_map_have_one_cause);
    g_test_add_func("/dma/hostile", test_hostile_calls);
    return g_test_run();
}
