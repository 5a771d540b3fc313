/*
 * dma-probe: protection in software alone
 *
 * With no IOMMU, the host stands between driver and device, as Willmann, Rixner
 * and Cox have a VMM do. The guest's kernel presents each descriptor at a gate
 * that it need not show to the driver. The host checks that all its memory is
 * the guest's RAM and keeps a copy, which lets the device run it once.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/rcu.h"
#include "migration/vmstate.h"
#include "system/address-spaces.h"
#include "device.h"

#define HARMLESS_FLAGS  (DMA_PROBE_FLAG_INTERRUPT | DMA_PROBE_FLAG_STRAY)

/* Without the address that its command does not use */
static DmaProbeDescriptor describe(const uint64_t *regs, uint64_t command)
{
    return (DmaProbeDescriptor) {
        .command = command,
        .source = command == DMA_PROBE_WRITE ? 0 : regs[DMA_PROBE_SOURCE],
        .destination = command == DMA_PROBE_READ ? 0 :
                                                   regs[DMA_PROBE_DESTINATION],
        .length = regs[DMA_PROBE_LENGTH],
    };
}

static bool replace(DmaProbeGate *gate, DmaProbeDescriptor old,
                    DmaProbeDescriptor new)
{
    for (unsigned i = 0; i < DMA_PROBE_GATE_SLOTS; i++) {
        if (!memcmp(&gate->validated[i], &old, sizeof(old))) {
            gate->validated[i] = new;
            return true;
        }
    }
    return false;
}

static bool is_ram(uint64_t address, uint64_t length)
{
    RCU_READ_LOCK_GUARD();
    while (length) {
        hwaddr offset, stretch = length;
        MemoryRegion *region =
            address_space_translate(&address_space_memory, address, &offset,
                                    &stretch, true, MEMTXATTRS_UNSPECIFIED);

        if (!memory_access_is_direct(region, true, MEMTXATTRS_UNSPECIFIED)) {
            return false;
        }
        address += stretch;
        length -= stretch;
    }
    return true;
}

static unsigned present(DmaProbeGate *gate, uint64_t request)
{
    uint64_t command = request & ~(uint64_t)DMA_PROBE_WITHDRAW;
    DmaProbeDescriptor wanted = describe(gate->regs, command), none = { 0 };

    if (command < DMA_PROBE_READ || command > DMA_PROBE_COPY) {
        return DMA_PROBE_INVALID;
    }
    if (request & DMA_PROBE_WITHDRAW) {
        return replace(gate, wanted, none) ? DMA_PROBE_OK : DMA_PROBE_REFUSED;
    }
    if ((command != DMA_PROBE_WRITE && !is_ram(wanted.source, wanted.length)) ||
        (command != DMA_PROBE_READ &&
         !is_ram(wanted.destination, wanted.length))) {
        return DMA_PROBE_REFUSED;
    }
    return replace(gate, none, wanted) ? DMA_PROBE_OK : DMA_PROBE_BUSY;
}

bool dma_probe_pass_gate(DmaProbe *s)
{
    return !dma_probe_flag(s, ~(uint64_t)HARMLESS_FLAGS) &&
           replace(&s->gate, describe(s->regs, s->regs[DMA_PROBE_COMMAND]),
                   (DmaProbeDescriptor) { 0 });
}

static uint64_t gate_read(void *opaque, hwaddr offset, unsigned size)
{
    DmaProbeGate *gate = opaque;

    if (offset >= sizeof(gate->regs)) {
        return 0;
    }
    return extract64(gate->regs[offset / 8], offset % 8 * 8, size * 8);
}

static void gate_write(void *opaque, hwaddr offset, uint64_t value,
                       unsigned size)
{
    DmaProbeGate *gate = opaque;
    unsigned reg = offset / 8;

    if (offset == DMA_PROBE_COMMAND * 8) {
        gate->regs[DMA_PROBE_STATUS] = present(gate, value);
    } else if (reg >= DMA_PROBE_SOURCE && reg <= DMA_PROBE_LENGTH) {
        gate->regs[reg] = deposit64(gate->regs[reg], offset % 8 * 8, size * 8,
                                    value);
    }
}

static const MemoryRegionOps gate_ops = {
    .read = gate_read,
    .write = gate_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 4, .max_access_size = 8 },
    .impl = { .min_access_size = 4, .max_access_size = 8 },
};

void dma_probe_init_gate(DmaProbe *s)
{
    memory_region_init_io(&s->gate.bar, OBJECT(s), &gate_ops, &s->gate,
                          TYPE_DMA_PROBE "-gate", DMA_PROBE_GATE_SIZE);
    pci_register_bar(PCI_DEVICE(s), DMA_PROBE_GATE_BAR,
                     PCI_BASE_ADDRESS_SPACE_MEMORY, &s->gate.bar);
}

void dma_probe_reset_gate(DmaProbe *s)
{
    memset(s->gate.regs, 0, sizeof(s->gate.regs));
    memset(s->gate.validated, 0, sizeof(s->gate.validated));
}

static bool has_gate(void *opaque)
{
    return DMA_PROBE(opaque)->has_gate;
}

static const VMStateDescription vmstate_descriptor = {
    .name = TYPE_DMA_PROBE "/descriptor",
    .version_id = 1,
    .minimum_version_id = 1,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(command, DmaProbeDescriptor),
        VMSTATE_UINT64(source, DmaProbeDescriptor),
        VMSTATE_UINT64(destination, DmaProbeDescriptor),
        VMSTATE_UINT64(length, DmaProbeDescriptor),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_dma_probe_gate = {
    .name = TYPE_DMA_PROBE "/gate",
    .version_id = 1,
    .minimum_version_id = 1,
    .needed = has_gate,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_ARRAY(gate.regs, DmaProbe, DMA_PROBE_REGISTER_COUNT),
        VMSTATE_STRUCT_ARRAY(gate.validated, DmaProbe, DMA_PROBE_GATE_SLOTS, 1,
                             vmstate_descriptor, DmaProbeDescriptor),
        VMSTATE_END_OF_LIST()
    },
};
