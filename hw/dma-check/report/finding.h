/*
 * A finding: the one way in which any check reports
 *
 * A check fills in an AviFinding, adds any further facts, and gives it to
 * avi_report(). That writes it as JSON to the verdict file and to the trace.
 * Apart from its title and a note, it has only numbers, stacks and keywords.
 * The harness puts those into words, in amdvi_lab/trace/facts.py.
 *
 * Findings with the same identity are repeats, and only the first is described.
 * The identity is the rule, title, source and variant, and the stacks of all
 * that is blamed. The harness applies suppressions only later, so the identity
 * must include each stack that a suppression can match.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_REPORT_FINDING_H
#define DMA_CHECK_REPORT_FINDING_H

#include "checker.h"

typedef struct AviMoment {
    uint64_t time;      /* virtual */
    AviCaller caller;
} AviMoment;

typedef enum AviTableKind {
    AVI_TABLE_NONE,
    AVI_TABLE_HOST,
    AVI_TABLE_GUEST,
    AVI_TABLE_GCR3,
    AVI_TABLE_DEVICES,
    AVI_TABLE_INTERRUPTS,
    AVI_TABLE_UNLINKED, /* but hardware may still have a pointer to it */
    AVI_TABLE_REGISTERS,
} AviTableKind;

/* A CPU's store to a table, or to one of the IOMMU's registers */
typedef struct AviStore {
    AviMoment moment;
    uint64_t run_time;
    uint64_t address;   /* of the first word that changed, or a register */
    uint64_t before;
    uint64_t after;
    uint8_t kind;       /* an AviTableKind; 0 if no store is known */
    uint8_t level;
} AviStore;

/* Only @checker, @rule and @title are required. */
typedef struct AviFinding {
    AviChecker *checker;
    AviRule rule;
    const char *title;
    const AviSource *source;
    AviBlock block;             /* the addresses that it concerns */
    uint16_t unnamed;           /* AVI_NAMES_NO_DEVICE, AVI_NAMES_NO_DOMAIN */

    /* What is blamed. avi_add_moment() can add to these. */
    const AviStore *store;
    const AviCommand *command;  /* it need not be a legal one */

    uint64_t variant;
    /* Findings with the same cause are one bug, whatever their rules. */
    uint64_t cause;

    /* private */
    uint64_t identity;
    struct JSONWriter *json;
    unsigned caller_count;
    AviCaller callers[6];
} AviFinding;

/* Records @finding, and frees its facts. @note is a format, or NULL. */
void avi_report(AviFinding *finding, const char *note, ...) G_GNUC_PRINTF(2, 3);
/*
 * Returns false for a repeat, so that a check can skip facts that are slow to
 * gather. What is added after this call is no part of the finding's identity.
 */
bool avi_is_new(AviFinding *finding);

typedef struct AviNumber {
    const char *name;
    uint64_t value;
} AviNumber;

/* Facts are shown in the order in which they are added. */
void avi_add_text(AviFinding *finding, const char *name, const char *text);
void avi_add_number(AviFinding *finding, const char *name, uint64_t number);
/* Does nothing if @moment is NULL. Add first the one that is most to blame. */
void avi_add_moment(AviFinding *finding, const char *name,
                    const AviMoment *moment);
/* A fact with a keyword or NULL, and numbers: { "first", 0 }, { "last", 9 } */
#define AVI_ADD_FACT(finding, name, keyword, ...) \
    avi_add_fact(finding, name, keyword, (AviNumber[]) { __VA_ARGS__, { 0 } })
void avi_add_fact(AviFinding *finding, const char *name, const char *keyword,
                  const AviNumber *numbers);
/* For facts that hold others. The items of an array have NULL for a name. */
void avi_start_object(AviFinding *finding, const char *name);
void avi_end_object(AviFinding *finding);
void avi_start_array(AviFinding *finding, const char *name);
void avi_end_array(AviFinding *finding);
/* A command that has run, and why it did not help: a keyword or a sentence */
void avi_add_command(AviFinding *finding, const AviRecord *command,
                     const char *why);
/* A list of functions, in the form of a recorded stack */
void avi_add_functions(AviFinding *finding, const char *name, uint32_t stack);

/* The current CPU, now. Both unwind its stack, which takes time. */
AviMoment avi_current_moment(AviChecker *checker);
AviStore avi_register_store(AviChecker *checker, const AviRegisterWrite *write);
/* Without any code that was interrupted. Its stack is kept for later. */
AviMoment avi_moment_of(AviView *view);
/* The same for a stack that the current CPU has unwound */
AviMoment avi_moment_with(AviGuest *guest, AviBacktrace *backtrace);

#endif
