/*
 * Putting the checker together
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "dma-check.h"

static const AviCheck *const checks[] = { AVI_CHECK_POINTERS };

static void archive_checker(void *opaque, AviArchive *archive)
{
    AviChecker *checker = opaque;

    /* Or both machines would record what the counters have gained. */
    if (!avi_is_loading(archive)) {
        avi_sync_verdict(checker);
    }
    AVI_ARCHIVE(archive, checker->clock);
    AVI_ARCHIVE(archive, checker->verdict);
    AVI_ARCHIVE(archive, checker->reported);
    avi_archive_table(archive, checker->finding_numbers, NULL, NULL);
    avi_archive_table(archive, checker->causes, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        AviChecker **state = checker->check_states->pdata[i];

        if (state && !checks[i]->observer.free) {
            avi_archive_bytes(archive, state, checks[i]->state_size);
            *state = checker;
        }
    }
}

static void free_checker(void *opaque)
{
    AviChecker *checker = opaque;

    g_hash_table_unref(checker->unchecked);
    g_hash_table_unref(checker->finding_numbers);
    g_hash_table_unref(checker->causes);
    g_ptr_array_unref(checker->check_states);
    g_free(checker);
}

AviChecker *avi_attach_checker(AviGuest *guest, const AviCheckOptions *options)
{
    static const AviObserver observer = {
        .archive = archive_checker,
        .free = free_checker,
    };
    AviChecker *checker = g_new0(AviChecker, 1);

    checker->iommu = guest->iommu;
    checker->tracer = guest->tracer;
    checker->guest = guest;
    checker->options = *options;
    checker->check_states = g_ptr_array_new_with_free_func(g_free);
    checker->unchecked = g_hash_table_new(g_str_hash, g_str_equal);
    checker->finding_numbers = g_hash_table_new(NULL, NULL);
    checker->causes = g_hash_table_new(NULL, NULL);

    avi_observe(checker->iommu, &observer, checker);
    avi_observe(checker->iommu, &avi_verdict_observer, checker);
    avi_attach_tracker(checker);
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        AviChecker **state = g_malloc0(checks[i]->state_size);

        if (state) {
            *state = checker;
        }
        g_ptr_array_add(checker->check_states, state);
        avi_observe(checker->iommu, &checks[i]->observer,
                    state ? (void *)state : checker);
    }
    return checker;
}
