# SPDX-License-Identifier: GPL-2.0-or-later

project('amdvi-lab-guest', 'c',
        default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2',
                          'debug=false', 'default_library=static'])

add_project_arguments('-D_GNU_SOURCE', '-Wno-missing-field-initializers',
                      '-Wno-unused-parameter', language: 'c')
# The guest has no C library.
add_project_link_arguments('-static', language: 'c')

uapi = '../guest-kernel/src/include/uapi'

libmorsel = library('morsel',
                    'libmorsel/device.c', 'libmorsel/domain.c', 'libmorsel/error.c',
                    'libmorsel/iommufd.c', 'libmorsel/morsel.c', 'libmorsel/passing.c',
                    'libmorsel/pci.c', 'libmorsel/ranges.c', 'libmorsel/type1.c',
                    include_directories: ['libmorsel/include', uapi],
                    install: true)
install_headers('libmorsel/include/morsel.h')
install_headers(uapi / 'linux/morsel.h', subdir: 'linux')

driver_sources = []
foreach name : ['accel', 'counter', 'engine', 'forwarder', 'igb', 'memory', 'nvme', 'nvme-rings',
                'pool', 'probe']
  driver_sources += 'drivers' / name + '.c'
endforeach
drivers = declare_dependency(
  link_with: [libmorsel,
              static_library('drivers', driver_sources, 'server/client.c',
                             include_directories: ['libmorsel/include', '../hw'])],
  include_directories: ['libmorsel/include', 'drivers', 'server', 'tools', '../hw', uapi])

executable('init', 'agent/channel.c', 'agent/command.c', 'agent/init.c', install: true)
foreach name : ['igb-forward', 'iommu-stat', 'morsel-demo', 'morsel-pipeline', 'nvme-client',
                'time-reads']
  executable(name, 'tools' / name + '.c', dependencies: drivers, install: true)
endforeach
foreach name : ['forward', 'iotlb-size', 'nvme', 'traps']
  executable('bench-' + name, 'bench' / name + '.c', dependencies: drivers, install: true)
endforeach
executable('bench-map', 'bench/frames.c', 'bench/map.c', dependencies: drivers, install: true)
executable('device-guard', 'guard/in-use.c', 'guard/main.c', dependencies: drivers, install: true)
executable('iommu-experiment', 'experiments/events.c', 'experiments/experiments.c',
           'experiments/main.c', dependencies: drivers, install: true)
executable('nvme-server', 'server/buffer.c', 'server/connection.c', 'server/main.c',
           dependencies: drivers, install: true)
executable('dma-load', 'load/data.c', 'load/disk.c', 'load/figures.c', 'load/main.c',
           'load/network.c', include_directories: 'selftests', dependencies: drivers, install: true)

checks = static_library('checks', 'selftests/selftest.c', dependencies: drivers)
selftests = []
foreach name : ['accel', 'demand', 'dma', 'edu', 'evict', 'fail-nth', 'flip', 'iommufd',
                'large', 'library', 'main', 'mount', 'nvme', 'object', 'revoke', 'server',
                'shadow', 'states', 'type1', 'uses']
  selftests += 'selftests' / name + '.c'
endforeach
executable('morsel-selftest', selftests, link_with: checks, dependencies: drivers, install: true)
executable('morsel-stress', 'stress/main.c', 'stress/worker.c', include_directories: 'selftests',
           link_with: checks, dependencies: drivers, install: true)
