/*
 * The verdict file, and its account of what was checked and what was not
 *
 * It is apart from the user's trace, so that it does not depend on filters or
 * on a reader. The host may keep it in memory, so a guest must not be able to
 * make it large. Records that a guest can cause at will are therefore left out
 * beyond a quota. The counters stay exact.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "checker.h"

/* Between two syncs, for each of: repeats of findings, of warnings; restarts */
#define QUOTA 65536

GBytes *avi_verdict_header(const AviConfig *config,
                           const AviTraceOptions *options)
{
    static const char *const counters[AVI_SEEN_COUNT + 1] = {
        [AVI_SEEN_FINDINGS] = "findings",
        [AVI_SEEN_FAULTS] = "faults",
        [AVI_SEEN_STALE_USES] = "stale-uses",
        [AVI_SEEN_DMAS] = "dmas",
        [AVI_SEEN_INVALIDATIONS] = "invalidations",
        [AVI_SEEN_DEVICES] = "devices",
        [AVI_SEEN_MARKERS] = "markers",
        [AVI_SEEN_STORES] = "stores",
        [AVI_SEEN_UNCHECKED] = "unfollowed",
        [AVI_SEEN_WARNINGS] = "warnings",
        [AVI_SEEN_MAPPINGS] = "mappings",
        [AVI_SEEN_UNTRANSLATED] = "untranslated",
    };
    AviTraceOptions own = *options;

    own.record_translations = false;
    return avi_header_with_counters(config, &own, true, counters);
}

void avi_add_to_verdict(void *opaque, const AviRecord *record)
{
    const AviGuest *guest = ((AviChecker *)opaque)->guest;

    guest->host->record_verdict(guest->opaque, record);
}

void avi_add_within_quota(AviChecker *checker, const AviRecord *record,
                          unsigned *used)
{
    if (*used < QUOTA) {
        ++*used;
        avi_add_to_verdict(checker, record);
    } else {
        checker->verdict.left_out++;
    }
}

static void record_gain(AviChecker *checker, AviSeen counter, uint64_t gain,
                        const AviSource *source)
{
    AviRecord record = avi_record(checker->tracer, AVI_RECORD_COUNTER, source);

    record.code = counter;
    record.flags |= AVI_NAMES_NO_DOMAIN;
    record.other.number = gain;
    avi_add_to_verdict(checker, &record);
}

void avi_record_gains(AviChecker *checker)
{
    for (AviSeen id = 0; id < AVI_SEEN_COUNT; id++) {
        if (checker->verdict.gains[id]) {
            record_gain(checker, id, checker->verdict.gains[id], NULL);
            checker->verdict.gains[id] = 0;
        }
    }
}

uint64_t avi_sync_verdict(AviChecker *checker)
{
    AviVerdictState *verdict = &checker->verdict;

    avi_record_gains(checker);
    verdict->repeats = verdict->warning_repeats = verdict->restarts = 0;
    memset(verdict->has_device_since_sync, 0,
           sizeof(verdict->has_device_since_sync));
    return verdict->left_out;
}

void avi_resume_verdict(AviChecker *checker, const AviRecord *earlier)
{
    if (earlier->kind == AVI_RECORD_COUNTER &&
        earlier->code == AVI_SEEN_DEVICES) {
        checker->verdict.has_device[earlier->device] = true;
    }
}

void avi_note_unchecked(AviChecker *checker, const char *what)
{
    checker->verdict.gains[AVI_SEEN_UNCHECKED]++;
    if (g_hash_table_add(checker->unchecked, (char *)what)) {
        g_autofree char *json = g_strdup_printf("{\"unchecked\":\"%s\"}", what);
        AviRecord record = avi_record(checker->tracer, AVI_RECORD_RUN, NULL);

        avi_send_with_payload(avi_add_to_verdict, checker, &record, json,
                              strlen(json));
        avi_emit_payload(checker->tracer, &record, json, strlen(json));
    }
}

/*
 * Between two syncs, each device that makes a DMA has a record that names it.
 * Only its very first adds to the counter of devices.
 */
static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    AviChecker *checker = opaque;
    AviVerdictState *verdict = &checker->verdict;
    bool used_tables = walk->lookup.flags & AVI_LOOKUP_MADE;
    uint16_t device = request->device;

    if (request->kind == AVI_REQUEST_TRANSLATION || !(page || used_tables)) {
        return;
    }
    verdict->gains[used_tables || request->kind == AVI_REQUEST_TRANSLATED_DMA ?
                   AVI_SEEN_DMAS : AVI_SEEN_UNTRANSLATED]++;
    if (!verdict->has_device_since_sync[device]) {
        record_gain(checker, AVI_SEEN_DEVICES, !verdict->has_device[device],
                    &(AviSource) { AVI_NO_PASID, device });
        verdict->has_device[device] = true;
        verdict->has_device_since_sync[device] = true;
    }
}

static void faulted(void *opaque, const AviFault *fault, AviLogResult result)
{
    /* The later reasons are for commands, which are no requests. */
    ((AviChecker *)opaque)->verdict.gains[AVI_SEEN_FAULTS] +=
        fault->reason < AVI_COMMAND_UNKNOWN;
}

static void command_done(void *opaque, const AviCommand *command)
{
    ((AviChecker *)opaque)->verdict.gains[AVI_SEEN_INVALIDATIONS] +=
        avi_is_invalidation(command);
}

static void register_written(void *opaque, const AviRegisterWrite *write)
{
    AviChecker *checker = opaque;

    checker->verdict.has_enabled_iommu |=
        write->offset == AVI_REG_CONTROL &&
        avi_enabled(checker->iommu, AVI_CONTROL_IOMMU_EN);
}

static void restarted(void *opaque, bool is_restore)
{
    AviChecker *checker = opaque;
    AviRecord record = avi_restart_record(checker->tracer, is_restore);

    checker->verdict.has_enabled_iommu |=
        is_restore && avi_enabled(checker->iommu, AVI_CONTROL_IOMMU_EN);
    avi_add_within_quota(checker, &record, &checker->verdict.restarts);
}

const AviObserver avi_verdict_observer = {
    .translated = translated,
    .faulted = faulted,
    .command_done = command_done,
    .register_written = register_written,
    .restarted = restarted,
};
