/*
 * amd-iommu-shared: a machine's IOMMUs, and the buses of each
 *
 * A further IOMMU has the root bus of one pxb-pcie. The first has all the
 * rest, and the IOAPIC.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/units.h"
#include "qapi/error.h"
#include "hw/i386/pc.h"
#include "hw/pci/pci_bus.h"
#include "device.h"

#define FIRST_BASE      0xfed80000
#define FURTHER_BASES   0xff000000
#define BASE_DISTANCE   (512 * KiB)

AviDevice *avi_iommus[AVI_MAX_IOMMUS + 1];

static PCIBus *first_bus(void)
{
    return PC_MACHINE(qdev_get_machine())->pcibus;
}

static unsigned iommu_count(void)
{
    unsigned count = 0;

    while (avi_iommus[count]) {
        count++;
    }
    return count;
}

static const char *why_not_further(const AviDevice *s)
{
    PCIBus *bus = s->properties.root_bus;

    if (!bus || bus == first_bus() || !pci_bus_is_root(bus) ||
        !pci_bus_is_express(bus)) {
        return "a further IOMMU needs root-bus, with the id of a pxb-pcie";
    }
    if (bus->iommu_ops) {
        return "that root-bus has an IOMMU already";
    }
    if (iommu_count() == AVI_MAX_IOMMUS) {
        return "a machine has at most " stringify(AVI_MAX_IOMMUS) " IOMMUs";
    }
    if (!DEVICE(s)->id || !DEVICE(avi_iommus[0])->id) {
        return "each of several IOMMUs needs an id";
    }
    return NULL;
}

bool avi_find_place(AviDevice *s, Error **errp)
{
    unsigned count = iommu_count();
    const char *problem = NULL;

    if (count) {
        problem = why_not_further(s);
    } else if (s->properties.root_bus) {
        problem = "the first IOMMU has the first root bus, so no root-bus";
    }
    if (problem) {
        error_setg(errp, "%s", problem);
        return false;
    }
    s->bus = s->properties.root_bus ?: first_bus();
    s->mmio_base = count ? FURTHER_BASES + (count - 1) * BASE_DISTANCE :
                           FIRST_BASE;
    return true;
}

void avi_join_machine(AviDevice *s)
{
    avi_iommus[iommu_count()] = s;
}

AviDevice *avi_find_device(const char *id, Error **errp)
{
    if (!id && iommu_count() > 1) {
        error_setg(errp, "This machine has more than one "
                   TYPE_AMD_IOMMU_SHARED ": give the id of one");
        return NULL;
    }
    AVI_FOREACH_IOMMU(s) {
        if (!id || !g_strcmp0(id, DEVICE(s)->id)) {
            return s;
        }
    }

    if (id) {
        error_setg(errp, "This machine has no " TYPE_AMD_IOMMU_SHARED
                   " with the id '%s'", id);
    } else {
        error_setg(errp, "This machine has no " TYPE_AMD_IOMMU_SHARED);
    }
    return NULL;
}

/* A root bus has all the numbers from its own up to the next one's. */
PCIBus *avi_root_bus_of(unsigned bus_number)
{
    PCIBus *nearest = first_bus(), *bus;

    QLIST_FOREACH(bus, &first_bus()->child, sibling) {
        if (pci_bus_is_root(bus) && pci_bus_num(bus) <= bus_number &&
            pci_bus_num(bus) > pci_bus_num(nearest)) {
            nearest = bus;
        }
    }
    return nearest;
}

AviDevice *avi_iommu_of(unsigned bus_number)
{
    PCIBus *root = avi_root_bus_of(bus_number);

    AVI_FOREACH_IOMMU(s) {
        if (s->bus == root) {
            return s;
        }
    }
    return avi_iommus[0];
}

PCIDevice *avi_find_pci_device(uint16_t device)
{
    return pci_find_device(first_bus(), PCI_BUS_NUM(device),
                           PCI_BDF_TO_DEVFN(device));
}
