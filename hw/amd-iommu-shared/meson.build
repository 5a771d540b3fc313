# SPDX-License-Identifier: GPL-2.0-or-later

amd_iommu_shared_ss = ss.source_set()
foreach name : fs.read('core/sources.txt').split()
  amd_iommu_shared_ss.add(files('core' / name))
endforeach
amd_iommu_shared_ss.add(files(
  'qemu/ats.c',
  'qemu/board.c',
  'qemu/buffers.c',
  'qemu/debugger.c',
  'qemu/device.c',
  'qemu/dma.c',
  'qemu/extension.c',
  'qemu/features.c',
  'qemu/host.c',
  'qemu/injection.c',
  'qemu/ivrs.c',
  'qemu/machine.c',
  'qemu/marker-port.c',
  'qemu/migration.c',
  'qemu/output.c',
  'qemu/pci-function.c',
  'qemu/properties.c',
  'qemu/qmp.c',
  'qemu/recorder.c',
  'qemu/shadow.c',
  'qemu/sidecore.c',
  'qemu/southbridge.c',
  'qemu/trace-file.c',
))

# GCC would clear and copy our small structures with string instructions, which
# take longer to start than a walk takes.
amd_iommu_shared_ss.add(declare_dependency(
  compile_args: cc.get_supported_arguments(
    '-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign',
    '-mmemcpy-strategy=vector_loop:256:noalign,libcall:-1:noalign')))

# Target-specific, for the APIC.
specific_ss.add_all(when: ['CONFIG_SYSTEM_ONLY', 'CONFIG_AMD_IOMMU_SHARED'],
                    if_true: amd_iommu_shared_ss)
system_ss.add(files('qemu/hmp.c'))
stub_ss.add(files('qemu/check-stub.c', 'qemu/qmp-stub.c'))
