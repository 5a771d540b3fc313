/*
 * The stacks that have been recorded
 *
 * A stack is recorded once, and then referred to by its number. That is a hash
 * of its frames, so it stays valid when a restored machine adds to a trace. The
 * names of frames in modules go with it, since the same addresses may hold
 * other code later.
 *
 * When the table is full it becomes the older one, and the one before that is
 * forgotten. A stack in the older table can be found, but is recorded again.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

/* Of one table: each stack counts 1, and so does each frame with a symbol. */
#define MAX_WEIGHT  65536
#define MAX_KEPT    16384

typedef struct Stack {
    uint64_t kaslr_offset;
    bool is_foreign;
    uint32_t site;
    unsigned depth;
    struct { uint64_t address; char *symbol; } frames[];
} Stack;

static size_t size_of(unsigned depth)
{
    return sizeof(Stack) + depth * sizeof(((Stack *)NULL)->frames[0]);
}

void avi_free_stack(void *opaque)
{
    Stack *stack = opaque;

    for (unsigned i = 0; i < stack->depth; i++) {
        g_clear_pointer(&stack->frames[i].symbol, g_ref_string_release);
    }
    g_free(stack);
}

static const Stack *find_stack(AviGuest *guest, uint32_t number)
{
    void *key = GUINT_TO_POINTER(number);

    return g_hash_table_lookup(guest->kept_stacks, key) ?:
           g_hash_table_lookup(guest->stacks, key) ?:
           g_hash_table_lookup(guest->older_stacks, key);
}

void avi_keep_stack(AviGuest *guest, uint32_t number)
{
    void *key = GUINT_TO_POINTER(number), *stack;

    if (g_hash_table_size(guest->kept_stacks) < MAX_KEPT &&
        g_hash_table_steal_extended(guest->stacks, key, NULL, &stack)) {
        g_hash_table_insert(guest->kept_stacks, key, stack);
    }
}

uint32_t avi_stack_site(AviGuest *guest, uint32_t number)
{
    const Stack *stack = find_stack(guest, number);

    return stack ? stack->site : number;
}

void avi_send_stack(AviGuest *guest, uint32_t number, AviRecordSink *sink,
                    void *opaque)
{
    const Stack *stack = find_stack(guest, number);
    AviRecord record = avi_record(guest->tracer, AVI_RECORD_STACK, NULL);
    uint64_t addresses[AVI_MAX_FRAMES];

    if (!stack) {
        return;
    }
    for (unsigned i = 0; i < stack->depth; i++) {
        addresses[i] = GUINT64_TO_LE(stack->frames[i].address);
    }
    record.stack.number = number;
    record.stack.slide = stack->kaslr_offset;
    record.stack.is_foreign = stack->is_foreign;
    avi_send_with_payload(sink, opaque, &record, addresses,
                          stack->depth * sizeof(*addresses));

    record = avi_record(guest->tracer, AVI_RECORD_SYMBOL, NULL);
    record.other.number = number;
    for (unsigned i = 0; i < stack->depth; i++) {
        const char *name = stack->frames[i].symbol;

        if (name) {
            record.address = stack->frames[i].address;
            avi_send_with_payload(sink, opaque, &record, name, strlen(name));
        }
    }
}

static uint32_t hash_frames(const AviBacktrace *backtrace, unsigned depth)
{
    uint64_t hash = 0;

    for (unsigned i = 0; i < depth; i++) {
        const AviFrame *frame = &backtrace->frames[i];

        hash ^= frame->address;
        hash += frame->code ? (uint64_t)frame->code->symbol_hash << 32 | 1 : 0;
        hash *= UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return (uint32_t)hash ?: 1;
}

static Stack *new_stack(AviGuest *guest, const AviBacktrace *backtrace)
{
    Stack *stack = g_malloc0(size_of(backtrace->depth));

    stack->is_foreign = guest->kernel.is_absent;
    stack->kaslr_offset = stack->is_foreign ? 0 : guest->kernel.kaslr_offset;
    stack->site = hash_frames(backtrace, backtrace->own_depth);
    stack->depth = backtrace->depth;
    guest->stacks_weight++;
    for (unsigned i = 0; i < stack->depth; i++) {
        const AviCode *code = backtrace->frames[i].code;

        stack->frames[i].address = backtrace->frames[i].address;
        if (code && code->symbol) {
            stack->frames[i].symbol = g_ref_string_acquire(code->symbol);
            guest->stacks_weight++;
        }
    }
    return stack;
}

uint32_t avi_record_stack(AviGuest *guest, const AviBacktrace *backtrace)
{
    uint32_t number = hash_frames(backtrace, backtrace->depth);
    void *key = GUINT_TO_POINTER(number);

    if (!guest->tracer->options.record_guest) {
        return 0;
    }
    if (guest->stacks_weight >= MAX_WEIGHT) {
        GHashTable *emptied = guest->older_stacks;

        g_hash_table_remove_all(emptied);
        guest->older_stacks = guest->stacks;
        guest->stacks = emptied;
        guest->stacks_weight = 0;
    }
    if (!g_hash_table_contains(guest->stacks, key) &&
        !g_hash_table_contains(guest->kept_stacks, key)) {
        g_hash_table_insert(guest->stacks, key, new_stack(guest, backtrace));
        avi_send_stack(guest, number, guest->tracer->host->record,
                       guest->iommu->opaque);
    }
    return number;
}

static void *archive_stack(AviArchive *archive, void *value, void *opaque)
{
    Stack *stack = value;

    stack = avi_archive_item(archive, stack, stack ? size_of(stack->depth) : 0);
    for (unsigned i = 0; i < stack->depth; i++) {
        char **symbol = &stack->frames[i].symbol;

        if (*symbol && avi_is_loading(archive)) {
            g_autofree char *text = avi_archive_item(archive, NULL, 0);

            *symbol = g_ref_string_new(text);
        } else if (*symbol) {
            avi_archive_item(archive, *symbol, strlen(*symbol) + 1);
        }
    }
    return stack;
}

void avi_archive_stacks(AviGuest *guest, AviArchive *archive)
{
    avi_archive_table(archive, guest->stacks, archive_stack, NULL);
    avi_archive_table(archive, guest->older_stacks, archive_stack, NULL);
    avi_archive_table(archive, guest->kept_stacks, archive_stack, NULL);
    AVI_ARCHIVE(archive, guest->stacks_weight);
}
