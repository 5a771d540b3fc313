/*
 * Commands that are illegal or undefined, and completion waits out of order
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define LARGEST_SHIFT   52
#define EVERYTHING      AVI_BITS(62, 12)

typedef struct LastWait {
    AviChecker *checker;
    uint64_t address;
    uint64_t value;
} LastWait;

/* One function builds all commands of a kind, so its callers share a cause. */
#define FINDING(checker, rule, title, blamed)                       \
    (&(AviFinding) { checker, rule, title, .command = blamed,       \
                     .cause = g_str_hash(title) })

static void faulted(void *opaque, const AviFault *fault, AviLogResult result)
{
    AviChecker *checker = ((LastWait *)opaque)->checker;
    AviIommu *iommu = checker->iommu;
    AviCommand command;

    /* The ring's head has stayed at it. */
    if (avi_reason_event(fault->reason) == AVI_ILLEGAL_COMMAND_ERROR &&
        avi_read_command(iommu, iommu->state.commands.head, &command)) {
        avi_report(FINDING(checker, AVI_RULE_ILLEGAL_COMMAND, "illegal command",
                           &command),
                   "%s; the ring has halted", avi_reason_text(fault->reason));
    }
}

static void check_wait(LastWait *last, const AviCommand *command)
{
    uint64_t address = command->raw[0] & AVI_WAIT0_ADDRESS;
    uint64_t value = command->raw[1];

    if (address == last->address && value < last->value) {
        avi_report(FINDING(last->checker, AVI_RULE_WAIT_ORDER,
                           "completion wait's value went backwards", command),
                   "it stored 0x%" PRIx64 " after 0x%" PRIx64 ", so a CPU that "
                   "waits for at least a value may return early, or never",
                   value, last->value);
    }
    last->address = address;
    last->value = value;
}

static void command_done(void *opaque, const AviCommand *command)
{
    LastWait *last = opaque;

    if (command->opcode == AVI_COMPLETION_WAIT &&
        (command->raw[0] & AVI_WAIT0_STORE)) {
        check_wait(last, command);
    }
    if (command->range.shift > LARGEST_SHIFT &&
        (command->raw[1] & AVI_CMD1_ADDRESS) != EVERYTHING) {
        avi_report(FINDING(last->checker, AVI_RULE_UNDEFINED_RANGE,
                           "invalidation of an undefined range", command),
                   "a range has at most 2^52 bytes, or is everything, with "
                   "address 0x%" PRIx64, EVERYTHING);
    }
}

/* A new driver counts its waits from the start. */
static void ring_started(void *opaque)
{
    ((LastWait *)opaque)->value = 0;
}

static void restarted(void *opaque, bool is_restore)
{
    ring_started(opaque);
}

const AviCheck avi_check_commands = { sizeof(LastWait), {
    .faulted = faulted,
    .command_done = command_done,
    .ring_started = ring_started,
    .restarted = restarted,
} };
