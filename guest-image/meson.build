# SPDX-License-Identifier: GPL-2.0-or-later

project('amdvi-lab-guest', 'c',
        default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2',
                          'debug=false', 'default_library=static'])

add_project_arguments('-D_GNU_SOURCE', '-Wno-missing-field-initializers',
                      '-Wno-unused-parameter', language: 'c')
# The guest has no C library.
static = declare_dependency(link_args: '-static')

uapi = '../guest-kernel/src/include/uapi'

library_sources = []
foreach name : ['device', 'domain', 'error', 'iommufd', 'morsel', 'pager', 'pages', 'passing',
                'pci', 'ranges', 'type1']
  library_sources += 'libmorsel' / name + '.c'
endforeach
libmorsel = static_library('morsel', library_sources,
                           include_directories: ['libmorsel/include', uapi], install: true)
# In a folder of its own, so that -L on the other still gives a program that needs no library.
shared_library('morsel', objects: libmorsel.extract_all_objects(recursive: false), soversion: 1,
               install: true, install_dir: 'lib/shared')
install_headers('libmorsel/include/morsel.h')
install_headers(uapi / 'linux/morsel.h', subdir: 'linux')

driver_sources = []
foreach name : ['accel', 'counter', 'engine', 'forwarder', 'igb', 'igb-control', 'memory', 'nvme',
                'nvme-control', 'nvme-rings', 'pool', 'probe']
  driver_sources += 'drivers' / name + '.c'
endforeach
libdrivers = static_library('morsel-drivers', driver_sources, 'programs/server/client.c',
                            include_directories: ['libmorsel/include', '../hw'], install: true)
subdir('sdk/morsel')
install_data('sdk/morsel.pc', 'sdk/morsel-drivers.pc', install_dir: 'lib/pkgconfig')

liburing = static_library('uring', 'programs/uring.c', include_directories: 'libmorsel/include')

drivers = declare_dependency(
  link_with: [liburing, libdrivers, libmorsel], dependencies: static,
  include_directories: ['libmorsel/include', 'drivers', 'programs', 'programs/server', 'sdk',
                        '../hw', uapi])

executable('init', 'agent/channel.c', 'agent/command.c', 'agent/init.c', 'agent/modules.c',
           'agent/mounts.c', dependencies: static, install: true)
executable('kexec-self', 'agent/kexec-self.c', dependencies: static, install: true)

subdir('programs')
subdir('exercise')
subdir('tests')
subdir('bench')
