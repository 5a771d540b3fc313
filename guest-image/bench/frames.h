/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which physical frames a buffer has, on which VFIO's cost depends. */
#ifndef FRAMES_H
#define FRAMES_H

#include <stdint.h>

/* Or -1, since only root is told frame numbers */
int64_t count_contiguous_runs(const char *buffer, uint64_t size);

/*
 * Takes pages by @fault_in until the next ones come from whole blocks, so that what a
 * boot has left on the free lists decides nothing.
 */
void hold_fragments(void (*fault_in)(char *page));
void release_fragments(void);

#endif
