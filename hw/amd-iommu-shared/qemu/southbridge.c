/*
 * amd-iommu-shared: the PCI function whose ID the IOAPIC uses
 *
 * On AMD's machines the IOAPIC is part of the southbridge, and sends its
 * interrupts under the ID of the SMBus controller at 00:14.0. Linux remaps no
 * interrupts unless IVRS agrees. Older versions compare the ID, and newer ones
 * look at the class of the function that has it. This one has nothing else.
 *
 * amd-iommu-shared creates it. QEMU's own amd-iommu does not, so a user can.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_bus.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "device.h"

#define TYPE_AVI_SOUTHBRIDGE "amd-iommu-shared-southbridge"

/* Not AMD's own, whose driver would look for the controller's registers. */
#define DEVICE_ID 0x5b05

typedef struct AviSouthbridge {
    PCIDevice parent_obj;
    PCIBus *bus;
    Notifier machine_done;
} AviSouthbridge;

static void take_slot_if_free(Notifier *notifier, void *data)
{
    AviSouthbridge *s = container_of(notifier, AviSouthbridge, machine_done);

    for (int function = 0; function < PCI_FUNC_MAX; function++) {
        if (s->bus->devices[AVI_IOAPIC_DEVFN + function]) {
            return;
        }
    }
    pci_realize_and_unref(&s->parent_obj, s->bus, &error_fatal);
}

/* It comes after the user's devices, so that one of those can have the slot. */
void avi_add_southbridge(PCIBus *bus)
{
    PCIDevice *function = pci_new(AVI_IOAPIC_DEVFN, TYPE_AVI_SOUTHBRIDGE);
    AviSouthbridge *s = container_of(function, AviSouthbridge, parent_obj);

    s->bus = bus;
    s->machine_done.notify = take_slot_if_free;
    /* After the bus's own, which would set up a late device a second time */
    QLIST_INSERT_AFTER(&bus->machine_done, &s->machine_done, node);
}

static const VMStateDescription vmstate = {
    .name = TYPE_AVI_SOUTHBRIDGE,
    .version_id = 1,
    .minimum_version_id = 1,
    .fields = (const VMStateField[]) {
        VMSTATE_PCI_DEVICE(parent_obj, AviSouthbridge),
        VMSTATE_END_OF_LIST()
    },
};

static void class_init(ObjectClass *oc, const void *data)
{
    DeviceClass *dc = DEVICE_CLASS(oc);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(oc);

    pc->vendor_id = PCI_VENDOR_ID_QEMU;
    pc->device_id = DEVICE_ID;
    pc->class_id = PCI_CLASS_SERIAL_SMBUS;
    dc->vmsd = &vmstate;
    dc->hotpluggable = false;
    dc->desc = "The function that Linux expects at 00:14.0, for amd-iommu";
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
}

static const TypeInfo types[] = {
    {
        .name = TYPE_AVI_SOUTHBRIDGE,
        .parent = TYPE_PCI_DEVICE,
        .instance_size = sizeof(AviSouthbridge),
        .class_init = class_init,
        .interfaces = (const InterfaceInfo[]) {
            { INTERFACE_CONVENTIONAL_PCI_DEVICE },
            { },
        },
    },
};

DEFINE_TYPES(types)
