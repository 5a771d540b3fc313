/*
 * Running hooks when a CPU enters a function, or returns from one
 *
 * The host watches addresses only modulo AVI_CODE_PERIOD, so that it need not
 * know the KASLR offset. It therefore reports unrelated code too. A function's
 * hook runs only if the kernel lies where that would put the function.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

/* Beyond this the set is emptied, and each address is asked for again. */
#define MAX_RETURN_SITES    65536

typedef struct Hook {
    AviHook *run;
    void *opaque;
    const void *data;
    uint64_t linked_at;
} Hook;

static void *key_of(const AviGuest *guest, uint64_t address)
{
    return GSIZE_TO_POINTER(address %
                            (guest->description->kaslr.step ?: UINT64_MAX));
}

static GArray *append(GArray *hooks, Hook hook)
{
    return g_array_append_val(hooks ?: g_array_new(false, false, sizeof(hook)),
                              hook);
}

void avi_hook_function(AviGuest *guest, uint64_t linked_at, AviHook *hook,
                       void *opaque, const void *data)
{
    void *key = key_of(guest, linked_at), *hooks = NULL;

    if (linked_at) {
        g_hash_table_steal_extended(guest->function_hooks, key, NULL, &hooks);
        g_hash_table_insert(guest->function_hooks, key, append(hooks, (Hook) {
            hook, opaque, data, linked_at
        }));
        guest->host->watch_code(guest->opaque, linked_at, AVI_UNKNOWN);
    }
}

void avi_hook_returns(AviGuest *guest, AviHook *hook, void *opaque)
{
    guest->return_hooks = append(guest->return_hooks, (Hook) { hook, opaque });
}

void avi_watch_return(AviGuest *guest, uint64_t address)
{
    uint64_t physical;
    AviView view;

    if (!guest->return_hooks ||
        g_hash_table_contains(guest->return_sites, GSIZE_TO_POINTER(address)) ||
        !avi_open_view(guest, &view) ||
        !avi_to_physical(&view, address, &physical)) {
        return;
    }
    if (g_hash_table_size(guest->return_sites) == MAX_RETURN_SITES) {
        g_hash_table_remove_all(guest->return_sites);
    }
    g_hash_table_add(guest->return_sites, GSIZE_TO_POINTER(address));
    guest->host->watch_code(guest->opaque, address, physical);
}

static void watch_again(void *address, void *value, void *opaque)
{
    AviGuest *guest = opaque;

    guest->host->watch_code(guest->opaque, GPOINTER_TO_SIZE(address),
                            AVI_UNKNOWN);
}

void avi_archive_return_sites(AviGuest *guest, AviArchive *archive)
{
    avi_archive_table(archive, guest->return_sites, NULL, NULL);
    if (avi_is_loading(archive)) {
        g_hash_table_foreach(guest->return_sites, watch_again, guest);
    }
}

static void run_hooks(const GArray *hooks, AviView *view)
{
    for (unsigned i = 0; hooks && i < hooks->len; i++) {
        const Hook *hook = &g_array_index(hooks, Hook, i);

        if (!hook->linked_at ||
            avi_kernel_is_at(view, view->registers.ip - hook->linked_at)) {
            AviView copy = *view;

            hook->run(hook->opaque, hook->data, &copy);
        }
    }
}

void avi_code_reached(AviGuest *guest)
{
    AviView view;

    if (avi_open_view(guest, &view)) {
        run_hooks(guest->return_hooks, &view);
        run_hooks(g_hash_table_lookup(guest->function_hooks,
                                      key_of(guest, view.registers.ip)), &view);
    }
}
