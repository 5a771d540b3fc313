# SPDX-License-Identifier: GPL-2.0-or-later
# The core on its own, for its tests and tools. QEMU builds the same sources.txt.

core = declare_dependency(
  link_with: static_library('core', fs.read('sources.txt').split(), 'tests/machine.c',
                            dependencies: glib),
  dependencies: glib)

foreach name : ['cache', 'command', 'inspect', 'mappings', 'replay', 'state', 'trace', 'walk']
  test(name, executable('test-' + name, 'tests/test-' + name + '.c', dependencies: core,
                        c_args: untraced),
       protocol: 'tap')
endforeach

foreach name : ['bench-cache', 'replay-trace']
  executable(name, 'tools' / name + '.c', dependencies: core)
endforeach
