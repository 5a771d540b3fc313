/*
 * amd-iommu-shared: the port through which a guest sends markers
 *
 * A port and not a register, because TCG has to translate anew each time that
 * a store turns out to be to a device, and a kernel marks every map.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"
#include "system/address-spaces.h"
#include "../core/device/markers.h"
#include "device.h"

static uint64_t port_read(void *opaque, hwaddr offset, unsigned size)
{
    return 0;
}

static void take_marker(AviDevice *s, uint64_t value)
{
    AviMarker marker;

    WITH_QEMU_LOCK_GUARD(&s->lock) {
        if (!avi_read_marker(s->core, value, &marker)) {
            qemu_log_mask(LOG_GUEST_ERROR, TYPE_AMD_IOMMU_SHARED ": no valid "
                          "marker at 0x%" PRIx64 "\n", value * AVI_MARKER_SIZE);
            return;
        }
        if (!avi_marker_concerns_caches(&marker)) {
            avi_take_marker(s->core, &marker);
            return;
        }
    }

    /* An observer may read other devices' ATS state, which the BQL protects. */
    BQL_LOCK_GUARD();
    AVI_EAGER_LOCK_GUARD(s);
    avi_take_marker(s->core, &marker);
}

static void port_write(void *opaque, hwaddr offset, uint64_t value,
                       unsigned size)
{
    AVI_FOREACH_IOMMU(s) {
        if (avi_wants_markers(s->core)) {
            take_marker(s, value);
        }
    }
}

static const MemoryRegionOps port_ops = {
    .read = port_read,
    .write = port_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 4, .max_access_size = 4 },
};

/* One port serves all the IOMMUs. */
void avi_init_marker_port(void)
{
    static MemoryRegion *port;

    if (port) {
        return;
    }
    port = g_new0(MemoryRegion, 1);
    memory_region_init_io(port, NULL, &port_ops, NULL,
                          TYPE_AMD_IOMMU_SHARED "-markers", sizeof(uint32_t));
    memory_region_enable_lockless_io(port);
    memory_region_add_subregion(get_system_io(), AVI_MARKER_PORT, port);
}
