/*
 * The dma-check object: its properties, its life, and its QMP command
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/qdev-properties.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-amd-iommu.h"
#include "system/qtest.h"
#include "system/runstate.h"
#include "system/tcg.h"
#include "object.h"

#define MAX_GRACE_SECONDS   3600

static bool read_description(DmaCheck *check, Error **errp)
{
    const char *path = check->guest_path;
    g_autoptr(GMappedFile) file = NULL;
    g_autoptr(GError) error = NULL;
    g_autofree char *problem = NULL;

    if (!path || !*path) {
        return true;
    }
    file = g_mapped_file_new(path, false, &error);
    if (file) {
        check->description = avi_parse_description(
            g_mapped_file_get_contents(file), g_mapped_file_get_length(file),
            &problem);
    }
    if (!check->description) {
        error_setg(errp, "cannot use '%s' as the guest's description: %s", path,
                   problem ?: error->message);
    }
    return check->description;
}

static const char *find_conflict(const DmaCheck *check)
{
    if (check->verdict_path && !check->check) {
        return "verdict needs check=on";
    }
    if (check->coverage_path && !(check->check && tcg_enabled())) {
        return "coverage needs check=on and TCG";
    }
    if (check->options.grace_ns > MAX_GRACE_SECONDS * NANOSECONDS_PER_SECOND) {
        return "check-grace-ns must be at most " stringify(MAX_GRACE_SECONDS)
               " seconds";
    }
    if (avi_iommus[0] && (check->check_dma ||
                          DMA_CHECK(avi_iommus[0]->extension)->check_dma)) {
        return "check-dma needs a machine with one IOMMU";
    }
    if (check->check_dma &&
        !(check->check && tcg_enabled() && check->description &&
          check->description->api_functions->len)) {
        return "check-dma needs check=on, TCG, and a guest whose description "
               "has hooks";
    }
    return NULL;
}

static bool prepare(AviExtension *extension, AviDevice *s, Error **errp)
{
    DmaCheck *check = DMA_CHECK(extension);
    const char *conflict;

    if (!read_description(check, errp)) {
        return false;
    }
    conflict = find_conflict(check);
    if (conflict) {
        error_setg(errp, "%s", conflict);
        return false;
    }
    if (check->coverage_path &&
        !dma_check_open_coverage(check->coverage_path, errp)) {
        return false;
    }

    check->device = s;
    check->options.records_windows = s->properties.trace;
    s->options.record_guest |= !!check->verdict_path;
    s->options.check = s->reports_buffers = check->check;
    s->options.check_dma = check->check_dma;
    s->options.grace_ns = check->options.grace_ns;
    extension->setup = g_strdup_printf("%d%d%d %s", check->check, tcg_enabled(),
                                       check->check_dma,
                                       check->guest_path ?: "");
    if (check->verdict_path) {
        check->verdict = avi_open_output(s, "verdict", check->verdict_path,
                                         avi_verdict_header(&s->config,
                                                            &s->options), errp);
    }
    return !check->verdict_path || check->verdict;
}

/* With -no-shutdown, the host ends QEMU only some time after the guest has. */
static void shutting_down(Notifier *notifier, void *data)
{
    DmaCheck *check = container_of(notifier, DmaCheck, at_shutdown);
    ShutdownCause cause = *(ShutdownCause *)data;

    if (shutdown_caused_by_guest(cause)) {
        check->ending = cause == SHUTDOWN_CAUSE_GUEST_SHUTDOWN ?
                        AVI_POWERED_OFF : AVI_CRASHED;
    }
}

static void attach(AviExtension *extension)
{
    DmaCheck *check = DMA_CHECK(extension);
    AviRecord earlier;

    check->guest = avi_attach_guest(check->device->tracer, check->description,
                                    &dma_check_host, check);
    if (!check->check) {
        return;
    }
    check->checker = avi_attach_checker(check->guest, &check->options);
    for (uint64_t i = 0; avi_output_read(check->verdict, i, &earlier); i++) {
        avi_resume_verdict(check->checker, &earlier);
    }
    /* A qtest is its own guest, and has no other way to end. */
    check->ending = qtest_enabled() ? AVI_POWERED_OFF : AVI_CUT_SHORT;
    check->at_shutdown.notify = shutting_down;
    qemu_register_shutdown_notifier(&check->at_shutdown);
    dma_check_count_run_time(check);

    if (tcg_enabled()) {
        dma_check_hook_tcg(check);
        avi_watch_stores(check->checker);
    }
    if (tcg_enabled() && check->description) {
        avi_watch_calls(check->checker);
        avi_attach_mappings(check->checker);
    }
    if (check->check_dma) {
        check->sanitizer = avi_attach_sanitizer(check->checker);
    }
}

static void note_what_was_unchecked(DmaCheck *check, AviOccasion occasion)
{
    AviChecker *checker = check->checker;

    if (occasion == AVI_IN_PASSING || qtest_enabled() ||
        checker->verdict.has_ended) {
        return;
    }
    if (!tcg_enabled()) {
        avi_note_unchecked(checker,
                           "the CPUs' stores, which only TCG can watch "
                           "(use --accel tcg)");
    }
    if (occasion == AVI_CRASHED) {
        avi_note_unchecked(checker, "the rest of the run, since the guest "
                           "crashed or reset the machine");
    } else if (occasion == AVI_CUT_SHORT) {
        avi_note_unchecked(checker, "the rest of the run, since QEMU was ended "
                           "before the guest had finished");
    } else if (!checker->verdict.has_enabled_iommu) {
        avi_note_unchecked(checker, "any DMA, since the guest never switched "
                           "the IOMMU on (look at its command line and its "
                           "configuration)");
    }
}

static void sync_verdict(AviExtension *extension,
                         AmdIommuTracePosition *position)
{
    DmaCheck *check = DMA_CHECK(extension);

    if (check->verdict) {
        avi_sync_verdict(check->checker);
        position->has_verdict_offset = true;
        position->verdict_offset = avi_output_sync(check->verdict);
    }
}

static void end(AviExtension *extension)
{
    DmaCheck *check = DMA_CHECK(extension);

    /* A machine that has migrated is not at its end. */
    if (check->checker && !runstate_check(RUN_STATE_POSTMIGRATE)) {
        note_what_was_unchecked(check, check->ending);
        avi_check_now(check->checker, check->ending);
    }
    if (check->verdict) {
        avi_output_end(check->verdict, avi_sync_verdict(check->checker));
    }
}

AmdIommuCheckStatus *qmp_amd_iommu_check(bool has_final, bool final,
                                         bool has_settled, bool settled,
                                         const char *iommu, Error **errp)
{
    AviOccasion occasion = final ? AVI_SETTLED_FOR_GOOD :
                           settled ? AVI_SETTLED : AVI_IN_PASSING;
    AviDevice *s = avi_find_device(iommu, errp);
    AmdIommuCheckStatus *status;
    DmaCheck *check;

    if (!s) {
        return NULL;
    }
    check = DMA_CHECK(s->extension);
    if (!check->checker) {
        error_setg(errp, "The checker is off");
        return NULL;
    }

    QEMU_LOCK_GUARD(&s->lock);
    note_what_was_unchecked(check, occasion);
    status = g_new0(AmdIommuCheckStatus, 1);
    status->undecided_since_ns = avi_check_now(check->checker, occasion);
    status->has_undecided_since_ns = status->undecided_since_ns != AVI_NEVER;
    status->findings = check->checker->reported.with_repeats;
    status->now_ns = avi_run_time(check->checker);
    status->grace_ns = check->options.grace_ns;
    return status;
}

static const AviProperty properties[] = {
    { DEFINE_PROP_BOOL("check", DmaCheck, check, false),
      "report what a driver fails to invalidate, or does against the rules" },
    { DEFINE_PROP_UINT64("check-grace-ns", DmaCheck, options.grace_ns,
                         AVI_DEFAULT_GRACE_NS),
      "how long a flush may take if no event in the guest makes it due" },
    { DEFINE_PROP_BOOL("check-takeover", DmaCheck, options.expects_takeover,
                       false),
      "expect that another driver may take over, as after a crash" },
    { DEFINE_PROP_BOOL("check-dma", DmaCheck, check_dma, false),
      "also hold devices to what their drivers have mapped" },
    { DEFINE_PROP_BOOL("stop-at-finding", DmaCheck, stop_at_finding, false),
      "stop the machine for gdb at each new finding" },
    { DEFINE_PROP_STRING("verdict", DmaCheck, verdict_path),
      "file to record the checker's findings and totals in" },
    { DEFINE_PROP_STRING("guest", DmaCheck, guest_path),
      "file that describes the guest's kernel, for following its stacks" },
    { DEFINE_PROP_STRING("coverage", DmaCheck, coverage_path),
      "file with a bit for each address at which the kernel's code has run" },
};

static void class_init(ObjectClass *oc, const void *data)
{
    AviExtensionClass *ec = AVI_EXTENSION_CLASS(oc);

    ec->prepare = prepare;
    ec->attach = attach;
    ec->sync = sync_verdict;
    ec->end = end;
    avi_set_properties(DEVICE_CLASS(oc), properties, ARRAY_SIZE(properties));
}

static const TypeInfo types[] = {
    {
        .name = TYPE_DMA_CHECK,
        .parent = TYPE_AVI_EXTENSION,
        .instance_size = sizeof(DmaCheck),
        .class_init = class_init,
    },
};

DEFINE_TYPES(types)
