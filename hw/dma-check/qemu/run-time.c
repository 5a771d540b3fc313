/*
 * Measuring run time: the time for which the guest has really run
 *
 * Without -icount, virtual time follows the host's clock. It passes while QEMU
 * is stopped, or while a vCPU's thread waits for a host CPU. So every 10 ms the
 * checker is told only of the time that each vCPU has had: a busy one must have
 * spent it executing. A stall of any length adds at most those 10 ms, and
 * no more than the slowest busy vCPU has executed meanwhile.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "exec/icount.h"
#include "hw/core/boards.h"
#include "hw/core/cpu.h"
#include "system/cpus.h"
#include "system/qtest.h"
#include "system/runstate.h"
#include "system/tcg.h"
#include "object.h"

#define PERIOD_NS   (10 * SCALE_MS)

typedef struct RunTime {
    DmaCheck *check;
    QEMUTimer *timer;
    uint64_t executed[];    /* by each vCPU's thread, as of the last period */
} RunTime;

static uint64_t thread_cpu_time(CPUState *cpu)
{
    struct timespec time = { 0 };
    clockid_t clock;

    if (!pthread_getcpuclockid(cpu->thread->thread, &clock)) {
        clock_gettime(clock, &time);
    }
    return time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
}

/* Under KVM an idle vCPU looks like one that waits for the host: both count. */
static uint64_t time_of_slowest_cpu(RunTime *run_time)
{
    uint64_t least = PERIOD_NS;
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        uint64_t *before = &run_time->executed[cpu->cpu_index];
        uint64_t now = thread_cpu_time(cpu);

        if (tcg_enabled() && !cpu_thread_is_idle(cpu)) {
            least = MIN(least, now - *before);
        }
        *before = now;
    }
    return least;
}

static void period_over(void *opaque)
{
    RunTime *run_time = opaque;
    uint64_t had = time_of_slowest_cpu(run_time);

    WITH_QEMU_LOCK_GUARD(&run_time->check->device->lock) {
        avi_add_run_time(run_time->check->checker,
                         runstate_is_running() ? had : 0);
    }
    timer_mod(run_time->timer,
              qemu_clock_get_ns(QEMU_CLOCK_REALTIME) + PERIOD_NS);
}

void dma_check_count_run_time(DmaCheck *check)
{
    unsigned cpus = MACHINE(qdev_get_machine())->smp.max_cpus;
    RunTime *run_time;

    if (icount_enabled() || qtest_enabled()) {
        return;
    }
    run_time = g_malloc0(sizeof(*run_time) + cpus * sizeof(uint64_t));
    run_time->check = check;
    run_time->timer = timer_new_ns(QEMU_CLOCK_REALTIME, period_over, run_time);
    avi_add_run_time(check->checker, 0);
    timer_mod(run_time->timer, 0);
}
