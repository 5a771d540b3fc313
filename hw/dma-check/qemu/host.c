/*
 * What the checker asks of QEMU: a CPU's registers, PCI devices, and output
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "qemu/main-loop.h"
#include "system/address-spaces.h"
#include "system/hw_accel.h"
#include "system/tcg.h"
#include "accel/tcg/cpu-loop.h"
#include "tcg/insn-start-words.h"
#include "cpu.h"
#include "object.h"

/* TCG brings eip up to date only between blocks of instructions. */
static uint64_t exact_ip(DmaCheck *check, CPUX86State *env)
{
    uintptr_t host_pc = check->device->writing_cpu == current_cpu ?
                        current_cpu->mem_io_pc : dma_check_storing_host_pc();
    uint64_t data[INSN_START_WORDS];

    if (!tcg_enabled() || !host_pc ||
        !cpu_unwind_state_data(current_cpu, host_pc, data)) {
        return env->eip;
    }
    /* Blocks do not depend on their page, so they know only the offset. */
    return (env->eip & ~avi_offset_mask(AVI_PAGE_SHIFT)) |
           data[0] % AVI_PAGE_SIZE;
}

static unsigned paging_levels(CPUX86State *env)
{
    if (env->hflags & HF_LMA_MASK) {
        return env->cr[4] & CR4_LA57_MASK ? 5 : 4;
    }
    if (env->cr[0] & CR0_PG_MASK) {
        return env->cr[4] & CR4_PAE_MASK ? 3 : 2;
    }
    return 0;
}

static bool cpu_registers(void *opaque, AviRegisters *registers)
{
    CPUX86State *env;
    uint64_t mask;

    if (!current_cpu) {
        return false;
    }
    cpu_synchronize_state(current_cpu);
    env = cpu_env(current_cpu);
    mask = env->hflags & HF_CS64_MASK ? UINT64_MAX : UINT32_MAX;
    *registers = (AviRegisters) {
        .ip = exact_ip(opaque, env),
        .sp = env->regs[R_ESP] & mask,
        .bp = env->regs[R_EBP] & mask,
        .cr3 = env->cr[3],
        .levels = paging_levels(env),
        .is_32_bit = mask == UINT32_MAX,
        .arguments = {
            env->regs[R_EDI], env->regs[R_ESI], env->regs[R_EDX],
            env->regs[R_ECX], env->regs[R_R8], env->regs[R_R9]
        },
        .result = env->regs[R_EAX],
    };
    return env->hflags & (HF_CS64_MASK | HF_CS32_MASK);
}

static bool has_ats_enabled(void *opaque, uint16_t device)
{
    return avi_has_ats_enabled(((DmaCheck *)opaque)->device, device);
}

static uint16_t find_requester(uint16_t id)
{
    PCIDevice *pci;
    AddressSpace *as;

    BQL_LOCK_GUARD();
    pci = avi_find_pci_device(id);
    as = pci ? pci_device_iommu_address_space(pci) : &address_space_memory;
    return as == &address_space_memory ? id :
           avi_endpoint_id(container_of(as, AviEndpoint, as));
}

/* The BQL comes before the IOMMU's lock. */
static uint16_t requester_of(void *opaque, uint16_t device)
{
    AviDevice *s = ((DmaCheck *)opaque)->device;

    qemu_mutex_unlock(&s->lock);
    device = find_requester(device);
    qemu_mutex_lock(&s->lock);
    return device;
}

static void record_verdict(void *opaque, const AviRecord *record)
{
    avi_output_add(((DmaCheck *)opaque)->verdict, record);
}

static char *with_name(const DmaCheck *check, const char *headline)
{
    return avi_iommus[1] ?
           g_strjoin(": ", TYPE_AMD_IOMMU_SHARED, check->device->options.name,
                     headline, NULL) :
           g_strjoin(": ", TYPE_AMD_IOMMU_SHARED, headline, NULL);
}

static void found(void *opaque, const char *headline, uint16_t blamed_cpu)
{
    DmaCheck *check = opaque;
    g_autofree char *line = with_name(check, headline);

    avi_output_sync(check->verdict);
    warn_report("%s", line);
    if (check->stop_at_finding) {
        avi_stop_for_debugger(check->device, blamed_cpu);
    }
}

static void warned(void *opaque, const char *headline)
{
    g_autofree char *line = with_name(opaque, headline);

    info_report("%s", line);
}

const AviCheckHost dma_check_host = {
    .registers = cpu_registers,
    .watch_code = dma_check_watch_code,
    .watch_page = dma_check_watch_page,
    .start_watching = dma_check_start_watching,
    .watch_loads = dma_check_watch_loads,
    .has_ats_enabled = has_ats_enabled,
    .requester_of = requester_of,
    .record_verdict = record_verdict,
    .found = found,
    .warned = warned,
};
