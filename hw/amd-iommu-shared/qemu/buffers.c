/*
 * amd-iommu-shared: buffers that a device model maps, and keeps a pointer to
 *
 * A pointer into guest RAM is translated once, so it outlives an invalidation:
 * the device then writes a page that has been revoked, or sets no dirty bit in
 * one that has been cleaned. Unless late-dma is off, NVMe and virtio therefore
 * get a copy, which is translated when its data moves. Observers are told of
 * either kind. All of this is called from any thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/units.h"
#include "hw/core/boards.h"
#include "hw/pci/pci_bus.h"
#include "device.h"

/* A device's copies may add up to the size of RAM, or to this if it is more. */
#define LEAST_COPY_LIMIT (256 * MiB)

/* Needs the lock; it only compares addresses. */
static AviEndpoint *endpoint_of(AviDevice *s, const AddressSpace *as)
{
    for (unsigned i = 0; i < s->endpoints->len; i++) {
        AviEndpoint *endpoint = g_ptr_array_index(s->endpoints, i);
        PCIDevice *pci = qatomic_read(&endpoint->bus->devices[endpoint->devfn]);

        if (as == &endpoint->as || (pci && as == &pci->bus_master_as)) {
            return endpoint;
        }
    }
    return NULL;
}

static void buffer_mapped(void *opaque, AddressSpace *as, void *pointer,
                          hwaddr address, hwaddr length, bool write,
                          MemTxAttrs attrs)
{
    AVI_FOREACH_IOMMU(s) {
        AviEndpoint *endpoint;
        AviRequest request;

        if (!s->reports_buffers) {
            continue;
        }
        AVI_EAGER_LOCK_GUARD(s);
        endpoint = endpoint_of(s, as);
        if (endpoint) {
            request = avi_dma_request(endpoint, address, write, attrs);
            avi_hold_buffer(s->core, &request, length, pointer);
        }
    }
}

static void buffer_unmapped(void *opaque, AddressSpace *as, void *pointer)
{
    AVI_FOREACH_IOMMU(s) {
        AviEndpoint *endpoint;

        if (!s->reports_buffers) {
            continue;
        }
        AVI_EAGER_LOCK_GUARD(s);
        endpoint = endpoint_of(s, as);
        if (endpoint) {
            avi_release_buffer(s->core, avi_endpoint_id(endpoint), pointer);
        }
    }
}

/*
 * Others, such as AHCI, keep rings mapped, which a copy would not follow.
 * virtio-scsi maps its data twice, and the unused copy would overwrite it.
 */
static bool works_on_copies(Object *device)
{
    return object_dynamic_cast(device, "nvme") ||
           (object_dynamic_cast(device, "virtio-pci") &&
            !object_dynamic_cast(device, "virtio-scsi-pci-base"));
}

static size_t copy_limit(void *opaque, AddressSpace *as)
{
    if (!avi_iommus[0]->properties.late_dma ||
        !works_on_copies(memory_region_owner(as->root))) {
        return 0;
    }
    return MAX(current_machine->ram_size, LEAST_COPY_LIMIT);
}

void avi_watch_buffers(void)
{
    static const MapObserver observer = {
        .mapped = buffer_mapped,
        .unmapped = buffer_unmapped,
        .copy_limit = copy_limit,
    };

    address_space_set_map_observer(&observer);
}
