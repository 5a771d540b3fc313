/*
 * Code in modules: its ORC table, and the names of its functions
 *
 * Both are read from the guest's own list of modules while the code runs. So
 * no module's file is needed, and it does not matter that one is gone later.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <inttypes.h>
#include <elf.h>
#include "guest.h"

#define MAX_MODULES     4096
#define MAX_NAME        128

#define PEEK_SYMBOL(view, symbol, member, value)            \
    avi_peek(view, (symbol) + offsetof(Elf64_Sym, member),  \
             sizeof(((Elf64_Sym *)NULL)->member), value)

typedef struct Function {
    uint64_t start;
    uint64_t size;
    char name[MAX_NAME];
} Function;

static bool find_function(AviView *view, uint64_t module, uint64_t address,
                          Function *function)
{
    const AviModuleKallsyms *at = &view->guest->description->module_kallsyms;
    uint64_t kallsyms, symbol, count, strtab, info, name;

    if (!at->pointer || !avi_peek(view, module + at->pointer, 8, &kallsyms) ||
        !avi_peek(view, kallsyms + at->symtab, 8, &symbol) ||
        !avi_peek(view, kallsyms + at->count, 4, &count) ||
        !avi_peek(view, kallsyms + at->strtab, 8, &strtab)) {
        return false;
    }
    for (; count && PEEK_SYMBOL(view, symbol, st_value, &function->start);
         count--, symbol += sizeof(Elf64_Sym)) {
        if (function->start <= address &&
            PEEK_SYMBOL(view, symbol, st_size, &function->size) &&
            address - function->start < function->size &&
            PEEK_SYMBOL(view, symbol, st_info, &info) &&
            ELF64_ST_TYPE(info) == STT_FUNC) {
            return PEEK_SYMBOL(view, symbol, st_name, &name) &&
                   avi_peek_name(view, strtab + name, function->name, MAX_NAME);
        }
    }
    return false;
}

static bool matches_any(char **patterns, const char *name)
{
    while (*patterns && !g_pattern_match_simple(*patterns, name)) {
        patterns++;
    }
    return *patterns;
}

static void name_code(AviView *view, uint64_t module, AviCode *code)
{
    const AviDescription *description = view->guest->description;
    g_autofree char *symbol = NULL;
    char name[MAX_NAME];
    Function function;

    if (!avi_peek_name(view, module + description->modules.name, name,
                       MAX_NAME) ||
        !find_function(view, module, code->address, &function)) {
        code->role = AVI_CODE_NAMELESS;
        return;
    }
    if (matches_any(description->deferring_names, function.name)) {
        code->role = AVI_CODE_DEFERS;
    } else if (matches_any(description->flush_owner_names, function.name)) {
        code->role = AVI_CODE_OWNS_FLUSH;
    }
    code->function = function.start;
    symbol = g_strdup_printf("{\"module\":\"%s\",\"function\":\"%s\","
                             "\"offset\":%" PRIu64 ",\"size\":%" PRIu64 "}",
                             name, function.name,
                             code->address - function.start, function.size);
    code->symbol = g_ref_string_new(symbol);
    code->symbol_hash = g_str_hash(symbol);
}

static void read_orc_table(AviView *view, uint64_t module, AviOrcTable *orc)
{
    const AviOrcTable *at = &view->guest->description->module_orc;

    if (!at->ips || !avi_peek(view, module + at->count, 4, &orc->count) ||
        !avi_peek(view, module + at->ips, 8, &orc->ips) ||
        !avi_peek(view, module + at->entries, 8, &orc->entries)) {
        orc->count = 0;
    }
}

static bool add_guard(AviView *view, AviCode *code, uint64_t address)
{
    unsigned i = code->guard_count++;

    code->guards[i].address = address;
    return avi_peek(view, address, 8, &code->guards[i].word);
}

static const AviModuleRegion *region_with(AviView *view, uint64_t module,
                                          uint64_t address)
{
    const GArray *regions = view->guest->description->module_regions;

    for (unsigned i = 0; i < regions->len; i++) {
        const AviModuleRegion *region = &g_array_index(regions, AviModuleRegion,
                                                       i);
        uint64_t start, size;

        if (avi_peek(view, module + region->start, 8, &start) &&
            avi_peek(view, module + region->size, 4, &size) &&
            address - start < size) {
            return region;
        }
    }
    return NULL;
}

bool avi_find_in_modules(AviView *view, AviCode *code, AviOrcTable *orc)
{
    const AviDescription *description = view->guest->description;
    uint64_t head = description->modules.head +
                    view->guest->kernel.kaslr_offset;
    uint64_t link = head;

    for (unsigned i = 0; description->modules.head && i < MAX_MODULES &&
         avi_peek(view, link, 8, &link) && link != head; i++) {
        uint64_t module = link - description->modules.list;
        const AviModuleRegion *region = region_with(view, module,
                                                    code->address);

        if (region) {
            name_code(view, module, code);
            read_orc_table(view, module, orc);
            return add_guard(view, code, code->address & ~7) &&
                   add_guard(view, code, module + region->start) &&
                   add_guard(view, code, module + description->modules.name);
        }
    }
    return false;
}
