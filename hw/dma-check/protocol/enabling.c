/*
 * Turning the IOMMU on: its device table, its first flush, and its features
 *
 * A resume is a reset after which the same device table comes back.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define FEATURES (AVI_CONTROL_EVENT_LOG_EN | AVI_CONTROL_COMMAND_EN |   \
                  AVI_CONTROL_PPR_LOG_EN | AVI_CONTROL_PPR_EN |         \
                  AVI_CONTROL_GT_EN | AVI_CONTROL_GA_EN |               \
                  AVI_CONTROL_EPH_EN | AVI_CONTROL_XT_EN)

typedef struct Setup {
    uint64_t table;
    uint64_t features;  /* all that have been on with that table */
} Setup;

typedef struct Enabling {
    AviChecker *checker;
    bool has_table;
    Setup now, before_reset;
    /* Stores to the control register */
    AviStore last, resumed, unflushed;
    bool has_flushed_devices, has_flushed_pages;
} Enabling;

static void check_table_size(AviChecker *checker, const AviRegisterWrite *write)
{
    uint64_t table = checker->iommu->state.device_table;

    if (table && (~table & AVI_DEVICE_TABLE_PAGES)) {
        AviStore store = avi_register_store(checker, write);

        avi_report(&(AviFinding) {
            checker, AVI_RULE_SMALL_DEVICE_TABLE,
            "device table is smaller than 2 MiB", .store = &store
        }, "it has %" PRIu64 " KiB, and Zen 1 to 5 can fetch the entry just "
           "past it", (avi_get(table, AVI_DEVICE_TABLE_PAGES) + 1) * 4);
    }
}

static void turned_on(Enabling *enabling)
{
    enabling->unflushed = enabling->last;
    enabling->has_flushed_devices = enabling->has_flushed_pages = false;
    if (!enabling->has_table) {
        avi_report(&(AviFinding) {
            enabling->checker, AVI_RULE_BAD_ENABLE,
            "IOMMU turned on without a device table", .store = &enabling->last
        }, "until the base is written, entries are fetched from address 0");
    } else if (enabling->now.table == enabling->before_reset.table) {
        enabling->resumed = enabling->last;
    }
}

static void register_written(void *opaque, const AviRegisterWrite *write)
{
    Enabling *enabling = opaque;
    AviChecker *checker = enabling->checker;
    const AviState *state = &checker->iommu->state;

    if (write->offset == AVI_REG_CONTROL) {
        enabling->last = avi_register_store(checker, write);
    } else if (write->offset == AVI_REG_DEVICE_TABLE) {
        enabling->has_table = true;
        enabling->now = (Setup) { state->device_table };
        if (state->control & AVI_CONTROL_IOMMU_EN) {
            check_table_size(checker, write);
        }
    }
    enabling->now.features |= state->control & FEATURES;
    if (avi_controls_set(checker, write) & AVI_CONTROL_IOMMU_EN) {
        check_table_size(checker, write);
        turned_on(enabling);
    }
}

/* Without INVALIDATE_IOMMU_ALL, a driver flushes each device and domain. */
static void command_done(void *opaque, const AviCommand *command)
{
    Enabling *enabling = opaque;

    enabling->has_flushed_devices |=
        command->opcode == AVI_INVALIDATE_DEVTAB_ENTRY;
    enabling->has_flushed_pages |=
        command->opcode == AVI_INVALIDATE_IOMMU_PAGES &&
        command->range.shift == AVI_WHOLE_RANGE;
    if (command->opcode == AVI_INVALIDATE_IOMMU_ALL ||
        (enabling->has_flushed_devices && enabling->has_flushed_pages)) {
        enabling->unflushed.kind = 0;
    }
}

static void translated(void *opaque, const AviWalk *walk,
                       const AviRequest *request, const AviPage *page)
{
    Enabling *enabling = opaque;
    AviChecker *checker = enabling->checker;
    uint64_t lost = enabling->before_reset.features & ~enabling->now.features;

    if (lost && avi_is_long_ago(checker, &enabling->resumed)) {
        avi_report(&(AviFinding) {
            checker, AVI_RULE_BAD_ENABLE, "controls not restored on resume",
            .store = &enabling->resumed
        }, "control bits 0x%" PRIx64 " were on before the reset, and are not "
           "now", lost);
        enabling->before_reset.features = 0;
    }
    if (avi_is_long_ago(checker, &enabling->unflushed)) {
        avi_report(&(AviFinding) {
            checker, AVI_RULE_UNFLUSHED_ENABLE,
            "IOMMU turned on without a flush", .store = &enabling->unflushed
        }, "its caches may hold what firmware or an earlier kernel left there");
        enabling->unflushed.kind = 0;
    }
}

/* Not before it is fetched, since a driver may set things up in any order. */
static void check_device_entry(Enabling *enabling, const AviWalk *walk,
                               const uint64_t *dte)
{
    AviSource source = {
        AVI_NO_PASID, walk->source.device, avi_get(dte[1], AVI_DTE1_DOMAIN)
    };
    AviFinding finding = {
        enabling->checker, AVI_RULE_DISABLED_FEATURE, NULL, &source,
        .store = &enabling->last
    };

    if ((dte[0] & (AVI_DTE0_PPR | AVI_DTE0_GPRP)) &&
        !avi_walk_enabled(walk, AVI_CONTROL_EPH_EN)) {
        finding.title = "device table entry has PPR or GPRP without EPHEn";
    } else if ((dte[0] & AVI_DTE0_GV) && (dte[0] & AVI_DTE0_TV) &&
               !avi_walk_enabled(walk, AVI_CONTROL_GT_EN)) {
        finding.title = "device table entry has GV without GTEn";
    } else if ((dte[1] & AVI_DTE1_IOTLB) && !walk->walker->ats) {
        finding.title = "device table entry has I without IotlbSup";
        finding.store = NULL;
    } else {
        return;
    }
    avi_report(&finding, "the entry starts 0x%016" PRIx64 " 0x%016" PRIx64,
               dte[0], dte[1]);
}

static void entry_cached(void *opaque, const AviWalk *walk, AviCacheId cache,
                         AviCacheEntry *entry)
{
    if (walk && cache == AVI_CACHE_DTE &&
        (entry->value.words[0] & AVI_DTE0_V)) {
        check_device_entry(opaque, walk, entry->value.words);
    }
}

static void restarted(void *opaque, bool is_restore)
{
    Enabling *enabling = opaque;
    const AviState *state = &enabling->checker->iommu->state;
    Setup before = enabling->has_table ? enabling->now : enabling->before_reset;

    *enabling = (Enabling) {
        enabling->checker, is_restore,
        { state->device_table, state->control & FEATURES },
        is_restore ? (Setup) { 0 } : before
    };
}

const AviCheck avi_check_enabling = { sizeof(Enabling), {
    .register_written = register_written,
    .command_done = command_done,
    .translated = translated,
    .entry_cached = entry_cached,
    .restarted = restarted,
} };
