/*
 * One cache of each kind, and what a command drops from them
 *
 * A command drops what it names and nothing else. Hardware may drop more, but
 * a driver that relies on that is wrong, and should fail here.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "cache-set.h"

void avi_caches_init(AviCacheSet *caches,
                     const AviCacheGeometry geometry[AVI_CACHE_COUNT],
                     uint64_t seed)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        caches->of[id] = avi_cache_new(&geometry[id], seed);
    }
}

void avi_caches_destroy(AviCacheSet *caches)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        avi_cache_free(caches->of[id]);
    }
}

void avi_caches_drop_all(AviCacheSet *caches)
{
    for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
        avi_cache_drop_all(caches->of[id]);
    }
}

static AviBlock decode_range(uint64_t word)
{
    return avi_block(0, word, word & AVI_CMD1_SIZE ? avi_encoded_shift(word) :
                                                     AVI_PAGE_SHIFT);
}

AviCommand avi_decode_command(const uint64_t raw[2])
{
    AviCommand command = {
        .raw = { raw[0], raw[1] },
        .opcode = avi_get(raw[0], AVI_CMD0_OPCODE),
        .names_device = true,
    };
    uint32_t pasid = AVI_NO_PASID;

    switch (command.opcode) {
    case AVI_COMPLETION_WAIT:
    case AVI_INVALIDATE_IOMMU_ALL:
        command.names_device = false;
        break;
    case AVI_INVALIDATE_IOMMU_PAGES:
        command.names_device = false;
        command.names_domain = true;
        command.source.domain = avi_get(raw[0], AVI_PAGES0_DOMAIN);
        command.range = decode_range(raw[1]);
        pasid = avi_get(raw[0], AVI_PAGES0_PASID);
        break;
    case AVI_INVALIDATE_IOTLB_PAGES:
        command.range = decode_range(raw[1]);
        pasid = avi_get(raw[0], AVI_IOTLB0_PASID_7_0) |
                avi_get(raw[0], AVI_IOTLB0_PASID_15_8) << 8 |
                avi_get(raw[0], AVI_IOTLB0_PASID_19_16) << 16;
        break;
    case AVI_PREFETCH_IOMMU_PAGES:
        command.range = decode_range(raw[1]);
        break;
    case AVI_COMPLETE_PPR_REQUEST:
        pasid = avi_get(raw[0], AVI_CMD0_PASID);
        break;
    default:
        break;
    }

    command.source.pasid = raw[1] & AVI_CMD1_GN ? pasid : AVI_NO_PASID;
    if (command.names_device) {
        command.source.device = avi_get(raw[0], AVI_CMD0_DEVICE);
    }
    return command;
}

/* A large page goes if all of it is named; a directory, if any of it is. */
static void drop_range(AviCacheSet *caches, AviCommand *command, uint64_t tag,
                       AviBlock range, bool directories)
{
    range.tag = tag;
    command->dropped[AVI_CACHE_TRANSLATION] +=
        avi_cache_drop_within(caches->of[AVI_CACHE_TRANSLATION], range);
    if (directories) {
        command->dropped[AVI_CACHE_DIRECTORY] +=
            avi_cache_drop_overlapping(caches->of[AVI_CACHE_DIRECTORY], range);
    }
}

static void drop_tags(AviCacheSet *caches, AviCommand *command,
                      AviCacheId cache, uint64_t first, uint64_t last)
{
    command->dropped[cache] += avi_cache_drop_tags(caches->of[cache], first,
                                                   last);
}

/* Any guest entry of the domain may rest on the host range, so they all go. */
static void drop_host_range(AviCacheSet *caches, AviCommand *command,
                            AviBlock range, bool directories)
{
    uint16_t domain = command->source.domain;
    uint64_t first = avi_guest_tag(domain, 0);
    uint64_t last = avi_guest_tag(domain, avi_offset_mask(AVI_PASID_BITS));

    drop_range(caches, command, avi_host_tag(domain), range, directories);

    /* Spares the common case a search that grows with the cache. */
    if (!caches->has_guest_entries[domain]) {
        return;
    }
    drop_tags(caches, command, AVI_CACHE_TRANSLATION, first, last);
    if (directories) {
        drop_tags(caches, command, AVI_CACHE_DIRECTORY, first, last);
        drop_tags(caches, command, AVI_CACHE_GCR3, first, last);
        caches->has_guest_entries[domain] = false;
    }
}

static void drop_pages(AviCacheSet *caches, AviCommand *command)
{
    const AviSource *source = &command->source;
    bool directories = command->raw[1] & AVI_CMD1_PDE;
    uint64_t tag = avi_guest_tag(source->domain, source->pasid);

    if (source->pasid == AVI_NO_PASID) {
        drop_host_range(caches, command, command->range, directories);
        return;
    }

    drop_range(caches, command, tag, command->range, directories);
    if (directories && command->range.shift == AVI_WHOLE_RANGE) {
        drop_tags(caches, command, AVI_CACHE_GCR3, tag, tag);
    }
}

static void drop_prefetched(AviCacheSet *caches, AviCommand *command)
{
    unsigned count = MAX(avi_get(command->raw[0], AVI_PREFETCH0_COUNT), 1);
    AviBlock range = command->range;

    do {
        drop_host_range(caches, command, range, false);
        range.address = avi_block_last(range) + 1;
    } while (--count && range.address);
}

void avi_caches_invalidate(AviCacheSet *caches, AviCommand *command)
{
    uint16_t device = command->source.device;

    switch (command->opcode) {
    case AVI_INVALIDATE_DEVTAB_ENTRY:
        command->dropped[AVI_CACHE_DEVICE] +=
            avi_cache_drop_within(caches->of[AVI_CACHE_DEVICE],
                                  avi_block(0, device, 0));
        break;
    case AVI_INVALIDATE_IOMMU_PAGES:
        drop_pages(caches, command);
        break;
    case AVI_INVALIDATE_INTERRUPT_TABLE:
        drop_tags(caches, command, AVI_CACHE_INTERRUPT, device, device);
        break;
    case AVI_PREFETCH_IOMMU_PAGES:
        if (command->names_domain) {
            drop_prefetched(caches, command);
        }
        break;
    case AVI_INVALIDATE_IOMMU_ALL:
        for (AviCacheId id = 0; id < AVI_CACHE_COUNT; id++) {
            drop_tags(caches, command, id, 0, UINT64_MAX);
        }
        break;
    default:
        break;
    }
}
