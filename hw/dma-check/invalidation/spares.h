/*
 * A list of freed objects of one size, for reuse
 *
 * The tracker allocates several objects for each page that is mapped, often on
 * another thread than the one that frees them. malloc() is slow at that.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_INVALIDATION_SPARES_H
#define DMA_CHECK_INVALIDATION_SPARES_H

#include <glib.h>

typedef struct AviSpare {
    struct AviSpare *next;
} AviSpare;

static inline void *avi_take_spare(AviSpare **spares, size_t size)
{
    AviSpare *spare = *spares;

    if (!spare) {
        return g_malloc(size);
    }
    *spares = spare->next;
    __builtin_prefetch(spare->next, 1);
    return spare;
}

static inline void avi_keep_spare(AviSpare **spares, void *object)
{
    *(AviSpare *)object = (AviSpare) { *spares };
    *spares = object;
}

static inline void avi_free_spares(AviSpare **spares)
{
    while (*spares) {
        g_free(avi_take_spare(spares, 0));
    }
}

#endif
