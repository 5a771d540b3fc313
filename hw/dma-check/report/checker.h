/*
 * What every check shares: the clock, the verdict file, and findings
 *
 * Data: one AviChecker for each IOMMU. Its results go to the verdict file,
 * which has the format of a trace. That has the findings, counters of what was
 * checked, and a record of each thing that could not be.
 *
 * Invariants:
 * - The checker changes no translation, event or counter. It does make the
 *   IOMMU offer the guest more kinds of marker, in AVI_REG_MARKERS.
 * - Deadlines are in run time: see clock.c. Under TCG that leaves out the time
 *   in which a vCPU waits for a host CPU. Under KVM it is host time, for as
 *   long as the machine is not stopped.
 * - Every structure has a limit, so that a guest cannot exhaust the host.
 *   Code that reaches one calls avi_note_unchecked(), and reports no finding.
 *
 * Locks: none of its own. The IOMMU's lock is held for every call.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_REPORT_CHECKER_H
#define DMA_CHECK_REPORT_CHECKER_H

#include <inttypes.h>
#include "../guest/linux/linux.h"
#include "dma-check-rules.h"    /* the build makes it from rules.txt */

typedef enum AviRule { AVI_RULE_IDS, AVI_RULE_COUNT } AviRule;

/* The counters of the verdict file, which docs/trace-format.md explains */
typedef enum AviSeen {
    AVI_SEEN_FINDINGS,
    AVI_SEEN_FAULTS,
    AVI_SEEN_STALE_USES,
    AVI_SEEN_DMAS,
    AVI_SEEN_INVALIDATIONS,
    AVI_SEEN_DEVICES,
    AVI_SEEN_MARKERS,
    AVI_SEEN_STORES,
    AVI_SEEN_UNCHECKED,
    AVI_SEEN_WARNINGS,
    AVI_SEEN_MAPPINGS,
    AVI_SEEN_UNTRANSLATED,
    AVI_SEEN_COUNT,
} AviSeen;

typedef struct AviCheckOptions {
    /* How long a flush may take if no event in the guest will make it due */
    uint64_t grace_ns;
    /* Another kernel may take over the IOMMU, as after a crash: see clock.c. */
    bool expects_takeover;
    /* Whether the trace gets a record of what each invalidation dropped */
    bool records_windows;
} AviCheckOptions;

typedef struct AviVerdictState {
    uint64_t gains[AVI_SEEN_COUNT];     /* since they were last recorded */
    bool has_device[UINT16_MAX + 1];
    bool has_device_since_sync[UINT16_MAX + 1];
    unsigned repeats, warning_repeats, restarts;    /* since the sync */
    uint64_t left_out;
    bool has_enabled_iommu;
    bool has_ended;
} AviVerdictState;

typedef struct AviChecker {
    AviIommu *iommu;
    AviTracer *tracer;
    AviGuest *guest;
    AviCheckOptions options;
    struct AviTracker *tracker;     /* of invalidations */
    GPtrArray *check_states;

    struct {
        bool is_given;              /* by the host, or else virtual time */
        uint64_t run_time;
        uint64_t driver_seen_at;    /* the run time of the last command */
    } clock;

    AviVerdictState verdict;
    GHashTable *unchecked;          /* the texts that have been recorded */

    struct {
        uint64_t with_repeats;      /* not counting warnings */
        unsigned findings, warnings;
        unsigned of_rule[AVI_RULE_COUNT];
        bool has_undescribed;
    } reported;
    GHashTable *finding_numbers;    /* from a finding's identity */
    GHashTable *causes;
} AviChecker;

/*
 * A file that checks some rules, and is named in their rows of rules.txt. Its
 * observer is called after those of the tracer and the tracker.
 *
 * If @state_size is 0, the observer's opaque is the AviChecker. Otherwise it is
 * a zeroed structure of that size. Its first member must be an AviChecker *,
 * which avi_attach_checker() sets. Migration copies its bytes, so it must hold
 * no other pointer. If the observer has a free(), it is not migrated.
 */
typedef struct AviCheck {
    size_t state_size;
    AviObserver observer;
} AviCheck;

extern const AviCheck AVI_CHECKS;

/* clock.c. Run time is virtual time unless the host adds it up with this. */
void avi_add_run_time(AviChecker *checker, uint64_t nanoseconds);
uint64_t avi_run_time(const AviChecker *checker);
/* The earliest virtual time at which the run time can reach @run_time */
uint64_t avi_tick_for_run_time(const AviChecker *checker, uint64_t run_time);
bool avi_grace_is_over(const AviChecker *checker, uint64_t since_run_time);
void avi_note_driver_alive(AviChecker *checker);

/* verdict.c. The header is all that precedes the file's first record. */
GBytes *avi_verdict_header(const AviConfig *config,
                           const AviTraceOptions *options);
void avi_add_to_verdict(void *checker, const AviRecord *record);
/* Leaves @record out if *@used has reached the quota. */
void avi_add_within_quota(AviChecker *checker, const AviRecord *record,
                          unsigned *used);
void avi_record_gains(AviChecker *checker);
/* Also renews the quotas. Returns how many records they have left out. */
uint64_t avi_sync_verdict(AviChecker *checker);
/* Takes each record of a verdict file that this checker is to continue. */
void avi_resume_verdict(AviChecker *checker, const AviRecord *earlier);
/*
 * Makes the run inconclusive. @what is a string constant that says what was not
 * checked, as a noun phrase with no quote or backslash in it.
 */
void avi_note_unchecked(AviChecker *checker, const char *what);
/* Counts DMAs, faults and invalidations, with the checker for its opaque. */
extern const AviObserver avi_verdict_observer;

#endif
