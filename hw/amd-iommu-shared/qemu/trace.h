/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "trace/trace-hw_amd_iommu_shared_qemu.h"
