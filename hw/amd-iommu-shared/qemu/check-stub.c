/*
 * amd-iommu-shared: the checker's QMP command, in a QEMU that lacks the checker
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-amd-iommu.h"

AmdIommuCheckStatus *qmp_amd_iommu_check(bool has_final, bool final,
                                         bool has_settled, bool settled,
                                         const char *iommu, Error **errp)
{
    error_setg(errp, "The checker is not available in this QEMU");
    return NULL;
}
