/*
 * The command ring
 *
 * A command drops what it names and nothing else. Hardware may drop more, but
 * a driver that relies on that is wrong, and should fail here.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "walk.h"

#define WHOLE_RANGE 64

/* A command, decoded */
typedef struct Command {
    uint64_t raw[2];
    AviSource source;   /* the PASID only with GN */
    AviBlock range;     /* shift 0 if it has none */
    uint32_t dropped[AVI_CACHE_COUNT];
} Command;

typedef struct CommandType {
    const char *name;
    uint64_t fields[2];     /* all other bits are reserved */
    uint64_t feature;
    bool invalidates;
    /* Returns false if the completion could not be stored. */
    bool (*run)(AviIommu *iommu, Command *command);
} CommandType;

static AviBlock decode_range(uint64_t word)
{
    return avi_block(0, word, word & AVI_CMD1_SIZE ? avi_encoded_shift(word) :
                                                     AVI_PAGE_SHIFT);
}

static uint32_t pasid_if_guest(const Command *command, uint32_t pasid)
{
    return command->raw[1] & AVI_CMD1_GN ? pasid : AVI_NO_PASID;
}

/* The device's entry as its requests would see it; false if that is invalid. */
static bool peek_dte(AviIommu *iommu, uint16_t device, AviWalk *walk)
{
    AviCacheEntry *cached = avi_cache_peek(iommu->caches[AVI_CACHE_DEVICE], 0,
                                           device);

    *walk = (AviWalk) { .iommu = iommu };
    if (cached) {
        memcpy(walk->dte, cached->value.words, sizeof(walk->dte));
    } else {
        avi_read_dte(iommu, device, walk->dte);
    }
    return walk->dte[0] & AVI_DTE0_V;
}

static bool completion_wait(AviIommu *iommu, Command *command)
{
    uint64_t word = command->raw[0];

    /* Commands run one at a time, so every earlier one has finished. */
    if ((word & AVI_WAIT0_STORE) &&
        !iommu->host->write(iommu->opaque, word & AVI_WAIT0_ADDRESS,
                            &command->raw[1], 1)) {
        return false;
    }
    if (word & AVI_WAIT0_INTERRUPT) {
        avi_set_status(iommu, AVI_STATUS_WAIT_INT, 0);
    }
    return true;
}

static bool invalidate_dte(AviIommu *iommu, Command *command)
{
    command->dropped[AVI_CACHE_DEVICE] =
        avi_cache_drop_within(iommu->caches[AVI_CACHE_DEVICE],
                              avi_block(0, command->source.device, 0));
    iommu->host->interrupts_invalidated(iommu->opaque);
    return true;
}

/* A large page goes if all of it is named; a directory, if any of it is. */
static void drop_range(AviIommu *iommu, Command *command, uint64_t tag,
                       AviBlock range, bool directories)
{
    range.tag = tag;
    command->dropped[AVI_CACHE_TRANSLATION] +=
        avi_cache_drop_within(iommu->caches[AVI_CACHE_TRANSLATION], range);
    if (directories) {
        command->dropped[AVI_CACHE_DIRECTORY] +=
            avi_cache_drop_overlapping(iommu->caches[AVI_CACHE_DIRECTORY],
                                       range);
    }
}

static void drop_tags(AviIommu *iommu, Command *command, AviCacheId cache,
                      uint64_t first, uint64_t last)
{
    command->dropped[cache] += avi_cache_drop_tags(iommu->caches[cache], first,
                                                   last);
}

/* Any guest entry of the domain may rest on the host range, so they all go. */
static void drop_host_range(AviIommu *iommu, Command *command, AviBlock range,
                            bool directories)
{
    uint16_t domain = command->source.domain;
    uint64_t first = avi_guest_tag(domain, 0);
    uint64_t last = avi_guest_tag(domain, avi_offset_mask(AVI_PASID_BITS));

    drop_range(iommu, command, avi_host_tag(domain), range, directories);

    /* Spares the common case a search that grows with the cache. */
    if (!iommu->has_guest_entries[domain]) {
        return;
    }
    drop_tags(iommu, command, AVI_CACHE_TRANSLATION, first, last);
    if (directories) {
        drop_tags(iommu, command, AVI_CACHE_DIRECTORY, first, last);
        drop_tags(iommu, command, AVI_CACHE_GCR3, first, last);
        iommu->has_guest_entries[domain] = false;
    }
}

static bool invalidate_pages(AviIommu *iommu, Command *command)
{
    AviSource *source = &command->source;
    bool directories = command->raw[1] & AVI_CMD1_PDE;
    uint64_t tag;

    source->device = 0;
    source->domain = avi_get(command->raw[0], AVI_PAGES0_DOMAIN);
    source->pasid = pasid_if_guest(command,
                                   avi_get(command->raw[0], AVI_PAGES0_PASID));
    command->range = decode_range(command->raw[1]);
    avi_count(iommu, AVI_COUNT_PAGE_INVALIDATIONS, source);

    if (source->pasid == AVI_NO_PASID) {
        drop_host_range(iommu, command, command->range, directories);
        return true;
    }

    tag = avi_guest_tag(source->domain, source->pasid);
    drop_range(iommu, command, tag, command->range, directories);
    if (directories && command->range.shift == WHOLE_RANGE) {
        drop_tags(iommu, command, AVI_CACHE_GCR3, tag, tag);
    }
    return true;
}

static bool invalidate_device(AviIommu *iommu, Command *command)
{
    AviSource *source = &command->source;
    uint64_t word = command->raw[0];
    AviWalk walk;

    source->pasid = pasid_if_guest(command,
                                   avi_get(word, AVI_IOTLB0_PASID_7_0) |
                                   avi_get(word, AVI_IOTLB0_PASID_15_8) << 8 |
                                   avi_get(word, AVI_IOTLB0_PASID_19_16) << 16);
    command->range = decode_range(command->raw[1]);
    iommu->host->invalidate_device(iommu->opaque, source->device, source->pasid,
                                   command->range);

    /* Under GIOV the device knows PASID 0's translations as having none. */
    if (source->pasid == 0 && peek_dte(iommu, source->device, &walk) &&
        avi_dte_has_giov(&walk)) {
        iommu->host->invalidate_device(iommu->opaque, source->device,
                                       AVI_NO_PASID, command->range);
    }
    return true;
}

static bool invalidate_interrupts(AviIommu *iommu, Command *command)
{
    drop_tags(iommu, command, AVI_CACHE_INTERRUPT, command->source.device,
              command->source.device);
    iommu->host->interrupts_invalidated(iommu->opaque);
    return true;
}

/* The hint is not taken, but the invalidation is mandatory. */
static bool prefetch(AviIommu *iommu, Command *command)
{
    unsigned count = MAX(avi_get(command->raw[0], AVI_PREFETCH0_COUNT), 1);
    AviBlock range = decode_range(command->raw[1]);
    AviWalk walk;

    command->range = range;
    if (!(command->raw[1] & AVI_PREFETCH1_INVAL) ||
        !peek_dte(iommu, command->source.device, &walk)) {
        return true;
    }

    command->source.domain = avi_get(walk.dte[1], AVI_DTE1_DOMAIN);
    do {
        drop_host_range(iommu, command, range, false);
        range.address = avi_block_last(range) + 1;
    } while (--count && range.address);
    return true;
}

static bool complete_page_request(AviIommu *iommu, Command *command)
{
    AviSource *source = &command->source;
    uint32_t pasid;
    AviWalk walk;

    source->pasid = pasid_if_guest(command,
                                   avi_get(command->raw[0], AVI_CMD0_PASID));
    pasid = source->pasid;
    if (avi_enabled(iommu, AVI_CONTROL_EPH_EN) &&
        !(peek_dte(iommu, source->device, &walk) &&
          (walk.dte[0] & AVI_DTE0_GPRP))) {
        pasid = AVI_NO_PASID;
    }
    iommu->host->page_response(iommu->opaque, source->device, pasid,
                               avi_get(command->raw[1], AVI_COMPLETE1_GROUP),
                               avi_get(command->raw[1],
                                       AVI_COMPLETE1_RESPONSE));
    return true;
}

static bool invalidate_all(AviIommu *iommu, Command *command)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        command->dropped[id] = avi_cache_drop_all(iommu->caches[id]);
    }
    iommu->host->interrupts_invalidated(iommu->opaque);
    return true;
}

#define RANGE_FIELDS (AVI_CMD1_SIZE | AVI_CMD1_GN | AVI_CMD1_ADDRESS)

static const CommandType command_types[] = {
    [AVI_COMPLETION_WAIT] = {
        .name = "COMPLETION_WAIT",
        .fields = { AVI_WAIT0_STORE | AVI_WAIT0_INTERRUPT | AVI_WAIT0_FENCE |
                    AVI_WAIT0_ADDRESS, UINT64_MAX },
        .run = completion_wait,
    },
    [AVI_INVALIDATE_DEVTAB_ENTRY] = {
        .name = "INVALIDATE_DEVTAB_ENTRY",
        .fields = { AVI_CMD0_DEVICE },
        .invalidates = true,
        .run = invalidate_dte,
    },
    [AVI_INVALIDATE_IOMMU_PAGES] = {
        .name = "INVALIDATE_IOMMU_PAGES",
        .fields = { AVI_PAGES0_PASID | AVI_PAGES0_DOMAIN,
                    RANGE_FIELDS | AVI_CMD1_PDE },
        .invalidates = true,
        .run = invalidate_pages,
    },
    [AVI_INVALIDATE_IOTLB_PAGES] = {
        .name = "INVALIDATE_IOTLB_PAGES",
        .fields = { AVI_CMD0_DEVICE | AVI_IOTLB0_QUEUE | AVI_IOTLB0_PASID_7_0 |
                    AVI_IOTLB0_PASID_15_8 | AVI_IOTLB0_PASID_19_16,
                    RANGE_FIELDS },
        .invalidates = true,
        .run = invalidate_device,
    },
    [AVI_INVALIDATE_INTERRUPT_TABLE] = {
        .name = "INVALIDATE_INTERRUPT_TABLE",
        .fields = { AVI_CMD0_DEVICE },
        .invalidates = true,
        .run = invalidate_interrupts,
    },
    [AVI_PREFETCH_IOMMU_PAGES] = {
        .name = "PREFETCH_IOMMU_PAGES",
        .fields = { AVI_CMD0_DEVICE | AVI_PREFETCH0_COUNT | AVI_CMD0_PASID,
                    RANGE_FIELDS | AVI_PREFETCH1_INVAL },
        .feature = AVI_EFR_PREF,
        .run = prefetch,
    },
    [AVI_COMPLETE_PPR_REQUEST] = {
        .name = "COMPLETE_PPR_REQUEST",
        .fields = { AVI_CMD0_DEVICE | AVI_CMD0_PASID,
                    AVI_CMD1_GN | AVI_COMPLETE1_GROUP |
                    AVI_COMPLETE1_RESPONSE },
        .feature = AVI_EFR_PPR,
        .run = complete_page_request,
    },
    [AVI_INVALIDATE_IOMMU_ALL] = {
        .name = "INVALIDATE_IOMMU_ALL",
        .feature = AVI_EFR_IA,
        .invalidates = true,
        .run = invalidate_all,
    },
};

const char *avi_command_name(unsigned opcode)
{
    return opcode < G_N_ELEMENTS(command_types) ? command_types[opcode].name :
                                                  NULL;
}

static bool is_supported(const AviIommu *iommu, AviOpcode opcode,
                         const Command *command)
{
    uint64_t feature = command_types[opcode].feature;

    if (opcode == AVI_INVALIDATE_IOTLB_PAGES && !iommu->config.ats) {
        return false;
    }
    if (opcode == AVI_INVALIDATE_IOMMU_PAGES &&
        (command->raw[1] & AVI_CMD1_GN)) {
        feature = AVI_EFR_GT;
    }
    return !feature || avi_has(iommu, feature);
}

static void record_command(AviIommu *iommu, const Command *command)
{
    AviRecord record = avi_record(AVI_RECORD_COMMAND, &command->source);
    const uint32_t *dropped = command->dropped;
    uint64_t others = dropped[AVI_CACHE_DEVICE] + dropped[AVI_CACHE_GCR3] +
                      dropped[AVI_CACHE_INTERRUPT];

    record.code = avi_get(command->raw[0], AVI_CMD0_OPCODE);
    record.address = command->range.address;
    record.shift = command->range.shift;
    record.command.raw[0] = command->raw[0];
    record.command.raw[1] = command->raw[1];
    record.command.dropped_translations = dropped[AVI_CACHE_TRANSLATION];
    record.command.dropped_others = others << 32 | dropped[AVI_CACHE_DIRECTORY];
    iommu->host->record(iommu->opaque, &record);
}

/* The head stays at the bad command. */
static void halt(AviIommu *iommu, AviReason reason, const Command *command)
{
    const AviRing *ring = &iommu->state.commands;
    AviFault fault = {
        .reason = reason,
        .source.pasid = AVI_NO_PASID,
        .address = avi_ring_address(ring, ring->head),
        .entry = command->raw[0],
    };

    avi_set_status(iommu, 0, AVI_STATUS_COMMAND_RUN);
    avi_report_fault(iommu, &fault);
}

bool avi_command_is_waiting(const AviIommu *iommu)
{
    const AviRing *ring = &iommu->state.commands;

    return (iommu->state.status & AVI_STATUS_COMMAND_RUN) &&
           avi_ring_wrap(ring, ring->head ^ ring->tail);
}

void avi_run_command(AviIommu *iommu)
{
    AviRing *ring = &iommu->state.commands;
    Command command = { .source.pasid = AVI_NO_PASID };
    const CommandType *type;
    AviOpcode opcode;

    if (!iommu->host->read(iommu->opaque, avi_ring_address(ring, ring->head),
                           command.raw, 2)) {
        halt(iommu, AVI_COMMAND_UNREADABLE, &command);
        return;
    }

    opcode = avi_get(command.raw[0], AVI_CMD0_OPCODE);
    if (!avi_command_name(opcode)) {
        halt(iommu, AVI_COMMAND_UNKNOWN, &command);
        return;
    }
    type = &command_types[opcode];
    if (opcode != AVI_COMPLETION_WAIT) {
        command.source.device = avi_get(command.raw[0], AVI_CMD0_DEVICE);
    }

    if ((command.raw[0] & ~(type->fields[0] | AVI_CMD0_OPCODE)) ||
        (command.raw[1] & ~type->fields[1])) {
        halt(iommu, AVI_COMMAND_RESERVED_BIT, &command);
    } else if (!is_supported(iommu, opcode, &command)) {
        halt(iommu, AVI_COMMAND_UNSUPPORTED, &command);
    } else if (!type->run(iommu, &command)) {
        halt(iommu, AVI_COMMAND_STORE_FAILED, &command);
    } else {
        ring->head = avi_ring_wrap(ring, ring->head + AVI_RING_ENTRY_SIZE);
        avi_count(iommu, AVI_COUNT_COMMANDS, &command.source);
        if (type->invalidates) {
            avi_count(iommu, AVI_COUNT_INVALIDATIONS, &command.source);
        }
        record_command(iommu, &command);
    }
}
