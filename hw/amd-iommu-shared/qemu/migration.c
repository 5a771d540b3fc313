/*
 * amd-iommu-shared: saving and restoring
 *
 * The model's state opens in any later build. What its observers know goes with
 * it, but is loaded only by the same build, and only if the new machine
 * continues the files that it refers to. Otherwise they start anew.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "qapi/error.h"
#include "migration/vmstate.h"
#include "system/runstate.h"
#include "../core/device/archive.h"
#include "../core/device/markers.h"
#include "device.h"

/* Only an observer that wants markers has anything to save. */
static bool is_observed(void *opaque)
{
    AviDevice *s = opaque;

    return avi_wants_markers(s->core);
}

static char *describe_setup(const AviDevice *s)
{
    struct stat build = { 0 };

    stat("/proc/self/exe", &build);
    return g_strdup_printf("%jd %jd %d %s", (intmax_t)build.st_size,
                           (intmax_t)build.st_mtime, s->options.record_guest,
                           s->extension ? s->extension->setup : "");
}

static void take(AviSaved *saved, GBytes *bytes)
{
    size_t size;

    saved->data = g_bytes_unref_to_data(bytes, &size);
    saved->size = size;
}

static int pre_save(void *opaque)
{
    AviDevice *s = opaque;
    g_autofree char *setup = describe_setup(s);

    QEMU_LOCK_GUARD(&s->lock);
    take(&s->saved_model, avi_save(s->core));
    if (is_observed(s)) {
        take(&s->saved_observers, avi_save_observers(s->core, setup));
        s->saved_filtered_out = s->filtered_out;
    }
    return 0;
}

static void drop_saved(void *opaque)
{
    AviDevice *s = opaque;

    g_free(s->saved_model.data);
    g_free(s->saved_observers.data);
    s->saved_model = s->saved_observers = (AviSaved) { 0 };
}

static void load_observers(AviDevice *s)
{
    g_autofree char *setup = describe_setup(s);

    /* After loadvm, they and their files have seen what came since. */
    if (!runstate_check(RUN_STATE_INMIGRATE) || !avi_continues_outputs(s)) {
        return;
    }
    if (avi_load_observers(s->core, setup, s->saved_observers.data,
                           s->saved_observers.size)) {
        avi_hide_restore(s);
    } else if (s->options.check) {
        warn_report(TYPE_AMD_IOMMU_SHARED ": the machine was saved by another "
                    "build or with other options, so the checker starts anew");
    }
}

static bool post_load(void *opaque, int version, Error **errp)
{
    AviDevice *s = opaque;
    const char *problem;

    QEMU_LOCK_GUARD(&s->lock);
    problem = avi_load(s->core, s->saved_model.data, s->saved_model.size);
    if (problem) {
        error_setg(errp, TYPE_AMD_IOMMU_SHARED ": %s", problem);
    } else if (is_observed(s) && s->saved_observers.size) {
        load_observers(s);
    }
    drop_saved(s);
    s->command_due = 0;
    avi_sidecore_renew(s);
    avi_update_shadows(s, NULL);
    avi_schedule_tick(s);
    return !problem;
}

static const VMStateDescription observers_vmstate = {
    .name = TYPE_AMD_IOMMU_SHARED "/observers",
    .version_id = 1,
    .minimum_version_id = 1,
    .needed = is_observed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(saved_observers.size, AviDevice),
        VMSTATE_VBUFFER_ALLOC_UINT32(saved_observers.data, AviDevice, 0, NULL,
                                     saved_observers.size),
        VMSTATE_UINT64(saved_filtered_out, AviDevice),
        VMSTATE_END_OF_LIST()
    },
};

/* @saved_model has a version of its own: see core/device/state.c. */
const VMStateDescription avi_vmstate = {
    .name = TYPE_AMD_IOMMU_SHARED,
    .version_id = 1,
    .minimum_version_id = 1,
    .priority = MIG_PRI_IOMMU,
    .pre_save = pre_save,
    .post_save = drop_saved,
    .post_load_errp = post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(saved_model.size, AviDevice),
        VMSTATE_VBUFFER_ALLOC_UINT32(saved_model.data, AviDevice, 0, NULL,
                                     saved_model.size),
        VMSTATE_TIMER_PTR(command_timer, AviDevice),
        VMSTATE_UINT64_ARRAY(costs, AviDevice, AVI_COST_COUNT),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &observers_vmstate,
        NULL
    },
};
