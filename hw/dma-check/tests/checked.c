/*
 * The core's test machine, with a CPU and with the checker attached
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "checked.h"

static bool registers(void *opaque, AviRegisters *out)
{
    *out = ((Checks *)opaque)->registers;
    return out->levels || out->is_32_bit;
}

static void watch_code(void *opaque, uint64_t address, uint64_t physical)
{
    ((Checks *)opaque)->watched_code = address;
}

static void watch_page(void *opaque, uint64_t page, bool is_watched)
{
    Checks *checks = opaque;
    uint32_t bit = page < RAM_SIZE ? AVI_BIT(page / AVI_PAGE_SIZE) : 0;

    g_assert((checks->pages_to_watch & bit) == (is_watched ? 0 : bit));
    checks->pages_to_watch ^= bit;
    checks->watched_pages &= checks->pages_to_watch;
}

static void start_watching(void *opaque)
{
    Checks *checks = opaque;

    checks->watched_pages = checks->pages_to_watch;
}

static void watch_loads(void *opaque, uint64_t page)
{
    ((Checks *)opaque)->polled_page = page;
}

static bool has_ats_enabled(void *opaque, uint16_t device)
{
    return !((Checks *)opaque)->ats_is_off;
}

static uint16_t requester_of(void *opaque, uint16_t device)
{
    return device == ((Checks *)opaque)->aliased_device ? HOST_DEVICE : device;
}

static void record_verdict(void *opaque, const AviRecord *record)
{
    g_array_append_val(((Checks *)opaque)->verdict, *record);
}

static void found(void *opaque, const char *headline, uint16_t blamed_cpu)
{
    Checks *checks = opaque;

    checks->findings++;
    g_strlcpy(checks->headline, headline, sizeof(checks->headline));
}

static void warned(void *opaque, const char *headline)
{
}

static void attach(Machine *machine)
{
    static const AviCheckHost host = {
        registers, watch_code, watch_page, start_watching, watch_loads,
        has_ats_enabled, requester_of, record_verdict, found, warned
    };
    Checks *checks = machine->checks;
    const Setup *setup = &checks->setup;
    const char *text = setup->description;
    g_autofree char *problem = NULL;
    AviDescription *description =
        text ? avi_parse_description(text, strlen(text), &problem) : NULL;

    g_assert(!problem);
    checks->guest = avi_attach_guest(machine->tracer, description, &host,
                                     checks);
    checks->checker = avi_attach_checker(checks->guest, &(AviCheckOptions) {
        setup->grace_ns, setup->expects_takeover, .records_windows = true
    });
    if (setup->watches_stores) {
        avi_watch_stores(checks->checker);
    }
    if (setup->watches_calls) {
        avi_watch_calls(checks->checker);
    }
    if (setup->checks_mappings) {
        checks->mappings = avi_attach_mappings(checks->checker);
    }
    if (setup->has_sanitizer) {
        checks->sanitizer = avi_attach_sanitizer(checks->checker);
    }
}

static void free_checks(Checks *checks)
{
    g_free((char *)checks->setup.description);
    g_array_unref(checks->verdict);
    g_free(checks);
}

void machine_check(Machine *machine, Setup setup)
{
    if (!machine->tracer) {
        machine_observe(machine, &(AviTraceOptions) { .record_guest = true });
    }
    setup.description = g_strdup(setup.description);
    machine->checks = g_new0(Checks, 1);
    machine->checks->setup = setup;
    machine->checks->verdict = g_array_new(false, false, sizeof(AviRecord));
    machine->attach_checks = attach;
    machine->free_checks = free_checks;
    attach(machine);
}

void machine_store_bytes(Machine *machine, uint64_t address, const void *bytes,
                         unsigned size)
{
    Checks *checks = machine->checks;
    AviCpuStore store = { address, size };
    size_t touched = avi_store_words(&store) * sizeof(uint64_t);

    memcpy(store.before, word_at(machine, address), touched);
    memcpy((char *)machine->ram + address, bytes, size);
    memcpy(store.after, word_at(machine, address), touched);
    if (checks && (checks->watched_pages & AVI_BIT(address / AVI_PAGE_SIZE))) {
        store.site = checks->registers.ip;
        avi_check_store(checks->checker, &store);
        machine_end_step(machine);
    }
}

void machine_store(Machine *machine, uint64_t address, uint64_t word)
{
    machine_store_bytes(machine, address, &word, sizeof(word));
}

void machine_load(Machine *machine, uint64_t address)
{
    if (address - machine->checks->polled_page < AVI_PAGE_SIZE) {
        avi_check_load(machine->checks->checker);
        machine_end_step(machine);
    }
}

void machine_reach_code(Machine *machine)
{
    avi_code_reached(machine->checks->guest);
    machine_end_step(machine);
}

uint64_t machine_check_now(Machine *machine, AviOccasion occasion)
{
    avi_check_now(machine->checks->checker, occasion);
    return machine->checks->checker->reported.with_repeats;
}

static GString *payloads(const GArray *records, AviRecordKind kind,
                         const char *ending)
{
    GString *all = g_string_new(NULL);

    for (unsigned i = 0; i < records->len; i++) {
        const AviRecord *record = &g_array_index(records, AviRecord, i);
        size_t left = record->kind == kind ? record->other.payload_size : 0;

        while (left) {
            size_t piece = MIN(left, AVI_PAYLOAD_BYTES);

            record++;
            g_string_append_len(all, (char *)record + AVI_PAYLOAD_OFFSET,
                                piece);
            left -= piece;
            g_string_append(all, left ? "" : ending);
        }
    }
    return all;
}

char *machine_findings(Machine *machine)
{
    return g_string_free(payloads(machine->checks->verdict, AVI_RECORD_FINDING,
                                  "\n"), false);
}

bool machine_left_unchecked(Machine *machine, const char *words)
{
    g_autoptr(GString) text = payloads(machine->checks->verdict, AVI_RECORD_RUN,
                                       "\n");

    return strstr(text->str, words);
}

static void append_record(void *records, const AviRecord *record)
{
    g_array_append_val(records, *record);
}

GBytes *machine_stack(Machine *machine, uint32_t number)
{
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(AviRecord));

    avi_send_stack(machine->checks->guest, number, append_record, records);
    return g_string_free_to_bytes(payloads(records, AVI_RECORD_STACK, ""));
}
