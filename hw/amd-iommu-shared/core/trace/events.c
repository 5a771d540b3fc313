/*
 * The record of each event
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracer.h"

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    AviTracer *tracer = opaque;
    const AviJournal *journal = walk->journal;
    const AviRecord blank = avi_record(tracer, AVI_RECORD_TRANSLATION,
                                       &walk->source);
    AviRecord record = blank;

    record.code = request->kind;
    record.address = request->address;
    record.flags = (request->write ? AVI_TRANSLATION_WRITE : 0) |
                   (walk->flags & AVI_FLAG_GN ? AVI_TRANSLATION_GUEST : 0) |
                   (page ? 0 : AVI_TRANSLATION_FAULTED);
    record.translation.table_reads = journal->path.length;
    record.translation.lookup = avi_pack_lookup(walk->lookup);
    if (page) {
        record.shift = page->shift;
        record.translation.target = avi_page_address(page, request->address);
        record.translation.rights = page->rights;
    }
    avi_emit(tracer, &record);

    for (unsigned i = 0; i < journal->path.length; i++) {
        const AviStep *step = &journal->path.steps[i];

        record = blank;
        record.kind = AVI_RECORD_STEP;
        record.code = step->stage;
        record.level = step->level;
        record.address = step->address;
        record.step.entry = step->entry;
        avi_emit(tracer, &record);
    }
    for (unsigned i = 0; i < journal->nested_count; i++) {
        const AviNestedLookup *nested = &journal->nested[i];

        record = blank;
        record.kind = AVI_RECORD_NESTED_LOOKUP;
        record.level = nested->guest_level;
        record.address = nested->address;
        record.translation.lookup = avi_pack_lookup(nested->lookup);
        avi_emit(tracer, &record);
    }
}

static void faulted(void *opaque, const AviFault *fault, AviLogResult result)
{
    AviRecord record = avi_record(opaque, AVI_RECORD_FAULT, &fault->source);
    uint64_t event[2];

    avi_encode_event(fault, event);
    record.code = avi_get(event[0], AVI_EVENT0_CODE);
    record.flags = avi_get(event[0], AVI_EVENT0_FLAGS);
    if (record.code == AVI_ILLEGAL_COMMAND_ERROR ||
        record.code == AVI_COMMAND_HARDWARE_ERROR) {
        record.flags |= AVI_NAMES_NO_DEVICE | AVI_NAMES_NO_DOMAIN;
    }
    record.address = fault->address;
    record.level = fault->level;
    record.fault.reason = fault->reason;
    record.fault.entry = fault->entry;
    record.fault.cached = fault->cached;
    record.fault.log_result = result;
    avi_emit(opaque, &record);
}

static void page_requested(void *opaque, const AviSource *source,
                           const uint64_t entry[2], AviLogResult result)
{
    AviRecord record = avi_record(opaque, AVI_RECORD_PAGE_REQUEST, source);

    record.address = entry[1];
    record.shift = AVI_PAGE_SHIFT;
    record.page_request.raw[0] = entry[0];
    record.page_request.raw[1] = entry[1];
    record.page_request.log_result = result;
    avi_emit(opaque, &record);
}

static AviCaller *caller_of_slot(AviTracer *tracer, uint64_t offset)
{
    const AviRing *ring = &tracer->iommu->state.commands;

    return &tracer->callers[avi_ring_wrap(ring, offset) / AVI_RING_ENTRY_SIZE];
}

static void commands_queued(void *opaque, uint64_t old_tail)
{
    AviTracer *tracer = opaque;
    const AviRing *ring = &tracer->iommu->state.commands;
    AviCaller caller = avi_current_caller(tracer, false);

    for (uint64_t offset = old_tail; avi_ring_wrap(ring, offset ^ ring->tail);
         offset += AVI_RING_ENTRY_SIZE) {
        *caller_of_slot(tracer, offset) = caller;
    }
}

static void name_caller(void *opaque, uint64_t offset, AviCaller *caller)
{
    AviTracer *tracer = opaque;

    if (tracer->callers && caller_of_slot(tracer, offset)->stack) {
        *caller = *caller_of_slot(tracer, offset);
    } else {
        caller->cpu = tracer->host->cpu(tracer->iommu->opaque);
    }
}

AviRecord avi_command_record(AviTracer *tracer, const AviCommand *command)
{
    AviRecord record = avi_record(tracer, AVI_RECORD_COMMAND, &command->source);
    const uint32_t *dropped = command->dropped;

    record.code = command->opcode;
    record.flags = command->injection |
                   (command->is_strict ? AVI_COMMAND_STRICT : 0) |
                   (command->names_device ? 0 : AVI_NAMES_NO_DEVICE) |
                   (command->names_domain ? 0 : AVI_NAMES_NO_DOMAIN);
    record.cpu = command->caller.cpu;
    record.address = command->range.address;
    record.shift = command->range.shift;
    record.command.raw[0] = command->raw[0];
    record.command.raw[1] = command->raw[1];
    record.command.pages_and_directories =
        avi_halves(dropped[AVI_CACHE_TRANSLATION],
                   dropped[AVI_CACHE_DIRECTORY]);
    record.command.others_and_stack =
        avi_halves(dropped[AVI_CACHE_DTE] + dropped[AVI_CACHE_GCR3] +
                   dropped[AVI_CACHE_INTERRUPT], command->caller.stack);
    return record;
}

static void command_done(void *opaque, const AviCommand *command)
{
    AviTracer *tracer = opaque;

    tracer->last_command = avi_command_record(tracer, command);
    avi_emit(tracer, &tracer->last_command);
}

void avi_record_register(AviTracer *tracer, uint64_t offset, unsigned size,
                         uint64_t value, bool is_write)
{
    AviRecord record;

    if (tracer->options.record_registers) {
        record = avi_record(tracer, AVI_RECORD_REGISTER, NULL);
        record.code = is_write;
        record.address = offset;
        record.shift = __builtin_ctz(size);
        record.reg.value = value;
        avi_emit(tracer, &record);
    }
}

static uint64_t total(const AviIommu *iommu, unsigned index)
{
    if (index < AVI_COUNTER_COUNT) {
        return avi_counter(iommu, index);
    }
    return avi_cache_evictions(avi_cache(iommu, index - AVI_COUNTER_COUNT));
}

static void restart_counters(AviTracer *tracer)
{
    for (unsigned i = 0; i < AVI_RECORDED_COUNTERS; i++) {
        tracer->recorded_totals[i] = total(tracer->iommu, i);
    }
}

void avi_record_counters(AviTracer *tracer)
{
    AviRecord record = avi_record(tracer, AVI_RECORD_COUNTER, NULL);

    avi_emit_growing(tracer);
    for (unsigned i = 0; i < AVI_RECORDED_COUNTERS; i++) {
        record.code = i;
        record.other.number = total(tracer->iommu, i) -
                              tracer->recorded_totals[i];
        if (record.other.number) {
            avi_emit(tracer, &record);
        }
    }
    restart_counters(tracer);
}

static void counters_ending(void *opaque)
{
    avi_record_counters(opaque);
}

AviRecord avi_restart_record(AviTracer *tracer, bool is_restore)
{
    return avi_record(tracer,
                      is_restore ? AVI_RECORD_RESTORE : AVI_RECORD_RESET, NULL);
}

static void restarted(void *opaque, bool is_restore)
{
    AviRecord record = avi_restart_record(opaque, is_restore);

    restart_counters(opaque);
    avi_emit(opaque, &record);
}

static void archive_tracer(void *opaque, AviArchive *archive)
{
    AviTracer *tracer = opaque;
    const AviRing *ring = &tracer->iommu->state.commands;

    /* The restored machine counts from here. */
    if (!avi_is_loading(archive)) {
        avi_record_counters(tracer);
    }
    if (tracer->callers) {
        for (uint64_t offset = ring->head;
             avi_ring_wrap(ring, offset ^ ring->tail);
             offset += AVI_RING_ENTRY_SIZE) {
            AVI_ARCHIVE(archive, *caller_of_slot(tracer, offset));
        }
    }
}

static void free_tracer(void *opaque)
{
    AviTracer *tracer = opaque;

    g_free(tracer->callers);
    g_free(tracer);
}

AviTracer *avi_attach_tracer(AviIommu *iommu, const AviTraceOptions *options,
                             const AviTracerHost *host)
{
    AviMarkerKind last = options->ignore_maps ? AVI_MARK_TEXT : AVI_MARK_UNMAP;
    AviTracer *tracer = g_new(AviTracer, 1);

    *tracer = (AviTracer) { iommu, host, *options };
    tracer->observer = (AviObserver) {
        .faulted = faulted,
        .page_requested = page_requested,
        .name_caller = name_caller,
        .command_done = command_done,
        .marker = avi_record_marker,
        .counters_ending = counters_ending,
        .restarted = restarted,
        .archive = archive_tracer,
        .free = free_tracer,
    };
    if (options->record_translations) {
        tracer->observer.translated = translated;
        avi_ask_for_journal(iommu);
    }
    if (options->record_guest) {
        tracer->observer.commands_queued = commands_queued;
        tracer->callers = g_new0(AviCaller, AVI_RING_MAX_ENTRIES);
        avi_ask_for_markers(iommu, AVI_BITS(last, AVI_MARK_TEXT));
    }
    avi_observe(iommu, &tracer->observer, tracer);
    return tracer;
}
