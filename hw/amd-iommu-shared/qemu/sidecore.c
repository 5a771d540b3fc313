/*
 * amd-iommu-shared: a host thread that polls the page of ring pointers
 *
 * The page is RAM, so the guest's accesses to it do not trap. It does not
 * migrate: what the guest has written is taken when the machine stops.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "qemu/processor.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "qapi/error.h"
#include "system/runstate.h"
#include "../core/device/sidecore.h"
#include "device.h"

/* It spins for this long after a write, and from then on naps between looks. */
#define SPIN_NS         (2 * SCALE_MS)
#define NAP_US          50
#define STOPPED_NAP_US  10000
#define LOOKS_IN_A_ROW  4096

struct AviSidecore {
    MemoryRegion memory;
    AviPolledPage page;
    QemuThread thread;
    bool is_running;
    int64_t looked_at;  /* by the host's clock */
};

bool avi_sidecore_lags(AviDevice *s, int64_t nanoseconds)
{
    return s->sidecore && avi_page_was_written(&s->sidecore->page) &&
           get_clock() - qatomic_read(&s->sidecore->looked_at) > nanoseconds;
}

void avi_sidecore_take(AviDevice *s)
{
    if (s->sidecore && avi_page_was_written(&s->sidecore->page)) {
        avi_take_writes(s->core, &s->sidecore->page);
        avi_advance_commands(s);
    }
}

void avi_sidecore_show(AviDevice *s)
{
    if (s->sidecore) {
        avi_show_registers(s->core, &s->sidecore->page);
    }
}

void avi_sidecore_renew(AviDevice *s)
{
    if (s->sidecore) {
        avi_renew_page(s->core, &s->sidecore->page);
    }
}

static bool sees_write(const AviSidecore *sidecore, unsigned looks)
{
    while (looks--) {
        if (avi_page_was_written(&sidecore->page)) {
            return true;
        }
        cpu_relax();
    }
    return false;
}

static void take_if_running(AviDevice *s)
{
    BQL_LOCK_GUARD();
    QEMU_LOCK_GUARD(&s->lock);
    if (s->sidecore->is_running) {
        avi_sidecore_take(s);
    }
}

/* For what changes with no interrupt, such as the tail of a polled log */
static void show_if_running(AviDevice *s)
{
    QEMU_LOCK_GUARD(&s->lock);
    if (s->sidecore->is_running) {
        avi_sidecore_show(s);
    }
}

static void *poll_page(void *opaque)
{
    AviDevice *s = opaque;
    int64_t spin_until = 0;

    rcu_register_thread();
    for (;;) {
        int64_t now = get_clock();
        bool spins = now < spin_until;

        qatomic_set(&s->sidecore->looked_at, now);
        if (!qatomic_read(&s->sidecore->is_running)) {
            g_usleep(STOPPED_NAP_US);
        } else if (sees_write(s->sidecore, spins ? LOOKS_IN_A_ROW : 1)) {
            take_if_running(s);
            spin_until = get_clock() + SPIN_NS;
        } else {
            show_if_running(s);
            if (!spins) {
                g_usleep(NAP_US);
            }
        }
    }
    return NULL;
}

static void run_state_changed(void *opaque, bool running, RunState state)
{
    AviDevice *s = opaque;

    QEMU_LOCK_GUARD(&s->lock);
    avi_sidecore_take(s);
    qatomic_set(&s->sidecore->is_running, running);
}

void avi_start_sidecore(AviDevice *s)
{
    AviSidecore *sidecore = g_new0(AviSidecore, 1);

    memory_region_init_ram_flags_nomigrate(&sidecore->memory, OBJECT(s),
                                           TYPE_AMD_IOMMU_SHARED "-polled",
                                           AVI_PAGE_SIZE, 0, &error_fatal);
    memory_region_add_subregion(&s->mmio, AVI_POLLED_PAGE, &sidecore->memory);
    sidecore->page.words = memory_region_get_ram_ptr(&sidecore->memory);
    s->sidecore = sidecore;
    qemu_add_vm_change_state_handler(run_state_changed, s);
    qemu_thread_create(&sidecore->thread, "iommu-sidecore", poll_page, s,
                       QEMU_THREAD_DETACHED);
}
