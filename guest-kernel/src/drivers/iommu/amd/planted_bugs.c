// SPDX-License-Identifier: GPL-2.0-only
/*
 * The switch for mistakes that an invalidation checker must catch:
 * amd_iommu.planted_bug=NAME, which root can also set at run time.
 */
#include <linux/moduleparam.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "planted_bugs.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "amd_iommu."

enum planted_bug amd_iommu_planted_bug;

static const char * const names[] = {
	[PLANT_NONE]			= "none",
	[PLANT_NO_FLUSH]		= "no-flush",
	[PLANT_NARROW_RANGE]		= "narrow-range",
	[PLANT_NO_PDE]			= "no-pde",
	[PLANT_NO_DTE_FLUSH]		= "no-dte-flush",
	[PLANT_NO_WAIT]			= "no-wait",
	[PLANT_WRONG_PASID]		= "wrong-pasid",
	[PLANT_NO_ATS_FLUSH]		= "no-ats-flush",
	[PLANT_EARLY_FREE]		= "early-free",
	[PLANT_NO_ALIAS_FLUSH]		= "no-alias-flush",
	[PLANT_WRONG_SIZE]		= "wrong-size",
	[PLANT_NO_GATHER]		= "no-gather",
	[PLANT_NO_ATTACH_WAIT]		= "no-attach-wait",
	[PLANT_NO_GROWTH_WAIT]		= "no-growth-wait",
	[PLANT_UNORDERED_WAITS]		= "unordered-waits",
	[PLANT_SHARED_DOMAIN_ID]	= "shared-domain-id",
	[PLANT_NO_IRT_FLUSH]		= "no-irt-flush",
	[PLANT_TORN_IRTE]		= "torn-irte",
	[PLANT_NO_EPH]			= "no-eph",
	[PLANT_NO_POLL]			= "no-poll",
	[PLANT_WRONG_RIGHTS]		= "wrong-rights",
	[PLANT_EARLY_UNPIN]		= "early-unpin",
	[PLANT_NO_ALIAS_DIRTY]		= "no-alias-dirty",
};

static int set_bug(const char *name, const struct kernel_param *param)
{
	int bug = sysfs_match_string(names, name);

	if (bug < 0)
		return bug;
	WRITE_ONCE(amd_iommu_planted_bug, bug);
	return 0;
}

static int get_bug(char *buf, const struct kernel_param *param)
{
	return sysfs_emit(buf, "%s\n", names[READ_ONCE(amd_iommu_planted_bug)]);
}

module_param_call(planted_bug, set_bug, get_bug, NULL, 0600);
