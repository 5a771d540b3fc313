/*
 * Trace records
 *
 * docs/trace-format.md describes the file. A change to a layout or a number
 * here needs a new AVI_TRACE_VERSION and a reader that still opens the old one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_RECORD_H
#define AVI_RECORD_H

#include "../cache/command.h"
#include "../device/config.h"
#include "../formats/counters.h"
#include "../walk/journal.h"

#define AVI_TRACE_MAGIC     "AMDVITRC"
#define AVI_TRACE_VERSION   3
#define AVI_RECORD_SIZE     64
#define AVI_NO_CPU          UINT16_MAX

typedef enum AviRecordKind {
    AVI_RECORD_END = 1,     /* the file is complete */
    AVI_RECORD_RESET,
    AVI_RECORD_COMMAND,
    AVI_RECORD_FAULT,
    AVI_RECORD_PAGE_REQUEST,
    AVI_RECORD_TRANSLATION,

    /* These four belong to the record before them. */
    AVI_RECORD_STEP,        /* an entry that a translation read */
    AVI_RECORD_NESTED_LOOKUP,
    AVI_RECORD_WINDOW,      /* what a command dropped, and how stale */
    AVI_RECORD_PAYLOAD,

    AVI_RECORD_MARKER,
    AVI_RECORD_STACK,
    AVI_RECORD_FINDING,
    AVI_RECORD_REPEAT,      /* of a finding */
    AVI_RECORD_COUNTER,
    AVI_RECORD_RESTORE,
    AVI_RECORD_SYMBOL,
    AVI_RECORD_REGISTER,
    AVI_RECORD_RUN,         /* a fact that bears on the run's result */
} AviRecordKind;

/* In the flags of any record */
#define AVI_NAMES_NO_DOMAIN (1u << 14)
#define AVI_NAMES_NO_DEVICE (1u << 15)

/* In those of a command, above its AviInjection */
#define AVI_COMMAND_STRICT  (1u << 8)

/* Findings are numbered from 1, and those that are warnings from here. */
#define AVI_FIRST_WARNING   0x10000

#define AVI_PAYLOAD_OFFSET  8
#define AVI_PAYLOAD_BYTES   (AVI_RECORD_SIZE - AVI_PAYLOAD_OFFSET)

/* The model's counters, then each cache's evictions */
#define AVI_RECORDED_COUNTERS   (AVI_COUNTER_COUNT + AVI_CACHE_COUNT)

static inline uint64_t avi_pack_lookup(AviLookup lookup)
{
    return lookup.shift | lookup.path << 8 | lookup.flags << 16;
}

static inline AviLookup avi_unpack_lookup(uint64_t word)
{
    return (AviLookup) { word, word >> 8, word >> 16 };
}

static inline uint64_t avi_halves(uint32_t low, uint32_t high)
{
    return (uint64_t)high << 32 | low;
}

/* The flags of a translation record */
enum {
    AVI_TRANSLATION_WRITE = 1 << 0,
    AVI_TRANSLATION_GUEST = 1 << 1,
    AVI_TRANSLATION_FAULTED = 1 << 2,
};

typedef struct AviRecord {
    uint8_t kind;
    uint8_t code;   /* which one of its kind: an opcode, for example */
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
            uint64_t pages_and_directories; /* that it dropped */
            uint64_t others_and_stack;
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
            uint64_t lookup;
        } translation;
        struct {
            uint64_t entry;
        } step;
        struct {
            uint64_t value;
        } reg;
        struct {
            uint64_t live_pages_and_directories;
            uint64_t stale_entries_and_uses;
            uint64_t at_least;  /* nanoseconds, for the longest */
            uint64_t at_most;
        } window;
        struct {
            uint64_t last;
            uint64_t target;
            uint64_t stack;
        } marker;
        struct {
            uint64_t number;
            uint64_t slide;
            uint64_t is_foreign;    /* not the described program's */
        } stack;
        struct {
            uint64_t number;    /* of a stack or finding; a counter's gain */
            uint64_t unused[2];
            uint64_t payload_size;  /* here in every record that has one */
        } other;
    };
} AviRecord;

/* A hundred times the delay of Linux's lazy mode */
#define AVI_DEFAULT_GRACE_NS        UINT64_C(1000000000)

/* What is recorded */
typedef struct AviTraceOptions {
    bool record_guest;  /* callers, and the guest's markers */
    bool ignore_maps;   /* among those markers, all that have a range */
    bool record_translations;
    bool record_registers;
    const char *name;   /* of one IOMMU among several; a plain word */

    /* Only for the file's header, which says how the run was checked */
    bool check;
    bool check_dma;
    uint64_t grace_ns;
} AviTraceOptions;

/* Everything that precedes the first record in a file */
GBytes *avi_trace_header(const AviConfig *config,
                         const AviTraceOptions *options, bool filtered);
/* For a file with other counters than the model's. @counters ends with NULL. */
GBytes *avi_header_with_counters(const AviConfig *config,
                                 const AviTraceOptions *options, bool filtered,
                                 const char *const *counters);

typedef void AviRecordSink(void *opaque, const AviRecord *record);
/* Sends @record, and then @data in as many payload records as it takes. */
void avi_send_with_payload(AviRecordSink *sink, void *opaque, AviRecord *record,
                           const void *data, size_t size);

void avi_encode_record(const AviRecord *record, uint8_t out[AVI_RECORD_SIZE]);
AviRecord avi_decode_record(const uint8_t in[AVI_RECORD_SIZE]);

/* The command that a command record was made from, less what it dropped */
AviCommand avi_recorded_command(const AviRecord *record);

#endif
