/*
 * The logs: of events, of page requests, and of interrupts for guests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "internal.h"

#define POST_TRIES 64

typedef struct LogBits {
    uint64_t run;
    uint64_t interrupt;
    uint64_t overflow;
    unsigned words;     /* of an entry */
} LogBits;

static const LogBits event_bits = {
    AVI_STATUS_EVENT_RUN, AVI_STATUS_EVENT_INT, AVI_STATUS_EVENT_OVERFLOW, 2
};

static const LogBits ppr_bits = {
    AVI_STATUS_PPR_RUN, AVI_STATUS_PPR_INT, AVI_STATUS_PPR_OVERFLOW, 2
};

static const LogBits ga_bits = {
    AVI_STATUS_GA_RUN, AVI_STATUS_GA_INT, AVI_STATUS_GA_OVERFLOW, 1
};

static AviLogResult append(AviIommu *iommu, AviRing *log, const LogBits *bits,
                           const uint64_t *entry)
{
    size_t size = bits->words * sizeof(*entry);
    uint64_t next_tail = avi_ring_wrap(log, log->tail + size);

    /* A restarted log still waits for its overflow to be cleared. */
    if ((iommu->state.status & (bits->run | bits->overflow)) != bits->run) {
        return AVI_LOG_OFF;
    }
    if (next_tail == avi_ring_wrap(log, log->head)) {
        /* Linux restarts a log only if it finds the Run bit clear. */
        avi_set_status(iommu, bits->overflow, bits->run);
        return AVI_LOG_OVERFLOWED;
    }
    if (!iommu->host->write(iommu->opaque, avi_ring_address(log, log->tail),
                            entry, bits->words)) {
        return AVI_LOG_UNWRITABLE;
    }
    AVI_NOTIFY(iommu, logged, avi_ring_address(log, log->tail));
    log->tail = next_tail;
    if (bits == &ga_bits && iommu->state.ga_tail_copy) {
        iommu->host->write(iommu->opaque, iommu->state.ga_tail_copy, &next_tail,
                           1);
    }
    avi_set_status(iommu, bits->interrupt, 0);
    return AVI_LOGGED;
}

static bool is_suppressed(AviIommu *iommu, const AviFault *fault)
{
    AviCacheEntry *dte;
    bool repeated;

    if (fault->never_log || !fault->log_once) {
        return fault->never_log;
    }

    dte = avi_cache_peek(iommu->caches.of[AVI_CACHE_DTE], 0,
                         fault->source.device);
    repeated = dte && dte->has_faulted;
    if (dte) {
        dte->has_faulted = true;
    }
    return repeated;
}

static void latch_hardware_error(AviIommu *iommu, const uint64_t event[2])
{
    AviEventCode code = avi_get(event[0], AVI_EVENT0_CODE);
    AviState *state = &iommu->state;

    if (avi_has(iommu, AVI_EFR_HE) &&
        (code == AVI_DEV_TAB_HARDWARE_ERROR ||
         code == AVI_PAGE_TAB_HARDWARE_ERROR ||
         code == AVI_COMMAND_HARDWARE_ERROR)) {
        state->hw_error[0] = event[0];
        state->hw_error[1] = event[1];
        state->hw_error_status |= state->hw_error_status & AVI_HW_ERROR_VALID ?
                                  AVI_HW_ERROR_OVERFLOW : AVI_HW_ERROR_VALID;
    }
}

void avi_report_fault(AviIommu *iommu, const AviFault *fault)
{
    AviLogResult result = AVI_LOG_SUPPRESSED;
    uint64_t event[2];

    avi_encode_event(fault, event);
    latch_hardware_error(iommu, event);
    if (!is_suppressed(iommu, fault)) {
        result = append(iommu, &iommu->state.events, &event_bits, event);
    }

    if (fault->reason <= AVI_LAST_MEMORY_REASON &&
        !(fault->flags & AVI_FLAG_I)) {
        avi_count(&iommu->walker, AVI_COUNT_ABORTED, &fault->source);
    }
    if (result == AVI_LOGGED) {
        avi_count(&iommu->walker, AVI_COUNT_EVENTS, &fault->source);
    }
    AVI_NOTIFY(iommu, faulted, fault, result);
}

static bool check_page_request(AviWalk *walk, uint64_t address)
{
    if (!avi_fetch_dte(walk, address)) {
        /* Past the table's end is no page fault for these. */
        return walk->fault->reason == AVI_DEVICE_BEYOND_TABLE &&
               avi_fail(walk, AVI_PAGE_REQUEST_NOT_ALLOWED, address);
    }
    if (!avi_check_dte(walk, address)) {
        return false;
    }
    if (!avi_walk_enabled(walk, AVI_CONTROL_PPR_EN) ||
        !(walk->dte[0] & AVI_DTE0_V) ||
        (avi_walk_enabled(walk, AVI_CONTROL_EPH_EN) &&
         !(walk->dte[0] & AVI_DTE0_PPR))) {
        return avi_fail(walk, AVI_PAGE_REQUEST_NOT_ALLOWED, address);
    }
    return true;
}

void avi_request_page(AviIommu *iommu, const AviPageRequest *request)
{
    bool guest = request->pasid != AVI_NO_PASID;
    uint32_t pasid = guest ? request->pasid : 0;
    const uint64_t entry[2] = {
        avi_put(AVI_PPR0_CODE, AVI_PPR_PAGE_REQUEST) |
        avi_put(AVI_PPR0_DEVICE, request->device) |
        avi_put(AVI_PPR0_PASID_15_0, pasid) |
        avi_put(AVI_PPR0_PASID_19_16, pasid >> 16) |
        avi_put(AVI_PPR0_GROUP, request->group) |
        avi_put(AVI_PPR0_LAST, request->last) |
        avi_put(AVI_PPR0_READ, request->read) |
        avi_put(AVI_PPR0_WRITE, request->write) |
        avi_put(AVI_PPR0_EXECUTE, guest && request->execute) |
        avi_put(AVI_PPR0_USER, guest && !request->privileged) |
        avi_put(AVI_PPR0_GN, guest),
        request->address & ~avi_offset_mask(AVI_PAGE_SHIFT),
    };
    AviFault fault;
    AviWalk walk = {
        .walker = &iommu->walker,
        .source = { .pasid = request->pasid, .device = request->device },
        .flags = guest ? AVI_FLAG_GN : 0,
        .fault = &fault,
    };
    AviLogResult result;

    if (!avi_enabled(iommu, AVI_CONTROL_IOMMU_EN)) {
        return;
    }
    if (!check_page_request(&walk, entry[1])) {
        fault.group = avi_get(entry[0], AVI_PPR0_GROUP | AVI_PPR0_LAST);
        avi_report_fault(iommu, &fault);
        return;
    }

    avi_walk_count(&walk, AVI_COUNT_PAGE_REQUESTS);
    result = append(iommu, &iommu->state.page_requests, &ppr_bits, entry);
    AVI_NOTIFY(iommu, page_requested, &walk.source, entry, result);
}

/* A CPU may be changing the same register. */
static bool set_request_bit(AviIommu *iommu, uint64_t address, uint64_t bit)
{
    const AviHost *host = iommu->host;
    uint64_t old;

    for (unsigned tries = 0; tries < POST_TRIES; tries++) {
        if (host->read(iommu->opaque, address, &old, 1) &&
            host->compare_swap(iommu->opaque, address, old, old | bit)) {
            return true;
        }
    }
    return false;
}

/* A running guest would also get a doorbell, which no emulated CPU can take. */
void avi_post_interrupt(AviIommu *iommu, uint16_t device,
                        const AviInterrupt *interrupt)
{
    uint64_t address = interrupt->apic_page + AVI_APIC_REQUESTS +
                       interrupt->vector / 32 * 16;
    uint64_t entry = avi_put(AVI_GA_CODE, AVI_GA_NOT_RUNNING) |
                     avi_put(AVI_GA_DEVICE, device) |
                     avi_put(AVI_GA_TAG, interrupt->tag);

    if (!set_request_bit(iommu, address, AVI_BIT(interrupt->vector % 32))) {
        avi_report_fault(iommu, &(AviFault) {
            AVI_TABLE_UNREADABLE, { AVI_NO_PASID, device }, address, AVI_FLAG_I
        });
    } else if (interrupt->wants_log) {
        append(iommu, &iommu->state.guest_interrupts, &ga_bits, &entry);
    }
}
