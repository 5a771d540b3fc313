/*
 * Numbering findings, counting their repeats, and writing them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qobject/json-writer.h"
#include "finding.h"

/* Beyond this, a new finding is recorded as a repeat of number 0. */
#define MAX_FINDINGS            4096
/* Each rule has room of its own, so that a noisy one hides no other. */
#define MAX_WARNINGS_OF_RULE    256

typedef enum Weight { FINDING, WARNING, OPT_IN } Weight;

static const struct { const char *name; Weight weight; } rules[] = {
    AVI_RULE_NAMES_AND_WEIGHTS
};

AviMoment avi_current_moment(AviChecker *checker)
{
    return (AviMoment) {
        avi_now(checker->iommu), avi_current_caller(checker->tracer, false)
    };
}

AviMoment avi_moment_with(AviGuest *guest, AviBacktrace *backtrace)
{
    AviMoment moment = {
        avi_now(guest->iommu),
        { .cpu = guest->tracer->host->cpu(guest->iommu->opaque) }
    };

    backtrace->depth = backtrace->own_depth;
    moment.caller.stack = avi_record_stack(guest, backtrace);
    avi_keep_stack(guest, moment.caller.stack);
    return moment;
}

AviMoment avi_moment_of(AviView *view)
{
    AVI_UNINITIALIZED AviBacktrace backtrace;

    avi_unwind(view, &backtrace);
    return avi_moment_with(view->guest, &backtrace);
}

AviStore avi_register_store(AviChecker *checker, const AviRegisterWrite *write)
{
    return (AviStore) {
        avi_current_moment(checker), avi_run_time(checker), write->offset,
        write->old, write->value, AVI_TABLE_REGISTERS
    };
}

static JSONWriter *json_of(AviFinding *finding)
{
    if (!finding->json) {
        finding->json = json_writer_new(false);
        json_writer_start_object(finding->json, NULL);
    }
    return finding->json;
}

void avi_add_text(AviFinding *finding, const char *name, const char *text)
{
    json_writer_str(json_of(finding), name, text);
}

void avi_add_number(AviFinding *finding, const char *name, uint64_t number)
{
    json_writer_uint64(json_of(finding), name, number);
}

void avi_start_object(AviFinding *finding, const char *name)
{
    json_writer_start_object(json_of(finding), name);
}

void avi_end_object(AviFinding *finding)
{
    json_writer_end_object(finding->json);
}

void avi_start_array(AviFinding *finding, const char *name)
{
    json_writer_start_array(json_of(finding), name);
}

void avi_end_array(AviFinding *finding)
{
    json_writer_end_array(finding->json);
}

void avi_add_fact(AviFinding *finding, const char *name, const char *keyword,
                  const AviNumber *numbers)
{
    avi_start_object(finding, name);
    if (keyword) {
        avi_add_text(finding, "kind", keyword);
    }
    for (; numbers->name; numbers++) {
        avi_add_number(finding, numbers->name, numbers->value);
    }
    avi_end_object(finding);
}

/* The verdict file gets only the stacks that its findings name. */
static void name_stack(AviFinding *finding, AviCaller caller)
{
    if (caller.stack) {
        g_assert(finding->caller_count < G_N_ELEMENTS(finding->callers));
        finding->callers[finding->caller_count++] = caller;
    }
}

void avi_add_moment(AviFinding *finding, const char *name,
                    const AviMoment *moment)
{
    if (moment) {
        name_stack(finding, moment->caller);
        AVI_ADD_FACT(
            finding, name, NULL, { "time_ns", moment->time },
            { moment->caller.stack ? "cpu" : NULL, moment->caller.cpu },
            { "stack", moment->caller.stack });
    }
}

void avi_add_functions(AviFinding *finding, const char *name, uint32_t stack)
{
    name_stack(finding, (AviCaller) { stack, AVI_NO_CPU });
    avi_add_number(finding, name, stack);
}

/* As a whole record, since a filter may keep it out of the trace. */
void avi_add_command(AviFinding *finding, const AviRecord *command,
                     const char *why)
{
    uint8_t encoded[AVI_RECORD_SIZE];
    g_autofree char *text = NULL;

    name_stack(finding, (AviCaller) {
        command->command.others_and_stack >> 32, command->cpu
    });
    avi_encode_record(command, encoded);
    text = g_base64_encode(encoded, sizeof(encoded));
    avi_add_text(finding, "command", text);
    avi_add_text(finding, "why", why);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static bool has_store(const AviFinding *finding)
{
    return finding->store && finding->store->kind;
}

/* A hash will do: there are at most some 15,000 identities. */
static uint64_t identify(const AviFinding *finding)
{
    AviGuest *guest = finding->checker->guest;
    const AviSource *source = finding->source;
    uint64_t hash = mix(0, avi_halves(finding->rule,
                                      g_str_hash(finding->title)));

    hash = mix(hash, finding->variant);
    if (source) {
        hash = mix(hash, avi_halves(source->pasid,
                                    source->device | source->domain * 65536u));
    }
    if (has_store(finding)) {
        hash = mix(hash, avi_stack_site(guest,
                                        finding->store->moment.caller.stack));
    }
    if (finding->command) {
        hash = mix(hash, avi_stack_site(guest, finding->command->caller.stack));
    }
    for (unsigned i = 0; i < finding->caller_count; i++) {
        hash = mix(hash, avi_stack_site(guest, finding->callers[i].stack));
    }
    return hash ?: 1;
}

static unsigned number_of(AviFinding *finding)
{
    finding->identity = finding->identity ?: identify(finding);
    return GPOINTER_TO_UINT(g_hash_table_lookup(
        finding->checker->finding_numbers,
        GSIZE_TO_POINTER(finding->identity)));
}

static bool has_room(const AviFinding *finding)
{
    const AviChecker *checker = finding->checker;

    return rules[finding->rule].weight == FINDING ?
           checker->reported.findings < MAX_FINDINGS :
           checker->reported.of_rule[finding->rule] < MAX_WARNINGS_OF_RULE;
}

bool avi_is_new(AviFinding *finding)
{
    return !number_of(finding) && has_room(finding);
}

static AviRecord make_record(AviFinding *finding, AviRecordKind kind)
{
    AviRecord record = avi_record(finding->checker->tracer, kind,
                                  finding->source);

    record.flags |= finding->unnamed;
    record.address = finding->block.address;
    record.shift = finding->block.shift;
    record.other.number = number_of(finding);
    return record;
}

static void record_repeat(AviFinding *finding)
{
    AviChecker *checker = finding->checker;
    AviRecord record = make_record(finding, AVI_RECORD_REPEAT);

    if (record.other.number || checker->reported.has_undescribed) {
        avi_add_within_quota(checker, &record,
                             rules[finding->rule].weight == FINDING ?
                             &checker->verdict.repeats :
                             &checker->verdict.warning_repeats);
    } else {
        /* Or a run whose other findings are all suppressed could pass. */
        checker->reported.has_undescribed = true;
        avi_add_to_verdict(checker, &record);
    }
    avi_emit(checker->tracer, &record);
}

static void add_what_is_blamed(AviFinding *finding)
{
    static const char *const kinds[] = {
        [AVI_TABLE_HOST] = "host",
        [AVI_TABLE_GUEST] = "guest",
        [AVI_TABLE_GCR3] = "gcr3",
        [AVI_TABLE_DEVICES] = "devices",
        [AVI_TABLE_INTERRUPTS] = "interrupts",
        [AVI_TABLE_REGISTERS] = "register",
    };
    const AviStore *store = finding->store;
    const AviCommand *command = finding->command;

    if (has_store(finding)) {
        AVI_ADD_FACT(finding, "store", kinds[store->kind],
                     { "level", store->level }, { "address", store->address },
                     { "before", store->before }, { "after", store->after });
        avi_add_moment(finding, "edit", &store->moment);
    }
    if (command) {
        AVI_ADD_FACT(finding, "sent", avi_command_name(command->opcode),
                     { "word0", command->raw[0] },
                     { "word1", command->raw[1] });
        avi_add_moment(finding, "queued", &(AviMoment) {
            avi_now(finding->checker->iommu), command->caller
        });
    }
}

static void write_finding(AviFinding *finding, AviRecord *record)
{
    AviChecker *checker = finding->checker;
    Weight weight = rules[finding->rule].weight;
    const char *json;

    add_what_is_blamed(finding);
    avi_add_text(finding, "rule", rules[finding->rule].name);
    avi_add_text(finding, "title", finding->title);
    if (weight != FINDING) {
        json_writer_bool(finding->json, "warning", true);
    }
    if (weight == OPT_IN) {
        json_writer_bool(finding->json, "opt_in", true);
    }
    if (checker->tracer->options.name) {
        avi_add_text(finding, "iommu", checker->tracer->options.name);
    }
    if (finding->cause) {
        avi_add_number(finding, "cause", finding->cause);
    }
    json_writer_end_object(finding->json);
    json = json_writer_get(finding->json);

    for (unsigned i = 0; i < finding->caller_count; i++) {
        avi_send_stack(checker->guest, finding->callers[i].stack,
                       avi_add_to_verdict, checker);
    }
    avi_send_with_payload(avi_add_to_verdict, checker, record, json,
                          strlen(json));
    avi_record_gains(checker);
    avi_emit_payload(checker->tracer, record, json, strlen(json));
}

/* The one line that the host prints at once, without any symbols */
static char *make_headline(const AviFinding *finding, const AviRecord *record)
{
    GString *text = g_string_new(finding->title);
    bool names_device = !(record->flags & AVI_NAMES_NO_DEVICE);

    if (names_device) {
        g_string_append_printf(text, ": device %02x:%02x.%x",
                               record->device >> 8, record->device >> 3 & 31,
                               record->device & 7);
    }
    if (!(record->flags & AVI_NAMES_NO_DOMAIN)) {
        g_string_append_printf(text, "%s domain %u", names_device ? "" : ":",
                               record->domain);
    }
    if (record->shift || record->address) {
        g_string_append_printf(text, " address 0x%" PRIx64, record->address);
    }
    g_string_append_printf(text, " [%s]", rules[finding->rule].name);
    return g_string_free(text, false);
}

static void record_new(AviFinding *finding)
{
    AviChecker *checker = finding->checker;
    const AviGuest *guest = checker->guest;
    Weight weight = rules[finding->rule].weight;
    unsigned number = weight == FINDING ? ++checker->reported.findings :
                      AVI_FIRST_WARNING + checker->reported.warnings++;
    bool is_first_of_rule = !checker->reported.of_rule[finding->rule]++;
    g_autofree char *headline = NULL;
    AviRecord record;

    g_hash_table_insert(checker->finding_numbers,
                        GSIZE_TO_POINTER(finding->identity),
                        GUINT_TO_POINTER(number));
    record = make_record(finding, AVI_RECORD_FINDING);
    write_finding(finding, &record);

    headline = make_headline(finding, &record);
    if (weight == WARNING && is_first_of_rule) {
        guest->host->warned(guest->opaque, headline);
    } else if (weight == FINDING &&
               (!finding->cause ||
                g_hash_table_add(checker->causes,
                                 GSIZE_TO_POINTER(finding->cause)))) {
        guest->host->found(guest->opaque, headline,
                           has_store(finding) ?
                           finding->store->moment.caller.cpu :
                           finding->caller_count ? finding->callers[0].cpu :
                                                   AVI_NO_CPU);
    }
}

void avi_report(AviFinding *finding, const char *note, ...)
{
    AviChecker *checker = finding->checker;
    bool is_warning = rules[finding->rule].weight != FINDING;
    bool is_new = avi_is_new(finding);
    g_autofree char *text = NULL;
    va_list arguments;

    checker->verdict.gains[is_warning ? AVI_SEEN_WARNINGS :
                                        AVI_SEEN_FINDINGS]++;
    checker->reported.with_repeats += !is_warning;
    if (is_new && note) {
        va_start(arguments, note);
        text = g_strdup_vprintf(note, arguments);
        va_end(arguments);
        avi_add_text(finding, "note", text);
    } else if (!is_new && is_warning && !number_of(finding)) {
        json_writer_free(finding->json);
        *finding = (AviFinding) {
            checker, finding->rule,
            "further warnings, too many kinds to describe"
        };
        is_new = !number_of(finding);
    }
    (is_new ? record_new : record_repeat)(finding);
    g_clear_pointer(&finding->json, json_writer_free);
}
