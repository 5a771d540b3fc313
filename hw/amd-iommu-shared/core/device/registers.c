/*
 * Registers, and the IOMMU's own interrupts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "commands.h"

#define EVENT_INTERRUPTS    (AVI_STATUS_EVENT_INT | AVI_STATUS_EVENT_OVERFLOW)
#define PPR_INTERRUPTS      (AVI_STATUS_PPR_INT | AVI_STATUS_PPR_OVERFLOW)
#define CLEARED_BY_SOFTWARE                                     \
    (EVENT_INTERRUPTS | PPR_INTERRUPTS | AVI_STATUS_WAIT_INT |  \
     AVI_STATUS_GA_INT | AVI_STATUS_GA_OVERFLOW)

#define RING_BASE   (AVI_ADDRESS | AVI_RING_ORDER)
#define XT_ROUTE    (AVI_XT_LOGICAL | AVI_XT_DEST_LOW | AVI_XT_VECTOR | \
                     AVI_XT_ARBITRATED | AVI_XT_DEST_HIGH)

typedef struct Register {
    uint64_t offset;
    size_t state_offset;
    uint64_t feature;       /* without which it does not exist */
    uint64_t writable;
    uint64_t write_1_clears;
} Register;

#define REGISTER(name, field, ...) \
    { AVI_REG_##name, offsetof(AviState, field), __VA_ARGS__ }

/* The busiest come first. */
static const Register registers[] = {
    REGISTER(COMMAND_TAIL, commands.tail, .writable = AVI_RING_OFFSET),
    REGISTER(COMMAND_HEAD, commands.head, .writable = AVI_RING_OFFSET),
    REGISTER(COMMAND_BASE, commands.base, .writable = RING_BASE),
    REGISTER(STATUS, status, .write_1_clears = CLEARED_BY_SOFTWARE),
    REGISTER(CONTROL, control, .writable = UINT64_MAX),
    REGISTER(EVENT_TAIL, events.tail, .writable = AVI_RING_OFFSET),
    REGISTER(EVENT_HEAD, events.head, .writable = AVI_RING_OFFSET),
    REGISTER(EVENT_BASE, events.base, .writable = RING_BASE),
    REGISTER(DEVICE_TABLE, device_table,
             .writable = AVI_ADDRESS | AVI_DEVICE_TABLE_PAGES),
    REGISTER(EXCLUSION_BASE, exclusion_base,
             .writable = AVI_ADDRESS | AVI_EXCLUSION_ENABLE |
                         AVI_EXCLUSION_ALLOW),
    REGISTER(EXCLUSION_LIMIT, exclusion_limit, .writable = AVI_ADDRESS),
    REGISTER(PPR_TAIL, page_requests.tail, AVI_EFR_PPR, AVI_RING_OFFSET),
    REGISTER(PPR_HEAD, page_requests.head, AVI_EFR_PPR, AVI_RING_OFFSET),
    REGISTER(PPR_BASE, page_requests.base, AVI_EFR_PPR, RING_BASE),
    REGISTER(GA_TAIL, guest_interrupts.tail, AVI_EFR_GAM, AVI_GA_OFFSET),
    REGISTER(GA_HEAD, guest_interrupts.head, AVI_EFR_GAM, AVI_GA_OFFSET),
    REGISTER(GA_BASE, guest_interrupts.base, AVI_EFR_GAM, RING_BASE),
    REGISTER(GA_TAIL_COPY, ga_tail_copy, AVI_EFR_GAM, AVI_GA_TAIL_ADDRESS),
    REGISTER(HW_ERROR_0, hw_error[0], AVI_EFR_HE, UINT64_MAX),
    REGISTER(HW_ERROR_1, hw_error[1], AVI_EFR_HE, UINT64_MAX),
    REGISTER(HW_ERROR_STATUS, hw_error_status, AVI_EFR_HE,
             .write_1_clears = AVI_HW_ERROR_VALID | AVI_HW_ERROR_OVERFLOW),
    REGISTER(XT_EVENT, xt_event, AVI_EFR_XT, XT_ROUTE),
    REGISTER(XT_PPR, xt_ppr, AVI_EFR_XT, XT_ROUTE),
    REGISTER(XT_GA, xt_ga, AVI_EFR_XT, XT_ROUTE),
};

/* The control bits of an absent feature stay zero. */
static uint64_t implemented_controls(const AviIommu *iommu)
{
    static const struct {
        uint64_t feature;
        uint64_t controls;
    } optional[] = {
        { AVI_EFR_PPR, AVI_CONTROL_PPR_LOG_EN | AVI_CONTROL_PPR_INT_EN |
                       AVI_CONTROL_PPR_EN | AVI_CONTROL_BLOCK_STOP_MARK },
        { AVI_EFR_GT, AVI_CONTROL_GT_EN },
        { AVI_EFR_GA_DIS, AVI_CONTROL_GA_UPDATE_DIS },
        { AVI_EFR_GD_DIS, AVI_CONTROL_GD_UPDATE_DIS },
        { AVI_EFR_GAM, AVI_CONTROL_GAM_EN | AVI_CONTROL_GA_LOG_EN |
                       AVI_CONTROL_GA_INT_EN },
        { AVI_EFR_GA, AVI_CONTROL_GA_EN },
        { AVI_EFR_US, AVI_CONTROL_PRIV_ABORT },
        { AVI_EFR_EPH, AVI_CONTROL_EPH_EN },
        { AVI_EFR_XT, AVI_CONTROL_XT_EN | AVI_CONTROL_INTCAP_XT_EN },
    };
    uint64_t controls = AVI_CONTROL_BASIC | AVI_CONTROL_IRT_CACHE_DIS;

    for (size_t i = 0; i < G_N_ELEMENTS(optional); i++) {
        if (avi_has(iommu, optional[i].feature)) {
            controls |= optional[i].controls;
        }
    }
    if (iommu->config.efr2 & AVI_EFR2_GCR3_TRP) {
        controls |= AVI_CONTROL_GCR3_TRP;
    }
    if (iommu->config.efr2 & AVI_EFR2_INT_2K) {
        controls |= avi_put(AVI_CONTROL_INT_2K, 1);
    }
    return controls;
}

static uint64_t asserted_interrupts(uint64_t control, uint64_t status)
{
    return status &
           ((control & AVI_CONTROL_EVENT_INT_EN ? EVENT_INTERRUPTS : 0) |
            (control & AVI_CONTROL_PPR_INT_EN ? PPR_INTERRUPTS : 0) |
            (control & AVI_CONTROL_GA_INT_EN ? AVI_STATUS_GA_INT : 0) |
            (control & AVI_CONTROL_WAIT_INT_EN ? AVI_STATUS_WAIT_INT : 0));
}

static void send_interrupt(AviIommu *iommu, uint64_t xt_route)
{
    AviInterrupt route = {
        .destination = avi_get(xt_route, AVI_XT_DEST_LOW) |
                       avi_get(xt_route, AVI_XT_DEST_HIGH) << 24,
        .vector = avi_get(xt_route, AVI_XT_VECTOR),
        .type = avi_get(xt_route, AVI_XT_ARBITRATED),
        .logical = xt_route & AVI_XT_LOGICAL,
    };
    bool routed = avi_enabled(iommu, AVI_CONTROL_INTCAP_XT_EN);

    iommu->host->interrupt(iommu->opaque, routed ? &route : NULL);
}

/* A source interrupts once, and again only after software has cleared it. */
static void send_new_interrupts(AviIommu *iommu, uint64_t asserted_before)
{
    const AviState *state = &iommu->state;
    uint64_t rising = asserted_interrupts(state->control, state->status) &
                      ~asserted_before;

    if (rising & (EVENT_INTERRUPTS | AVI_STATUS_WAIT_INT)) {
        send_interrupt(iommu, state->xt_event);
    }
    if (rising & PPR_INTERRUPTS) {
        send_interrupt(iommu, state->xt_ppr);
    }
    if (rising & AVI_STATUS_GA_INT) {
        send_interrupt(iommu, state->xt_ga);
    }
}

void avi_set_status(AviIommu *iommu, uint64_t set, uint64_t clear)
{
    AviState *state = &iommu->state;
    uint64_t asserted = asserted_interrupts(state->control, state->status);

    state->status = (state->status & ~clear) | set;
    send_new_interrupts(iommu, asserted);
}

static uint64_t rings_enabled(uint64_t control)
{
    if (!(control & AVI_CONTROL_IOMMU_EN)) {
        return 0;
    }
    return (control & AVI_CONTROL_COMMAND_EN ? AVI_STATUS_COMMAND_RUN : 0) |
           (control & AVI_CONTROL_EVENT_LOG_EN ? AVI_STATUS_EVENT_RUN : 0) |
           (control & AVI_CONTROL_PPR_LOG_EN ? AVI_STATUS_PPR_RUN : 0) |
           (control & AVI_CONTROL_GA_LOG_EN ? AVI_STATUS_GA_RUN : 0);
}

static void control_written(AviIommu *iommu, uint64_t old)
{
    AviState *state = &iommu->state;
    uint64_t changed;

    state->control &= implemented_controls(iommu);

    /* A ring that has stopped itself stays so until its enable is cycled. */
    changed = rings_enabled(old) ^ rings_enabled(state->control);
    state->status = (state->status & ~changed) |
                    (changed & rings_enabled(state->control));
    send_new_interrupts(iommu, asserted_interrupts(old, state->status));
    if (changed & AVI_STATUS_COMMAND_RUN) {
        state->ats_progress = AVI_ATS_UNSENT;
    }
    if (changed & state->status & AVI_STATUS_COMMAND_RUN) {
        AVI_NOTIFY(iommu, ring_started);
    }

    if ((old ^ state->control) &
        (AVI_CONTROL_IOMMU_EN | AVI_CONTROL_GA_EN | AVI_CONTROL_XT_EN |
         AVI_CONTROL_GAM_EN | AVI_CONTROL_INT_2K)) {
        iommu->host->interrupts_invalidated(iommu->opaque);
    }
}

static void register_written(AviIommu *iommu, uint64_t offset, uint64_t old)
{
    AviState *state = &iommu->state;

    switch (offset) {
    case AVI_REG_CONTROL:
        control_written(iommu, old);
        break;
    case AVI_REG_COMMAND_TAIL:
        AVI_NOTIFY(iommu, commands_queued, old);
        break;
    case AVI_REG_COMMAND_BASE:
        state->commands.head = state->commands.tail = 0;
        break;
    case AVI_REG_EVENT_BASE:
        state->events.head = state->events.tail = 0;
        break;
    case AVI_REG_PPR_BASE:
        state->page_requests.head = state->page_requests.tail = 0;
        break;
    case AVI_REG_GA_BASE:
        state->guest_interrupts.head = state->guest_interrupts.tail = 0;
        break;
    default:
        if (offset >= AVI_REG_PC_FIRST) {
            avi_update_counted_sources(iommu);
        }
    }
}

/* Returns the storage of the quadword at @offset, and its masks in @found. */
static uint64_t *find_register(AviIommu *iommu, uint64_t offset,
                               Register *found)
{
    for (size_t i = 0; i < G_N_ELEMENTS(registers); i++) {
        const Register *reg = &registers[i];

        if (reg->offset == offset &&
            (!reg->feature || avi_has(iommu, reg->feature))) {
            *found = *reg;
            return (uint64_t *)((char *)&iommu->state + reg->state_offset);
        }
    }
    *found = (Register) { 0 };
    return avi_pc_register(iommu, offset, &found->writable);
}

static uint64_t bytes_accessed(uint64_t offset, unsigned size)
{
    return avi_offset_mask(size * 8) << (offset % 8 * 8);
}

bool avi_read_register(AviIommu *iommu, uint64_t offset, unsigned size,
                       uint64_t *value)
{
    uint64_t aligned = offset - offset % 8;
    Register reg;
    uint64_t *storage = find_register(iommu, aligned, &reg);
    uint64_t word;

    if (storage) {
        word = *storage;
        AVI_NOTIFY(iommu, register_read, aligned, bytes_accessed(offset, size));
    } else if (aligned == AVI_REG_EFR) {
        word = iommu->config.efr;
    } else if (aligned == AVI_REG_EFR2) {
        word = iommu->config.efr2;
    } else if (aligned == AVI_REG_PC_CONFIG && avi_has(iommu, AVI_EFR_PC)) {
        word = avi_put(AVI_PC_CONFIG_BANKS, AVI_PC_BANKS) |
               avi_put(AVI_PC_CONFIG_COUNTERS, AVI_PC_PER_BANK);
    } else if (aligned == AVI_REG_MARKERS) {
        word = avi_marker_register(iommu);
        iommu->guest_knows_markers = true;
    } else {
        *value = 0;
        return false;
    }
    *value = avi_get(word, bytes_accessed(offset, size));
    return true;
}

bool avi_write_register(AviIommu *iommu, uint64_t offset, unsigned size,
                        uint64_t value)
{
    uint64_t aligned = offset - offset % 8;
    uint64_t bytes = bytes_accessed(offset, size);
    uint64_t written = avi_put(bytes, value);
    Register reg;
    uint64_t *storage = find_register(iommu, aligned, &reg);
    uint64_t old;

    if (!storage) {
        return false;
    }
    old = *storage;
    *storage &= ~(bytes & reg.writable) & ~(written & reg.write_1_clears);
    *storage |= written & reg.writable;
    register_written(iommu, aligned, old);
    AVI_NOTIFY(iommu, register_written,
               &(AviRegisterWrite) { aligned, bytes, written, old });
    return true;
}
