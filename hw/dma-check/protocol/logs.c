/*
 * Recovering from an overflow of the event log or the page request log
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

enum { EVENTS, PAGE_REQUESTS, LOG_COUNT };

static const struct {
    const char *name;
    uint64_t enable;    /* in the control register */
    uint64_t overflow;  /* in the status register */
} kinds[LOG_COUNT] = {
    { "event log", AVI_CONTROL_EVENT_LOG_EN, AVI_STATUS_EVENT_OVERFLOW },
    { "page request log", AVI_CONTROL_PPR_LOG_EN, AVI_STATUS_PPR_OVERFLOW },
};

typedef struct Log {
    bool is_stopped;    /* by an overflow, which has not been reported */
    uint64_t since;     /* a run time */
    AviStore enabled;   /* since then */
} Log;

typedef struct Logs {
    AviChecker *checker;
    Log of[LOG_COUNT];
    uint64_t unread;    /* overflow bits, set since the status was last read */
} Logs;

static void appended(Logs *logs, unsigned kind, AviLogResult result)
{
    AviChecker *checker = logs->checker;
    Log *log = &logs->of[kind];
    g_autofree char *title = NULL;

    if (result == AVI_LOG_OVERFLOWED) {
        *log = (Log) { true, avi_run_time(checker) };
        logs->unread |= kinds[kind].overflow;
    } else if (result == AVI_LOGGED) {
        log->is_stopped = false;
    } else if (!log->is_stopped ||
               !avi_enabled(checker->iommu, kinds[kind].enable)) {
        return;
    } else if (log->enabled.kind &&
               (checker->iommu->state.status & kinds[kind].overflow)) {
        title = g_strdup_printf("%s restarted with its overflow set",
                                kinds[kind].name);
    } else if (result == AVI_LOG_OFF &&
               avi_grace_is_over(checker, log->since)) {
        title = g_strdup_printf("%s left stopped after an overflow",
                                kinds[kind].name);
    }

    if (title) {
        log->is_stopped = false;
        avi_report(&(AviFinding) {
            checker, AVI_RULE_LOG_RESTART, title, .store = &log->enabled
        }, "hardware logs nothing until the enable is cleared, the overflow is "
           "cleared, and the enable is set");
    }
}

static void faulted(void *opaque, const AviFault *fault, AviLogResult result)
{
    appended(opaque, EVENTS, result);
}

static void page_requested(void *opaque, const AviSource *source,
                           const uint64_t entry[2], AviLogResult result)
{
    appended(opaque, PAGE_REQUESTS, result);
}

static void register_read(void *opaque, uint64_t offset, uint64_t bytes)
{
    if (offset == AVI_REG_STATUS) {
        ((Logs *)opaque)->unread &= ~bytes;
    }
}

static void register_written(void *opaque, const AviRegisterWrite *write)
{
    Logs *logs = opaque;
    AviChecker *checker = logs->checker;
    uint64_t cleared = write->offset == AVI_REG_STATUS ? write->value : 0;
    bool has_lost_one = false;

    for (unsigned kind = 0; kind < LOG_COUNT; kind++) {
        if (avi_controls_set(checker, write) & kinds[kind].enable) {
            logs->of[kind].enabled = avi_register_store(checker, write);
        }
        /* Whoever has turned a log off is about to restart it in any case. */
        has_lost_one |= (cleared & logs->unread & kinds[kind].overflow) &&
                        avi_enabled(checker->iommu, kinds[kind].enable);
    }
    logs->unread &= ~cleared;
    if (has_lost_one) {
        AviStore store = avi_register_store(checker, write);

        avi_report(&(AviFinding) {
            checker, AVI_RULE_UNSEEN_OVERFLOW,
            "overflow cleared without being read", .store = &store
        }, "the log has stopped, and nothing says so now; write back only what "
           "was read");
    }
}

static void restarted(void *opaque, bool is_restore)
{
    Logs *logs = opaque;

    *logs = (Logs) { logs->checker };
}

const AviCheck avi_check_logs = { sizeof(Logs), {
    .faulted = faulted,
    .page_requested = page_requested,
    .register_read = register_read,
    .register_written = register_written,
    .restarted = restarted,
} };
