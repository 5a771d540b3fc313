/*
 * The sizes, heads and tails of the command ring and the logs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

static void report_misuse(AviChecker *checker, const AviRegisterWrite *write,
                          const char *title, const AviRing *ring)
{
    AviStore store = avi_register_store(checker, write);

    avi_report(&(AviFinding) {
        checker, AVI_RULE_RING_MISUSE, title, .store = &store
    }, "the ring at 0x%" PRIx64 " has 2^%" PRIu64 " entries",
       ring->base & AVI_ADDRESS, avi_get(ring->base, AVI_RING_ORDER));
}

/* @pointer is the register that software moves: a log's head, or the tail. */
static void check_ring(AviChecker *checker, const AviRegisterWrite *write,
                       const AviRing *ring, uint64_t enable, uint64_t pointer)
{
    uint64_t needed = AVI_CONTROL_IOMMU_EN | enable;

    if (~checker->iommu->state.control & needed) {
        return;
    }
    if ((avi_controls_set(checker, write) & needed) &&
        avi_get(ring->base, AVI_RING_ORDER) < AVI_RING_MIN_ORDER) {
        report_misuse(checker, write, "ring of fewer than 256 entries", ring);
    }
    if (write->offset == pointer &&
        (write->value & AVI_RING_OFFSET) >= avi_ring_size(ring)) {
        report_misuse(checker, write, "head or tail beyond the ring's end",
                      ring);
    }
}

static void check_overrun(AviChecker *checker, const AviRegisterWrite *write,
                          const AviRing *ring)
{
    uint64_t before = avi_ring_wrap(ring, write->old - ring->head);
    uint64_t after = avi_ring_wrap(ring, ring->tail - ring->head);

    /* A tail that is written a byte at a time may seem to go anywhere. */
    if (after < before && !(AVI_RING_OFFSET & ~write->bytes)) {
        AviStore store = avi_register_store(checker, write);

        avi_report(&(AviFinding) {
            checker, AVI_RULE_RING_OVERRUN, "command ring overrun",
            .store = &store
        }, "%" PRIu64 " commands were waiting at 0x%" PRIx64 ", and now %"
           PRIu64 " are", before / AVI_RING_ENTRY_SIZE, ring->head,
           after / AVI_RING_ENTRY_SIZE);
    }
}

static void register_written(void *opaque, const AviRegisterWrite *write)
{
    AviChecker *checker = opaque;
    const AviState *state = &checker->iommu->state;
    bool is_running = state->status & AVI_STATUS_COMMAND_RUN;

    if (is_running && write->offset == AVI_REG_COMMAND_TAIL) {
        check_overrun(checker, write, &state->commands);
    } else if (is_running && (write->offset == AVI_REG_COMMAND_HEAD ||
                              write->offset == AVI_REG_COMMAND_BASE)) {
        report_misuse(checker, write, "command ring moved while it runs",
                      &state->commands);
    }
    check_ring(checker, write, &state->commands, AVI_CONTROL_COMMAND_EN,
               AVI_REG_COMMAND_TAIL);
    check_ring(checker, write, &state->events, AVI_CONTROL_EVENT_LOG_EN,
               AVI_REG_EVENT_HEAD);
    check_ring(checker, write, &state->page_requests, AVI_CONTROL_PPR_LOG_EN,
               AVI_REG_PPR_HEAD);
}

const AviCheck avi_check_rings = {
    .observer.register_written = register_written,
};
