/*
 * Finding the described kernel, and what is known of each address in it
 *
 * The kernel is recognised by its signature before each use. So it may be
 * loaded anywhere, and again elsewhere, and its description is never applied
 * to another kernel.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

#define MAX_CODES       16384
#define ORC_IP_SIZE     4
#define ORC_ENTRY_SIZE  6

void avi_free_code(void *opaque)
{
    AviCode *code = opaque;

    g_clear_pointer(&code->symbol, g_ref_string_release);
    g_free(code);
}

static bool holds(AviView *view, uint64_t address, uint64_t expected)
{
    uint64_t word;

    return avi_peek(view, address, 8, &word) && word == expected;
}

/* Every hook asks, so the walk to it is left out while CR3 stays the same. */
static bool has_signature_at(AviView *view, uint64_t address)
{
    AviGuest *guest = view->guest;
    const uint64_t *wanted = guest->description->signature.words;
    const AviIommu *iommu = guest->iommu;
    uint64_t words[3];

    if (guest->signature.address == address &&
        guest->signature.cr3 == view->registers.cr3 &&
        address % AVI_PAGE_SIZE <= AVI_PAGE_SIZE - sizeof(words) &&
        iommu->host->read(iommu->opaque, guest->signature.physical & ~7, words,
                          G_N_ELEMENTS(words)) &&
        !memcmp((char *)words + address % 8, wanted, 2 * sizeof(*wanted))) {
        return true;
    }
    if (!holds(view, address, wanted[0]) ||
        !holds(view, address + 8, wanted[1])) {
        return false;
    }
    guest->signature.address = address;
    guest->signature.cr3 = view->registers.cr3;
    return avi_to_physical(view, address, &guest->signature.physical);
}

bool avi_kernel_is_at(AviView *view, uint64_t kaslr_offset)
{
    AviGuest *guest = view->guest;

    if (!has_signature_at(view, guest->description->signature.address +
                          kaslr_offset)) {
        return false;
    }
    if (guest->kernel.is_absent || guest->kernel.kaslr_offset != kaslr_offset ||
        g_hash_table_size(guest->codes) >= MAX_CODES) {
        g_hash_table_remove_all(guest->codes);
    }
    guest->kernel.is_absent = false;
    guest->kernel.kaslr_offset = kaslr_offset;
    return true;
}

bool avi_find_kernel(AviView *view)
{
    AviGuest *guest = view->guest;
    const AviDescription *description = guest->description;
    bool found = description &&
                 avi_kernel_is_at(view, guest->kernel.kaslr_offset);

    for (uint64_t i = 0; description && !found && i < description->kaslr.count;
         i++) {
        found = avi_kernel_is_at(view, i * description->kaslr.step);
    }
    guest->kernel.is_absent = description && !found;
    return found;
}

/* Returns how many entries of @orc start at or before @address. */
static uint64_t entries_up_to(AviView *view, const AviOrcTable *orc,
                              uint64_t address)
{
    uint64_t low = 0, high = orc->count;

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t at = orc->ips + middle * ORC_IP_SIZE;
        uint64_t offset;

        if (!avi_peek(view, at, ORC_IP_SIZE, &offset)) {
            return 0;
        }
        if (at + (int32_t)offset <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void find_rule(AviView *view, const AviOrcTable *orc, AviCode *code)
{
    const GArray *codes = view->guest->description->orc_codes;
    uint64_t count = entries_up_to(view, orc, code->address);
    uint64_t entry;

    /* An entry whose code the description lacks ends the stack. */
    code->has_rule = count &&
                     avi_peek(view, orc->entries + (count - 1) * ORC_ENTRY_SIZE,
                              ORC_ENTRY_SIZE, &entry);
    for (unsigned i = 0; code->has_rule && i < codes->len; i++) {
        const AviOrcCode *row = &g_array_index(codes, AviOrcCode, i);

        if (row->code == entry >> 32) {
            code->rule = (AviUnwindRule) {
                row->base, row->saved_bp, row->kind, entry, entry >> 16
            };
        }
    }
}

static bool find_in_kernel(const AviGuest *guest, AviCode *code,
                           AviOrcTable *orc)
{
    const AviDescription *description = guest->description;
    const struct { const GArray *ranges; AviCodeRole role; } roles[] = {
        { description->deferring, AVI_CODE_DEFERS },
        { description->queuing, AVI_CODE_QUEUES },
        { description->flush_owners, AVI_CODE_OWNS_FLUSH },
        { description->tasks, AVI_CODE_RUNS_TASK },
    };
    uint64_t offset = guest->kernel.kaslr_offset;
    uint64_t linked_at = code->address - offset;

    if (!avi_range_with(description->code, linked_at)) {
        return false;
    }
    for (size_t i = 0; !code->role && i < G_N_ELEMENTS(roles); i++) {
        const AviCodeRange *range = avi_range_with(roles[i].ranges, linked_at);

        if (range) {
            code->role = roles[i].role;
            code->function = range->function + offset;
        }
    }
    code->is_frameless = avi_range_with(description->frameless, linked_at);
    *orc = description->orc;
    orc->ips += offset;
    orc->entries += offset;
    return true;
}

static bool is_current(const AviCode *code, AviView *view)
{
    for (unsigned i = 0; i < code->guard_count; i++) {
        if (!holds(view, code->guards[i].address, code->guards[i].word)) {
            return false;
        }
    }
    return true;
}

const AviCode *avi_code_at(AviView *view, uint64_t address)
{
    AviGuest *guest = view->guest;
    void *key = GSIZE_TO_POINTER(address);
    AviCode *code = g_hash_table_lookup(guest->codes, key);
    AviOrcTable orc = { 0 };
    AviCode found;
    bool is_code;

    if (!avi_knows_kernel(guest)) {
        return NULL;
    }
    if (code && is_current(code, view)) {
        return code;
    }
    found = (AviCode) { address };
    is_code = find_in_kernel(guest, &found, &orc) ||
              avi_find_in_modules(view, &found, &orc);
    find_rule(view, &orc, &found);
    /* What was found as the reads ran out may be only half of it. */
    if (!is_code || !view->reads_left) {
        g_clear_pointer(&found.symbol, g_ref_string_release);
        return NULL;
    }

    if (!code) {
        code = g_new0(AviCode, 1);
        g_hash_table_insert(guest->codes, key, code);
    }
    /* In place, since an earlier frame of this stack may point at it */
    g_clear_pointer(&code->symbol, g_ref_string_release);
    *code = found;
    return code;
}
