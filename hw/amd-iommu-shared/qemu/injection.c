/*
 * amd-iommu-shared: fault injection
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-amd-iommu.h"
#include "system/runstate.h"
#include "device.h"

void avi_end_injection(AviDevice *s)
{
    AviInjectionPlan plan = avi_inject(s->core, (AviInjectionPlan) { 0 });

    /* A machine that has migrated is not at its end. */
    if (plan.injection && !plan.has_struck &&
        !runstate_check(RUN_STATE_POSTMIGRATE)) {
        warn_report(TYPE_AMD_IOMMU_SHARED ": no fault was injected: the guest "
                    "sent too few invalidations that it applies to");
    }
}

void qmp_amd_iommu_inject(const char *fault, const char *iommu, Error **errp)
{
    AviDevice *s = avi_find_device(iommu, errp);
    AviInjectionPlan plan;
    const char *problem;

    if (!s) {
        return;
    }
    plan.delay_ns = s->properties.inject_delay_ns;
    problem = avi_parse_injection(fault, &plan);
    if (problem) {
        error_setg(errp, "Cannot inject '%s': %s", fault, problem);
        return;
    }

    QEMU_LOCK_GUARD(&s->lock);
    avi_inject(s->core, plan);
}
