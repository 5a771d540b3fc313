/*
 * Tables against the calls of the IOMMU core
 *
 * Each case plays a kernel that is right, and then one with a mistake.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "../mappings/mappings.h"
#include "program.h"

#define HOOK(action)    (0x2a00 + 0x10 * (action))
#define FREE_IOVA       0x2c10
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

static char *describe(void)
{
    g_autofree char *program = program_description(BY_TABLE);
    GString *text = g_string_new(program);

    g_string_append(text, "queuing=1080;1090;1080\nalloc-iova=10c0\n"
                    "free-iova=1c10\nlists=20;8;c;10;18;8;c\nsg-dma-flags=1c\n"
                    "slabs=8;10;1c\nfolio-pincount=58\nsva=8;0\n"
                    "shared-table=0;8\ncore-functions=");
    for (AviCoreAction action = 0; action < AVI_CORE_ACTION_COUNT; action++) {
        g_string_append_printf(text, "%x;%x;", HOOK(action) - SLIDE, action);
    }
    return g_string_free(text, false);
}

/* Calls @function from the running one, and goes on in DRIVER. */
static void call(Machine *machine, uint64_t function, const uint64_t *arguments)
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

#define CALL(machine, function, ...) \
    call(machine, function, (uint64_t[AVI_MAX_ARGUMENTS]) { __VA_ARGS__ })
#define ENTER(machine, action, ...) CALL(machine, HOOK(action), __VA_ARGS__)

static void leave(Machine *machine, uint64_t result)
{
    AviRegisters *registers = &machine->checks->registers;

    registers->ip = *virtual_word(machine, registers->sp + 8);
    registers->sp += 16;
    registers->result = result;
    machine_reach_code(machine);
}

static void flush(Machine *machine)
{
    machine_command(machine, avi_put(AVI_CMD0_OPCODE, AVI_INVALIDATE_IOMMU_ALL),
                    0);
    machine_command(machine, avi_put(AVI_CMD0_OPCODE, AVI_COMPLETION_WAIT) |
                    AVI_WAIT0_STORE | (MARKER + 0x800), 1);
    machine_load(machine, MARKER + 0x800);
}

static void store_and_flush(Machine *machine, uint64_t address, uint64_t word)
{
    machine_store(machine, address, word);
    flush(machine);
}

static void change_dte(Machine *machine, uint16_t device, uint64_t clear,
                       uint64_t set)
{
    store_and_flush(machine, DTE(device),
                    (*word_at(machine, DTE(device)) & ~clear) | set);
}

static void begin_attach(Machine *machine, uint64_t domain, uint64_t type,
                         uint16_t device)
{
    *virtual_word(machine, domain) = type;
    ENTER(machine, AVI_CORE_ATTACH, domain, DEVICE(device));
}

static void attach(Machine *machine, uint64_t domain, uint64_t type,
                   uint16_t device)
{
    begin_attach(machine, domain, type, device);
    leave(machine, 0);
}

static void set_refcount(Machine *machine, uint64_t page, uint32_t count)
{
    *virtual_word(machine, PAGE_OF(page) + 0x30) = avi_halves(0, count);
}

/* HOST_DEVICE is in DOMAIN, whose tables map the rest of RAM to itself. */
static Machine *boot(bool moves)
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

static void begin_map(Machine *machine, unsigned pages, unsigned rights)
{
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA, BUFFER, PAGE(pages), rights);
}

static void set_entries(Machine *machine, unsigned pages, uint64_t bits)
{
    for (unsigned i = 0; i < pages; i++) {
        machine_store(machine, ENTRY_OF(IOVA + PAGE(i)),
                      bits ? (BUFFER + PAGE(i)) | bits : 0);
    }
}

static void map(Machine *machine, unsigned pages)
{
    begin_map(machine, pages, AVI_READ_WRITE);
    set_entries(machine, pages, HOST_BITS);
    leave(machine, 0);
}

/* Is asked for @asked pages, clears @cleared, and says that it did @said. */
static void unmap(Machine *machine, unsigned asked, unsigned cleared,
                  unsigned said)
{
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA, PAGE(asked));
    set_entries(machine, cleared, 0);
    flush(machine);
    leave(machine, PAGE(said));
}

static void dma(Machine *machine, uint64_t iova)
{
    AviFault fault;
    AviPage page;

    machine_dma(machine, HOST_DEVICE, iova, true, &page, &fault);
}

static void rights(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ);
    set_entries(machine, 1, right ? READ_ONLY : HOST_BITS);
    leave(machine, 0);
}

static void address(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ_WRITE);
    machine_store(machine, ENTRY_OF(IOVA), (BUFFER + PAGE(!right)) | HOST_BITS);
    leave(machine, 0);
}

static void page_too_many(Machine *machine, bool right)
{
    begin_map(machine, 2, AVI_READ_WRITE);
    set_entries(machine, right ? 2 : 3, HOST_BITS);
    leave(machine, 0);
}

static void page_too_few(Machine *machine, bool right)
{
    begin_map(machine, 2, AVI_READ_WRITE);
    set_entries(machine, right ? 2 : 1, HOST_BITS);
    leave(machine, 0);
}

/* Both slots are within the map, but the page that they describe is larger. */
static void page_too_large(Machine *machine, bool right)
{
    uint64_t entry = PAGE(28) | (right ? 0 : PAGE(1)) | HOST_BITS |
                     avi_put(AVI_HOST_NEXT_LEVEL, AVI_HOST_SIZED_LEAF);

    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA, PAGE(28), PAGE(2),
          AVI_READ_WRITE);
    machine_store(machine, ENTRY_OF(IOVA), entry);
    machine_store(machine, ENTRY_OF(IOVA + PAGE(1)), entry);
    leave(machine, 0);
}

static void store_outside_any_call(Machine *machine, bool right)
{
    machine_store(machine, ENTRY_OF(IOVA), (right ? IOVA : BUFFER) | HOST_BITS);
}

static void failed_map(Machine *machine, bool right)
{
    begin_map(machine, 2, AVI_READ_WRITE);
    set_entries(machine, 1, HOST_BITS);
    unmap(machine, 1, right, 1);
    leave(machine, FAILED);
}

static void map_over_another(Machine *machine, bool right)
{
    map(machine, 3);
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA + PAGE(1), PAGE(31), PAGE(1),
          AVI_READ_WRITE);
    leave(machine, right ? FAILED : 0);
}

static void inner_call(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ);
    begin_map(machine, 1, right ? AVI_READ : AVI_READ_WRITE);
    set_entries(machine, 1, right ? READ_ONLY : HOST_BITS);
    leave(machine, 0);
    leave(machine, 0);
}

/* A softirq and an interrupt share a stack, and both may use one domain. */
static void unmap_interrupts_a_map(Machine *machine, bool right)
{
    map(machine, 1);
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA + PAGE(1), BUFFER, PAGE(1),
          AVI_READ);
    unmap(machine, 1, right, 1);
    machine_store(machine, ENTRY_OF(IOVA + PAGE(1)), BUFFER | READ_ONLY);
    leave(machine, 0);
}

static void map_interrupts_an_unmap(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA + PAGE(1), PAGE(1));
    begin_map(machine, 1, right ? AVI_READ_WRITE : AVI_READ);
    set_entries(machine, 1, HOST_BITS);
    leave(machine, 0);
    leave(machine, 0);
}

/* Two entries that follow on, one for a peer, and one that lies apart */
static void list(Machine *machine, bool right)
{
    const uint64_t entries[] = {
        PAGE_OF(BUFFER), avi_halves(0, PAGE(1)), 0, 0,
        PAGE_OF(BUFFER), avi_halves(PAGE(1), PAGE(1)), 0, 0,
        PAGE_OF(DATA), avi_halves(0, PAGE(1)), 0, avi_halves(0, 1),
        PAGE_OF(PAGE(31)), avi_halves(0, PAGE(1)), 0, 0,
    };

    memcpy(virtual_word(machine, LIST), entries, sizeof(entries));
    ENTER(machine, AVI_CORE_MAP_LIST, DOMAIN, IOVA, LIST, 4, AVI_READ_WRITE);
    set_entries(machine, 2, HOST_BITS);
    machine_store(machine, ENTRY_OF(IOVA + PAGE(2)),
                  (right ? PAGE(31) : BUFFER + PAGE(2)) | HOST_BITS);
    leave(machine, PAGE(3));
}

static void unmap_leaves_page(Machine *machine, bool right)
{
    map(machine, 2);
    unmap(machine, 2, right ? 2 : 1, 2);
}

static void unmap_stops_early(Machine *machine, bool right)
{
    map(machine, 2);
    unmap(machine, 3, right ? 2 : 1, right ? 2 : 1);
}

/* It may take all of what one map has made, or refuse to take a part. */
static void unmap_takes_too_much(Machine *machine, bool right)
{
    map(machine, 2);
    ENTER(machine, AVI_CORE_MAP, DOMAIN, IOVA + PAGE(2), BUFFER + PAGE(2),
          PAGE(1), AVI_READ_WRITE);
    set_entries(machine, 3, HOST_BITS);
    leave(machine, 0);
    unmap(machine, 1, 0, 0);
    unmap(machine, 1, right ? 2 : 3, 2);
}

static void directory_is_unlinked(Machine *machine, bool right)
{
    map(machine, 1);
    if (right) {
        unmap(machine, 1, 1, 1);
    }
    store_and_flush(machine, HOST_TABLE(2), 0);
}

/* What is in a morsel's own tables is no business of the domain's. */
static void mount(Machine *machine, bool right)
{
    uint64_t entry = SPARE_TABLE | avi_put(AVI_HOST_NEXT_LEVEL, 1);

    *virtual_word(machine, SHARED_TABLE) = SPARE_TABLE;
    *virtual_word(machine, SHARED_TABLE + 8) = LARGE;
    *word_at(machine, SPARE_TABLE) = BUFFER | HOST_BITS;
    ENTER(machine, AVI_CORE_MOUNT, DOMAIN, LARGE, SHARED_TABLE, AVI_READ);
    machine_store(machine, HOST_TABLE(2) + 8,
                  entry | (right ? READ_ONLY : HOST_BITS));
    leave(machine, 0);
    machine_store(machine, SPARE_TABLE + 8, BUFFER | HOST_BITS);
}

static void unmount(Machine *machine, bool right)
{
    mount(machine, true);
    ENTER(machine, AVI_CORE_UNMOUNT, DOMAIN, LARGE, SHARED_TABLE);
    if (right) {
        store_and_flush(machine, HOST_TABLE(2) + 8, 0);
    }
    leave(machine, 0);
}

static void map_before_attach(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_DETACH, DOMAIN, DEVICE(HOST_DEVICE));
    leave(machine, 0);
    begin_map(machine, 1, AVI_READ_WRITE);
    set_entries(machine, right, HOST_BITS);
    leave(machine, 0);
    attach(machine, DOMAIN, AVI_DOMAIN_PAGING, HOST_DEVICE);
}

/* A page that may only be written can be read too, in the CPU's format. */
static void guest_tables(Machine *machine, bool right)
{
    *virtual_word(machine, OTHER_DOMAIN) = AVI_DOMAIN_PAGING;
    ENTER(machine, AVI_CORE_MAP, OTHER_DOMAIN, 0, DATA, PAGE(1),
          right ? AVI_WRITE : AVI_READ);
    leave(machine, 0);
    attach(machine, OTHER_DOMAIN, AVI_DOMAIN_PAGING, GUEST_DEVICE);
}

static void iova_is_freed(Machine *machine, bool right)
{
    machine->checks->registers.ip = DMA_API + 1;
    CALL(machine, DRIVER, MM);
    machine->checks->registers.ip = ALLOC_IOVA;
    machine_reach_code(machine);
    leave(machine, 0);
    map(machine, 1);
    if (right) {
        unmap(machine, 1, 1, 1);
    }
    CALL(machine, FREE_IOVA, MM, IOVA / PAGE(1), 1);
}

static void blocked(Machine *machine, bool right)
{
    begin_attach(machine, OTHER_DOMAIN, 0, HOST_DEVICE);
    change_dte(machine, HOST_DEVICE, right ? AVI_DTE0_TV : AVI_DTE0_V, 0);
    leave(machine, 0);
}

static void blocked_by_empty_tables(Machine *machine, bool right)
{
    map(machine, 1);
    begin_attach(machine, OTHER_DOMAIN, 0, HOST_DEVICE);
    change_dte(machine, HOST_DEVICE, right ? AVI_ADDRESS : 0,
               right ? SPARE_TABLE : 0);
    leave(machine, 0);
}

static void identity(Machine *machine, bool right)
{
    begin_attach(machine, OTHER_DOMAIN, AVI_DOMAIN_IDENTITY, HOST_DEVICE);
    change_dte(machine, HOST_DEVICE, right ? AVI_DTE0_MODE : 0, 0);
    leave(machine, 0);
}

static void entry_changes_in_a_map(Machine *machine, bool right)
{
    begin_map(machine, 1, AVI_READ_WRITE);
    change_dte(machine, HOST_DEVICE, AVI_DTE0_V, 0);
    change_dte(machine, HOST_DEVICE, right ? 0 : AVI_DTE0_MODE, AVI_DTE0_V);
    set_entries(machine, 1, HOST_BITS);
    leave(machine, 0);
}

static void change_nested_in_a_map(Machine *machine, uint64_t clear)
{
    change_dte(machine, NESTED_DEVICE, 0, AVI_DTE0_TV);
    attach(machine, OTHER_DOMAIN, AVI_DOMAIN_NESTED, NESTED_DEVICE);
    begin_map(machine, 1, AVI_READ_WRITE);
    change_dte(machine, NESTED_DEVICE, clear, 0);
    set_entries(machine, 1, HOST_BITS);
    leave(machine, 0);
}

static void nested_guest_tables(Machine *machine, bool right)
{
    change_nested_in_a_map(machine, right ? AVI_DTE0_HAD : AVI_DTE0_GV);
}

static void nested_host_tables(Machine *machine, bool right)
{
    change_nested_in_a_map(machine, right ? 0 : AVI_DTE0_MODE);
}

static void track_dirty(Machine *machine, uint16_t device, uint16_t alias)
{
    ENTER(machine, AVI_CORE_TRACK_DIRTY, DOMAIN, true);
    change_dte(machine, device, 0, AVI_DTE0_HAD);
    change_dte(machine, alias, 0, AVI_DTE0_HAD);
    leave(machine, 0);
}

static void dirty_tracking(Machine *machine, bool right)
{
    change_dte(machine, HOST_DEVICE, AVI_DTE0_HAD, 0);
    track_dirty(machine, right ? HOST_DEVICE : GUEST_DEVICE, GUEST_DEVICE);
}

/* ALIASED_DEVICE's requests carry HOST_DEVICE's ID. */
static void alias(Machine *machine, bool right)
{
    begin_attach(machine, DOMAIN, AVI_DOMAIN_PAGING, ALIASED_DEVICE);
    change_dte(machine, HOST_DEVICE, AVI_DTE0_HAD, 0);
    for (unsigned offset = 8; offset <= 8; offset -= 8) {
        store_and_flush(machine, DTE(ALIASED_DEVICE) + offset,
                        *word_at(machine, DTE(HOST_DEVICE) + offset));
    }
    leave(machine, 0);
    track_dirty(machine, ALIASED_DEVICE, right ? HOST_DEVICE : GUEST_DEVICE);
}

static void domain_is_freed(Machine *machine, bool right)
{
    map(machine, 1);
    ENTER(machine, AVI_CORE_FREE, DOMAIN);
    change_dte(machine, HOST_DEVICE, right ? AVI_DTE0_TV : 0, 0);
    leave(machine, 0);
}

static void released_device(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_RELEASE,
          DEVICE(right ? HOST_DEVICE : GUEST_DEVICE));
    leave(machine, 0);
    domain_is_freed(machine, false);
}

/* PASID 1 has the CPU's own tables, which virtual page 9 then shows. */
static void call_for_pasid(Machine *machine, AviCoreAction action,
                           uint32_t pasid, uint64_t root)
{
    guest_tables(machine, true);
    word_at(machine, GUEST_TABLE(1))[9] = root | AVI_ENTRY_PRESENT;
    *virtual_word(machine, MM) = PAGE(9);
    *virtual_word(machine, LIST) = AVI_DOMAIN_SVA;
    *virtual_word(machine, LIST + 8) = MM;
    ENTER(machine, action, LIST, DEVICE(GUEST_DEVICE), pasid);
    leave(machine, 0);
}

static void attached_pasid(Machine *machine, bool right)
{
    call_for_pasid(machine, AVI_CORE_ATTACH_PASID, right ? 1 : 2,
                   GUEST_TABLE(4));
}

static void process_of_pasid(Machine *machine, bool right)
{
    call_for_pasid(machine, AVI_CORE_ATTACH_PASID, 1,
                   right ? GUEST_TABLE(4) : SPARE_TABLE);
}

static void detached_pasid(Machine *machine, bool right)
{
    call_for_pasid(machine, AVI_CORE_DETACH_PASID, right ? 2 : 1,
                   GUEST_TABLE(4));
}

static void unpinned_before_unmap(Machine *machine, bool right)
{
    set_refcount(machine, BUFFER, PINNED);
    map(machine, 1);
    set_refcount(machine, BUFFER, right ? 2 * PINNED : 1);
    unmap(machine, 1, 1, 1);
    set_refcount(machine, BUFFER, 0);
    flush(machine);
}

static void large_folio_is_unpinned(Machine *machine, bool right)
{
    uint64_t *pincount = virtual_word(machine, PAGE_OF(BUFFER) + 0x58);

    set_refcount(machine, BUFFER, 2);
    *virtual_word(machine, PAGE_OF(BUFFER + PAGE(1)) + 8) = PAGE_OF(BUFFER) | 1;
    *pincount = 1;
    map(machine, 2);
    *pincount = right;
    ENTER(machine, AVI_CORE_DETACH, DOMAIN, DEVICE(HOST_DEVICE));
}

static void freed_before_dma(Machine *machine, bool right)
{
    for (unsigned i = 0; i < 3; i++) {
        set_refcount(machine, BUFFER + PAGE(i), 1);
    }
    map(machine, 3);
    set_refcount(machine, BUFFER + PAGE(1), right);
    dma(machine, IOVA + PAGE(1));
}

static void pages_of_dma_api(Machine *machine, bool right)
{
    ENTER(machine, AVI_CORE_BOOT, 0);
    leave(machine, 0);
    attach(machine, DOMAIN,
           AVI_DOMAIN_PAGING | (right ? AVI_DOMAIN_DMA_API : 0), HOST_DEVICE);
    freed_before_dma(machine, false);
}

static void unpinned_before_flush(Machine *machine, bool right)
{
    set_refcount(machine, BUFFER, PINNED);
    map(machine, 1);
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA, PAGE(1));
    set_entries(machine, 1, 0);
    leave(machine, PAGE(1));
    if (right) {
        flush(machine);
    }
    set_refcount(machine, BUFFER, 1);
    flush(machine);
}

static void kexec(Machine *machine, bool right)
{
    if (right) {
        ENTER(machine, AVI_CORE_KEXEC, 0);
    }
    page_too_many(machine, false);
}

typedef struct Case {
    const char *name;
    void (*play)(Machine *machine, bool right);
    const char *finding;    /* a part of its JSON */
} Case;

#define CASE(play, finding) { "/core-calls/" #play, play, finding }

static const Case cases[] = {
    CASE(rights, "mapped with the wrong rights"),
    CASE(address, "mapped to the wrong address"),
    CASE(page_too_many, "page mapped that no call asked for"),
    CASE(page_too_few, "map left a page out"),
    CASE(page_too_large, "page mapped that no call asked for"),
    CASE(store_outside_any_call, "page mapped that no call asked for"),
    CASE(failed_map, "failed map left a page mapped"),
    CASE(map_over_another, "mapped to the wrong address"),
    CASE(inner_call, "mapped with the wrong rights"),
    CASE(unmap_interrupts_a_map, "unmap left a page mapped"),
    CASE(map_interrupts_an_unmap, "mapped with the wrong rights"),
    CASE(list, "mapped to the wrong address"),
    CASE(unmap_leaves_page, "unmap left a page mapped"),
    CASE(unmap_stops_early, "unmap left a page mapped"),
    CASE(unmap_takes_too_much, "page unmapped that no call asked for"),
    CASE(directory_is_unlinked, "page unmapped that no call asked for"),
    CASE(mount, "mapped with the wrong rights"),
    CASE(unmount, "unmap left a page mapped"),
    CASE(map_before_attach, "cannot reach a page of its domain"),
    CASE(guest_tables, "mapped with the wrong rights"),
    CASE(iova_is_freed, "IOVA freed while it is still mapped"),
    CASE(blocked, "is not blocked"),
    CASE(blocked_by_empty_tables, "page mapped that no call asked for"),
    CASE(identity, "is not passed through"),
    CASE(entry_changes_in_a_map, "is not translated by its domain's tables"),
    CASE(nested_guest_tables, "has lost its guest tables"),
    CASE(nested_host_tables, "has no host tables"),
    CASE(dirty_tracking, "writes are not tracked"),
    CASE(alias, "its alias have different entries"),
    CASE(domain_is_freed, "uses a domain that was freed"),
    CASE(released_device, "uses a domain that was freed"),
    CASE(attached_pasid, "attached PASID has no tables"),
    CASE(process_of_pasid, "other tables than its process"),
    CASE(detached_pasid, "detached PASID still has tables"),
    CASE(unpinned_before_unmap, "unpinned while a device can reach it"),
    CASE(large_folio_is_unpinned, "unpinned while a device can reach it"),
    CASE(freed_before_dma, "freed while a device can reach it"),
    CASE(pages_of_dma_api, "freed while a device can reach it"),
    CASE(unpinned_before_flush, "page-unpinned"),
    CASE(kexec, "page mapped that no call asked for"),
};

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

static void expect_unchecked(Machine *machine, const char *words)
{
    g_assert_true(machine_left_unchecked(machine, words));
    set_entries(machine, 8, HOST_BITS);
    g_assert_cmpuint(machine->checks->checker->reported.findings, ==, 0);
}

static void test_unreadable_arguments(void)
{
    for (AviCoreAction action = AVI_CORE_MAP_LIST; action <= AVI_CORE_UNMOUNT;
         action += action == AVI_CORE_MOUNT ? 2 : 1) {
        g_autoptr(Machine) machine = boot(false);

        ENTER(machine, action, DOMAIN, IOVA, NOT_MAPPED, 1, AVI_READ);
        expect_unchecked(machine, "arguments could not be read");
    }
}

static void test_ranges_are_bounded(void)
{
    g_autoptr(Machine) machine = boot(false);

    machine->checks->mappings->max_ranges = 1;
    map(machine, 3);
    ENTER(machine, AVI_CORE_UNMAP, DOMAIN, IOVA + PAGE(1), PAGE(1));
    store_and_flush(machine, ENTRY_OF(IOVA + PAGE(1)), 0);
    leave(machine, PAGE(1));
    expect_unchecked(machine, "ranges were mapped at once");
}

static void test_calls_are_bounded(void)
{
    g_autoptr(Machine) machine = boot(false);

    for (unsigned i = 0; i <= 1024; i++) {
        g_assert_false(machine_left_unchecked(machine, "1,024 calls"));
        ENTER(machine, AVI_CORE_FREE, NOT_MAPPED + i);
        machine->checks->registers.sp += 16;
    }
    expect_unchecked(machine, "1,024 calls");
}

static void test_restore_without_state(void)
{
    g_autoptr(Machine) machine = boot(false);
    g_autoptr(GBytes) state = avi_save(machine->iommu);

    g_assert_null(avi_load(machine->iommu, g_bytes_get_data(state, NULL),
                           g_bytes_get_size(state)));
    begin_map(machine, 1, AVI_READ);
    expect_unchecked(machine, "after a restore");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_add_data_func(cases[i].name, &cases[i], test_case);
    }
    g_test_add_func("/core-calls/unreadable", test_unreadable_arguments);
    g_test_add_func("/core-calls/ranges-are-bounded", test_ranges_are_bounded);
    g_test_add_func("/core-calls/calls-are-bounded", test_calls_are_bounded);
    g_test_add_func("/core-calls/restore", test_restore_without_state);
    return g_test_run();
}
