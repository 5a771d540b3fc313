/*
 * What a one-page invalidation costs, by how much is cached
 *
 * Prints a line for each size: entries, and nanoseconds for each command.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <stdio.h>
#include <time.h>
#include "../tests/machine.h"

#define BATCH   50
#define ROUNDS  4000

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void touch(Machine *machine, unsigned page_number)
{
    AviFault fault;
    AviPage page;

    g_assert(machine_dma(machine, HOST_DEVICE, PAGE(page_number), false, &page,
                         &fault) == AVI_GRANTED);
}

static double measure(unsigned entries)
{
    const uint64_t flush = avi_put(AVI_CMD0_OPCODE,
                                   AVI_INVALIDATE_IOMMU_PAGES) |
                           avi_put(AVI_PAGES0_DOMAIN, HOST_DEVICE);
    g_autoptr(Machine) machine = machine_new(NULL);
    unsigned stride = entries / BATCH;
    uint64_t best = UINT64_MAX;

    /* Every slot leads to the same table, so 1 GiB is mapped. */
    for (unsigned slot = 1; slot < 512; slot++) {
        for (unsigned level = 1; level <= 2; level++) {
            word_at(machine, HOST_TABLE(level))[slot] =
                *word_at(machine, HOST_TABLE(level));
        }
    }
    for (unsigned page = 0; page < entries; page++) {
        touch(machine, page);
    }

    for (unsigned round = 0; round < ROUNDS; round++) {
        uint64_t start = now_ns();

        for (unsigned i = 0; i < BATCH; i++) {
            machine_command(machine, flush, PAGE(i * stride));
        }
        best = MIN(best, now_ns() - start);
        g_assert(avi_cache_size(avi_cache(machine->iommu,
                                          AVI_CACHE_TRANSLATION)) ==
                 entries - BATCH);
        for (unsigned i = 0; i < BATCH; i++) {
            touch(machine, i * stride);
        }
    }
    return (double)best / BATCH;
}

int main(void)
{
    printf("100 %.1f\n", measure(100));
    printf("100000 %.1f\n", measure(100000));
    return 0;
}
