# SPDX-License-Identifier: GPL-2.0-or-later

# QEMU's interval tree and JSON writer, on our small stand-in for its osdep.h
qemu_source = get_option('qemu_source')
qemu_headers = declare_dependency(include_directories: 'include',
                                  compile_args: ['-idirafter', qemu_source / 'include'])
qemu_utilities = static_library(
  'qemu-utilities', qemu_source / 'util/interval-tree.c', qemu_source / 'util/unicode.c',
  qemu_source / 'qobject/json-writer.c', dependencies: [glib, qemu_headers],
  override_options: ['warning_level=0'])

checker_needs = [core, dma_check, qemu_headers]
checker = declare_dependency(
  sources: dma_check_sources[0],
  link_with: static_library('checker', dma_check_sources, 'checked.c', 'program.c', 'driver.c',
                            link_with: qemu_utilities, dependencies: checker_needs),
  dependencies: checker_needs)

foreach name : ['dma', 'dma-limits', 'findings', 'guest', 'limits', 'pending', 'protocol',
                'triggers', 'unwatched', 'verdict']
  test(name, executable('test-' + name, 'test-' + name + '.c', dependencies: checker,
                        c_args: untraced),
       protocol: 'tap')
endforeach
foreach name : ['device-entries', 'lifetimes', 'mappings']
  test(name, executable('test-' + name, 'test-' + name + '.c', 'core-calls.c',
                        dependencies: checker, c_args: untraced),
       protocol: 'tap')
endforeach

# Configure with -Dc_args=-fsanitize=fuzzer-no-link, so that the libraries are instrumented too.
if meson.get_compiler('c').get_id() == 'clang'
  executable('fuzz', 'fuzz.c', dependencies: checker, link_args: '-fsanitize=fuzzer')
endif
