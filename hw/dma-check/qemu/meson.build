# SPDX-License-Identifier: GPL-2.0-or-later

dma_check_ss = ss.source_set()
dma_check_ss.add(dma_check, dma_check_sources,
                 files('coverage.c', 'host.c', 'object.c', 'run-time.c', 'tcg-hooks.c'))
specific_ss.add_all(when: ['CONFIG_SYSTEM_ONLY', 'CONFIG_AMD_IOMMU_SHARED'], if_true: dma_check_ss)
