/*
 * The life of an IOMMU
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "commands.h"

static void power_on(AviIommu *iommu)
{
    const AviRing ring = { avi_put(AVI_RING_ORDER, AVI_RING_MIN_ORDER), 0, 0 };

    iommu->state = (AviState) {
        .control = AVI_CONTROL_COHERENT,
        .commands = ring,
        .events = ring,
        .page_requests = ring,
        .guest_interrupts = ring,
    };
    avi_update_counted_sources(iommu);
}

static void act_as_firmware(AviIommu *iommu)
{
    AviState *state = &iommu->state;
    uint64_t table = iommu->config.firmware_table;

    if (avi_has(iommu, AVI_EFR_EPH)) {
        state->control |= AVI_CONTROL_EPH_EN;
    }
    if (avi_has(iommu, AVI_EFR_PPR)) {
        state->control |= AVI_CONTROL_BLOCK_STOP_MARK;
    }
    if (table) {
        state->device_table = table | AVI_DEVICE_TABLE_PAGES;
        state->control |= AVI_CONTROL_IOMMU_EN;
    }
}

AviIommu *avi_new(const AviConfig *config, const AviHost *host, void *opaque)
{
    AviIommu *iommu = g_new0(AviIommu, 1);

    iommu->config = *config;
    iommu->host = host;
    iommu->opaque = opaque;
    avi_caches_init(&iommu->caches, config->caches, config->seed);
    iommu->walker = (AviWalker) {
        .efr = config->efr,
        .efr2 = config->efr2,
        .ats = config->ats,
        .npcache = config->npcache,
        .state = &iommu->state,
        .caches = &iommu->caches,
        .read = host->read,
        .compare_swap = host->compare_swap,
        .ram = opaque,
    };
    power_on(iommu);
    act_as_firmware(iommu);
    return iommu;
}

void avi_free(AviIommu *iommu)
{
    avi_caches_destroy(&iommu->caches);
    avi_free_observers(iommu);
    g_queue_clear_full(&iommu->delayed_commands, g_free);
    g_free(iommu);
}

void avi_forget_everything(AviIommu *iommu)
{
    AVI_NOTIFY(iommu, caches_ending);
    avi_caches_drop_all(&iommu->caches);
    g_queue_clear_full(&iommu->delayed_commands, g_free);
    AVI_NOTIFY(iommu, counters_ending);
}

void avi_reset(AviIommu *iommu)
{
    avi_forget_everything(iommu);
    power_on(iommu);
    act_as_firmware(iommu);
    AVI_NOTIFY(iommu, restarted, false);
}

void avi_wake(AviIommu *iommu)
{
    avi_forget_everything(iommu);
    power_on(iommu);
    AVI_NOTIFY(iommu, restarted, false);
}

uint64_t avi_next_tick(const AviIommu *iommu)
{
    uint64_t command = avi_next_delayed_command(iommu);
    uint64_t answer = avi_next_answer(iommu);
    uint64_t observer = avi_next_observer_tick(iommu);

    command = MIN(command, answer);
    return MIN(command, observer);
}

void avi_tick(AviIommu *iommu)
{
    uint64_t now = avi_now(iommu);

    while (avi_next_delayed_command(iommu) <= now) {
        avi_run_delayed_command(iommu);
    }
    if (avi_next_answer(iommu) <= now) {
        iommu->state.ats_progress = iommu->state.ats_outcome;
    }
    avi_tick_observers(iommu, now);
}

const AviCache *avi_cache(const AviIommu *iommu, AviCacheId cache)
{
    return iommu->caches.of[cache];
}
