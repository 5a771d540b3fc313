/*
 * As much of QEMU's osdep.h as its interval tree and its JSON writer need
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_QEMU_OSDEP_H
#define TESTS_QEMU_OSDEP_H

#include <assert.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>
#include "qemu/compiler.h"
#include "qemu/typedefs.h"

#define qemu_build_assert(condition) assert(condition)

#endif
