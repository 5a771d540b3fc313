/*
 * Trace records
 *
 * docs/tracing.md describes the file. A change to a layout or a number here
 * needs a new AVI_TRACE_VERSION and a reader that still opens the old one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_RECORD_H
#define AVI_RECORD_H

#include "config.h"

#define AVI_TRACE_VERSION   1
#define AVI_RECORD_SIZE     64
#define AVI_NO_CPU          UINT16_MAX

typedef enum AviRecordKind {
    AVI_RECORD_END = 1,     /* the file is complete */
    AVI_RECORD_RESET,
    AVI_RECORD_COMMAND,
    AVI_RECORD_FAULT,
    AVI_RECORD_PAGE_REQUEST,
    AVI_RECORD_TRANSLATION,
    AVI_RECORD_STEP,        /* an entry that the translation before it read */
} AviRecordKind;

/* What became of an event or a page request */
typedef enum AviLogResult {
    AVI_LOGGED,
    AVI_LOG_SUPPRESSED,
    AVI_LOG_OFF,
    AVI_LOG_OVERFLOWED,
    AVI_LOG_UNWRITABLE,
} AviLogResult;

/* The flags of a translation record */
enum {
    AVI_TRANSLATION_WRITE = 1 << 0,
    AVI_TRANSLATION_GUEST = 1 << 1,
    AVI_TRANSLATION_FAULTED = 1 << 2,
};

typedef struct AviRecord {
    uint8_t kind;
    uint8_t code;   /* opcode, event code, AviRequestKind or AviStage */
    uint16_t flags;
    uint16_t device;
    uint16_t domain;
    uint32_t pasid;
    uint16_t cpu;
    uint8_t shift;  /* the range is 2^shift bytes at address; 0 if none */
    uint8_t level;
    uint64_t time;  /* virtual nanoseconds */
    uint64_t address;
    /* All quadwords, so that one loop encodes any of them */
    union {
        uint64_t words[4];
        struct {
            uint64_t raw[2];
            uint64_t dropped_translations;
            uint64_t dropped_others;    /* directories in the low half */
        } command;
        struct {
            uint64_t reason;
            uint64_t entry;
            uint64_t cached;
            uint64_t log_result;
        } fault;
        struct {
            uint64_t raw[2];
            uint64_t log_result;
        } page_request;
        struct {
            uint64_t target;
            uint64_t rights;
            uint64_t table_reads;
        } translation;
        struct {
            uint64_t entry;
        } step;
    };
} AviRecord;

/* Everything that precedes the first record in a file */
GBytes *avi_trace_header(const AviConfig *config);
void avi_encode_record(const AviRecord *record, uint8_t out[AVI_RECORD_SIZE]);

const char *avi_command_name(unsigned opcode);

#endif
