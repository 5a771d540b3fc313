/*
 * Reading the description of a guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "description.h"

#define GROUP           "guest"
#define MAX_SLIDES      1024
#define MAX_PATTERNS    256

/* A key has one row of numbers, or else a list of them in a GArray. */
typedef struct Key {
    const char *name;
    size_t offset;
    size_t row_size;
    unsigned max_rows;      /* 0 if it is no list */
} Key;

#define ROW(name, member) \
    { name, offsetof(AviDescription, member), \
      sizeof(((AviDescription *)NULL)->member) }
#define LIST(name, member, type, max_rows) \
    { name, offsetof(AviDescription, member), sizeof(type), max_rows }

static const Key keys[] = {
    ROW("mark", signature),
    ROW("slides", kaslr),
    LIST("code", code, AviCodeRange, 64),
    LIST("frameless", frameless, AviCodeRange, 65536),
    LIST("promising", flush_owners, AviCodeRange, 4096),
    LIST("deferring", deferring, AviCodeRange, 4096),
    LIST("queuing", queuing, AviCodeRange, 4096),
    LIST("tasks", tasks, AviCodeRange, 64),
    LIST("flushing", flushing, AviFlushFunction, 4096),
    ROW("gather", gather),
    ROW("alloc-iova", alloc_iova),
    ROW("free-iova", free_iova),
    ROW("task-exit", task_exit),
    ROW("frame-pointers", has_frame_pointers),
    ROW("unwind-table", orc),
    LIST("rule-codes", orc_codes, AviOrcCode, 1024),
    LIST("trampolines", trampolines, uint64_t, 16),
    LIST("return-hooks", return_hooks, AviReturnHook, 16),
    ROW("modules", modules),
    LIST("module-regions", module_regions, AviModuleRegion, 8),
    ROW("module-unwind-table", module_orc),
    ROW("module-symbols", module_kallsyms),
    ROW("pages", pages),
    ROW("saved-registers", pt_regs),
    LIST("hooks", api_functions, AviApiFunction, 256),
    LIST("consuming", packet_frees, AviCodeRange, 256),
    ROW("device-name", device_name),
    ROW("page-lru", page_lru),
    ROW("folio-batch", folio_batch),
    ROW("slabs", slabs),
    ROW("slab-cache", kmem_cache),
    ROW("lists", sg),
    ROW("sg-pointers", sg_pointers),
    ROW("sg-dma-flags", sg_dma_flags),
    LIST("core-functions", core_functions, AviCoreFunction, 64),
    LIST("page-frees", page_frees, AviFreeFunction, 16),
    ROW("irq-number", irq_number),
    ROW("domain-type", domain_type),
    ROW("folio-pincount", folio_pincount),
    ROW("sva", sva),
    ROW("shared-table", shared_table),
};

static char *read_key(GKeyFile *file, const Key *key, void *member)
{
    size_t width = key->row_size / sizeof(uint64_t);
    size_t count = 0;
    g_auto(GStrv) words =
        g_key_file_get_string_list(file, GROUP, key->name, &count, NULL);
    uint64_t *numbers = member;

    if (count % width || count / width > MAX(key->max_rows, 1)) {
        return g_strdup_printf("%s takes at most %u rows of %zu numbers",
                               key->name, MAX(key->max_rows, 1), width);
    }
    if (key->max_rows) {
        GArray *rows = g_array_new(false, true, key->row_size);

        *(GArray **)member = g_array_set_size(rows, count / width);
        numbers = (uint64_t *)rows->data;
    }
    for (size_t i = 0; i < count; i++) {
        guint64 number;

        if (!g_ascii_string_to_unsigned(words[i], 16, 0, UINT64_MAX, &number,
                                        NULL)) {
            return g_strdup_printf("%s takes hexadecimal numbers", key->name);
        }
        numbers[i] = number;
    }
    return NULL;
}

static char *read_patterns(GKeyFile *file, const char *name, char ***patterns)
{
    *patterns = g_key_file_get_string_list(file, GROUP, name, NULL, NULL) ?:
                g_new0(char *, 1);
    if (g_strv_length(*patterns) > MAX_PATTERNS) {
        return g_strdup_printf("%s takes at most %u names", name, MAX_PATTERNS);
    }
    return NULL;
}

static bool is_valid(const AviApiFunction *function)
{
    uint64_t action = function->action;
    bool needs_device = action <= AVI_CREATE_POOL || action == AVI_BIND ||
                        action == AVI_UNBIND;

    for (unsigned i = 0; i < AVI_ARGUMENT_COUNT; i++) {
        if (function->positions[i] > AVI_MAX_ARGUMENTS) {
            return false;
        }
    }
    return action < AVI_ACTION_COUNT &&
           needs_device == !!function->positions[AVI_ARGUMENT_DEVICE];
}

static char *check_values(const AviDescription *description)
{
    const GArray *functions = description->api_functions;
    const GArray *core = description->core_functions;
    const GArray *flushing = description->flushing;
    const GArray *hooks = description->return_hooks;
    const GArray *codes = description->orc_codes;

    for (unsigned i = 0; i < functions->len; i++) {
        if (!is_valid(&g_array_index(functions, AviApiFunction, i))) {
            return g_strdup("hooks has a row that makes no sense");
        }
    }
    for (unsigned i = 0; i < core->len; i++) {
        if (g_array_index(core, AviCoreFunction, i).action >=
            AVI_CORE_ACTION_COUNT) {
            return g_strdup("core-functions has an action that is not known");
        }
    }
    for (unsigned i = 0; i < flushing->len; i++) {
        const AviFlushFunction *row = &g_array_index(flushing, AviFlushFunction,
                                                     i);

        if (MAX(MAX(row->first, row->second),
                MAX(row->device, MAX(row->domain, row->pasid))) >
            AVI_MAX_ARGUMENTS) {
            return g_strdup("flushing has a row that makes no sense");
        }
    }
    for (unsigned i = 0; i < hooks->len; i++) {
        if (g_array_index(hooks, AviReturnHook, i).argument - 1 >=
            AVI_MAX_ARGUMENTS) {
            return g_strdup("return-hooks has a row that makes no sense");
        }
    }
    for (unsigned i = 0; i < codes->len; i++) {
        const AviOrcCode *row = &g_array_index(codes, AviOrcCode, i);

        if (row->base >= AVI_BASE_COUNT || row->saved_bp >= AVI_BP_COUNT ||
            row->kind >= AVI_FRAME_KIND_COUNT) {
            return g_strdup("rule-codes has a rule that is not known");
        }
    }
    if (description->kaslr.count - 1 >= MAX_SLIDES) {
        return g_strdup_printf("there must be from 1 to %u slides", MAX_SLIDES);
    }
    return NULL;
}

static char *read_all(const char *text, size_t length, AviDescription *result)
{
    g_autoptr(GKeyFile) file = g_key_file_new();

    if (length > AVI_MAX_DESCRIPTION_BYTES) {
        return g_strdup_printf("it is larger than %u MiB",
                               AVI_MAX_DESCRIPTION_BYTES >> 20);
    }
    if (!length || !g_key_file_load_from_data(file, text, length, 0, NULL) ||
        !g_key_file_has_group(file, GROUP)) {
        return g_strdup("it is no key file with the group [" GROUP "]");
    }
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        char *problem = read_key(file, &keys[i],
                                 (char *)result + keys[i].offset);

        if (problem) {
            return problem;
        }
    }
    return read_patterns(file, "promising-names",
                         &result->flush_owner_names) ?:
           read_patterns(file, "deferring-names", &result->deferring_names) ?:
           check_values(result);
}

AviDescription *avi_parse_description(const char *text, size_t length,
                                      char **problem)
{
    AviDescription *description = g_new0(AviDescription, 1);

    *problem = read_all(text, length, description);
    if (*problem) {
        g_clear_pointer(&description, avi_free_description);
    }
    return description;
}

void avi_free_description(AviDescription *description)
{
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (keys[i].max_rows) {
            g_clear_pointer((GArray **)((char *)description + keys[i].offset),
                            g_array_unref);
        }
    }
    g_strfreev(description->flush_owner_names);
    g_strfreev(description->deferring_names);
    g_free(description);
}

const AviCodeRange *avi_range_with(const GArray *ranges, uint64_t address)
{
    for (unsigned i = 0; i < ranges->len; i++) {
        const AviCodeRange *range = &g_array_index(ranges, AviCodeRange, i);

        if (range->start <= address && address < range->end) {
            return range;
        }
    }
    return NULL;
}
