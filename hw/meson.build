# SPDX-License-Identifier: GPL-2.0-or-later
# The model's core and the checker without QEMU, for their tests and tools. This file is not laid
# over QEMU's tree, which has one of the same name.

project('amdvi-lab-units', 'c',
        default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true'])

add_project_arguments('-Wno-missing-field-initializers', '-Wno-unused-parameter',
                      '-I' + meson.project_source_root() / '..', language: 'c')
glib = dependency('glib-2.0')
fs = import('fs')

# Only the fuzzer needs its comparisons traced, which makes a loop several times slower.
untraced = meson.get_compiler('c').get_supported_arguments('-fno-sanitize=fuzzer-no-link')

subdir('amd-iommu-shared/core')
if get_option('qemu_source') != ''
  subdir('dma-check')
endif
