# SPDX-License-Identifier: GPL-2.0-or-later
# Needs libvfio-user in subprojects/; the build takes it from QEMU's source.

project('vfio-user-accel', 'c',
        default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release',
                          'default_library=static'])

libvfio_user = subproject('libvfio-user').get_variable('libvfio_user_dep')

executable('vfio-user-accel', 'device.c', 'direct.c', 'dma.c',
           c_args: '-Wno-unused-parameter',
           dependencies: [libvfio_user, dependency('zlib')])
