/*
 * Return addresses that a tracer in the guest has replaced
 *
 * Linux's function-graph tracer and its kretprobes overwrite a return address
 * on the stack with that of a trampoline. The kernel keeps the real one in
 * structures that change from version to version. So we keep our own copy, by
 * the slot's physical address, which we take when a CPU enters the function
 * that is about to overwrite it.
 *
 * A copy is used only while its slot holds a trampoline, and each overwriting
 * takes a new one. So an old copy does no harm, and returns need no watching.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

/* Four times as many older copies can be in use: some 10,000 sleeping tasks. */
#define RECENT_ROOM     (1u << 16)
#define OLDER_FACTOR    4

static bool is_trampoline(const AviGuest *guest, uint64_t address)
{
    const GArray *all = guest->description ? guest->description->trampolines :
                                             NULL;

    for (unsigned i = 0; all && i < all->len; i++) {
        if (g_array_index(all, uint64_t, i) ==
            address - guest->kernel.kaslr_offset) {
            return true;
        }
    }
    return false;
}

bool avi_restore_physical_return(const AviGuest *guest, uint64_t slot,
                                 uint64_t *address)
{
    void *key = GSIZE_TO_POINTER(slot), *real;

    if (!is_trampoline(guest, *address)) {
        return true;
    }
    real = g_hash_table_lookup(guest->real_returns, key) ?:
           g_hash_table_lookup(guest->older_real_returns, key);
    *address = GPOINTER_TO_SIZE(real) ?: *address;
    return real;
}

bool avi_restore_return(AviView *view, uint64_t slot, uint64_t *address)
{
    return !avi_knows_kernel(view->guest) ||
           !is_trampoline(view->guest, *address) ||
           (avi_to_physical(view, slot, &slot) &&
            avi_restore_physical_return(view->guest, slot, address));
}

void avi_report_lost_return(const AviGuest *guest)
{
    if (guest->lost_return) {
        guest->lost_return(guest->lost_return_opaque);
    }
}

static gboolean has_returned(void *slot, void *real, void *opaque)
{
    const AviGuest *guest = opaque;
    uint64_t now;

    return !avi_peek_physical(guest->iommu, GPOINTER_TO_SIZE(slot), 8, &now) ||
           !is_trampoline(guest, now);
}

static gboolean move_to(void *slot, void *real, void *table)
{
    g_hash_table_insert(table, slot, real);
    return true;
}

/*
 * A recent copy may be of a slot that its CPU has yet to overwrite, so only the
 * older ones are sorted out. One that is dropped while it is in use is reported
 * as lost when a stack needs it.
 */
static void make_room(AviGuest *guest)
{
    GHashTable *older = guest->older_real_returns;

    g_hash_table_foreach_remove(older, has_returned, guest);
    if (g_hash_table_size(older) > OLDER_FACTOR * guest->real_returns_room) {
        g_hash_table_remove_all(older);
    }
    g_hash_table_foreach_remove(guest->real_returns, move_to, older);
}

static void copy_return(void *opaque, const void *data, AviView *view)
{
    const AviReturnHook *hook = data;
    AviGuest *guest = opaque;
    uint64_t slot = view->registers.arguments[hook->argument - 1];
    uint64_t real;

    if (hook->has_registers &&
        !avi_peek(view, slot + guest->description->pt_regs.ip + AVI_PUSHED_SP,
                  8, &slot)) {
        return;
    }
    /* After a tail call, or under two tracers, it is already overwritten. */
    if (!avi_peek(view, slot, 8, &real) || is_trampoline(guest, real) ||
        !avi_to_physical(view, slot, &slot)) {
        return;
    }
    if (g_hash_table_size(guest->real_returns) >= guest->real_returns_room) {
        make_room(guest);
    }
    g_hash_table_insert(guest->real_returns, GSIZE_TO_POINTER(slot),
                        GSIZE_TO_POINTER(real));
}

void avi_hook_tracers(AviGuest *guest, void (*lost)(void *), void *opaque)
{
    const GArray *hooks = guest->description->return_hooks;

    guest->real_returns_room = RECENT_ROOM;
    guest->lost_return = lost;
    guest->lost_return_opaque = opaque;
    for (unsigned i = 0; i < hooks->len; i++) {
        const AviReturnHook *hook = &g_array_index(hooks, AviReturnHook, i);

        avi_hook_function(guest, hook->start, copy_return, guest, hook);
    }
}
