/*
 * Buffers that an emulated device holds while it works on a request
 *
 * If one is revoked meanwhile, the rest of its DMA faults on hardware. A device
 * that has a pointer into RAM, and not a copy, is not even stopped.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tracker.h"

/* Each invalidation looks at them all. Any more are not followed. */
#define MAX_BUFFERS 16384

typedef struct Buffer {
    const void *pointer;
    AviRequest request;
    uint16_t domain;
    uint64_t last;
    uint64_t target;
    uint64_t since;
    uint64_t valid_in_batch;

    unsigned holds;
    /* Reported, or held at two addresses: a release does not say which. */
    bool is_ignored;
} Buffer;

typedef struct Held {
    AviChecker *checker;
    GHashTable *buffers;    /* NULL until there is one */
    AviSpare *spares;
    uint64_t batch;         /* counts writes of the command tail */

    /* The newest, while it is held and until the next batch; or NULL */
    const Buffer *newest;
    AviStep newest_leaf;    /* the entry that maps it */
} Held;

static guint hash_buffer(gconstpointer buffer)
{
    return g_direct_hash(((const Buffer *)buffer)->pointer);
}

static gboolean is_same_buffer(gconstpointer one, gconstpointer other)
{
    const Buffer *a = one, *b = other;

    return a->pointer == b->pointer && a->request.device == b->request.device;
}

static void free_held(void *opaque)
{
    Held *all = opaque;

    g_clear_pointer(&all->buffers, g_hash_table_unref);
    avi_free_spares(&all->spares);
}

/*
 * A transfer comes as one buffer for each page. If @buffer's entry lies next to
 * the newest one's, in a host table, then reading that entry saves a walk.
 */
static bool follows_newest(Held *all, Buffer *buffer)
{
    const AviRequest *request = &buffer->request;
    const Buffer *newest = all->newest;
    AviStep *leaf = &all->newest_leaf;
    AviTableId table = { leaf->address, .kind = AVI_TABLE_HOST, .level = 1 };
    AviDecoded next;

    if (!newest || newest->is_ignored || leaf->level != 1 ||
        request->device != newest->request.device ||
        request->pasid != newest->request.pasid ||
        request->write != newest->request.write ||
        request->address !=
        (newest->request.address | avi_offset_mask(AVI_PAGE_SHIFT)) + 1 ||
        !(request->address & avi_offset_mask(avi_level_shift(2)))) {
        return false;
    }
    next = avi_read_decoded(all->checker->iommu, table, 1);
    if (!next.shift ||
        !(next.rights & (request->write ? AVI_WRITE : AVI_READ))) {
        return false;
    }
    leaf->address += sizeof(leaf->entry);
    buffer->domain = newest->domain;
    buffer->target = next.page |
                     (request->address & avi_offset_mask(next.shift));
    return true;
}

static void find_target(Held *all, Buffer *buffer)
{
    AviChecker *checker = all->checker;
    AviWalkResult present;
    AviWalk walk;

    avi_peek_dte(checker->iommu, buffer->request.device, &walk);
    buffer->domain = walk.source.domain;
    buffer->target = avi_walk_anew(checker->tracker, &buffer->request,
                                   &present);
    /* A copy is held even if nothing maps it, and so nothing revokes it. */
    buffer->is_ignored = buffer->target == AVI_UNKNOWN;
    all->newest_leaf = present.step;
    /* With these, a page's host entry does not say where a request goes. */
    if ((walk.dte[0] & AVI_DTE0_GV) ||
        (checker->iommu->state.exclusion_base & AVI_EXCLUSION_ENABLE)) {
        all->newest_leaf.level = 0;
    }
}

static void buffer_held(void *opaque, const AviRequest *request,
                        uint64_t length, const void *pointer)
{
    Held *all = opaque;
    Buffer fresh = {
        pointer, *request, .last = request->address + length - 1,
        .since = avi_now(all->checker->iommu), .holds = 1
    };
    Buffer *held;

    all->buffers = all->buffers ?:
                   g_hash_table_new_full(hash_buffer, is_same_buffer, g_free,
                                         NULL);
    held = g_hash_table_lookup(all->buffers, &fresh);
    if (held) {
        held->holds++;
        held->is_ignored |= held->request.address != request->address ||
                            held->last != fresh.last;
    } else if (g_hash_table_size(all->buffers) == MAX_BUFFERS) {
        avi_note_unchecked(all->checker,
                           "buffers held by devices, beyond 16,384");
    } else {
        if (!follows_newest(all, &fresh)) {
            find_target(all, &fresh);
        }
        all->newest = held = avi_take_spare(&all->spares, sizeof(*held));
        *held = fresh;
        g_hash_table_add(all->buffers, held);
    }
}

static void buffer_released(void *opaque, uint16_t device, const void *pointer)
{
    Held *all = opaque;
    Buffer key = { pointer, .request.device = device };
    Buffer *held = all->buffers ? g_hash_table_lookup(all->buffers, &key) :
                                  NULL;

    if (held && !--held->holds) {
        g_hash_table_steal(all->buffers, &key);
        avi_keep_spare(&all->spares, held);
        all->newest = all->newest == held ? NULL : all->newest;
    }
}

static void report(AviChecker *checker, const Buffer *buffer,
                   const AviWalkResult *present, const AviRecord *command)
{
    const AviRequest *request = &buffer->request;
    AviFinding finding = {
        checker, AVI_RULE_HELD_BUFFER, "buffer revoked while a device holds it",
        &(AviSource) { request->pasid, request->device, buffer->domain },
        avi_block(0, present->address, AVI_PAGE_SHIFT)
    };

    AVI_ADD_FACT(&finding, "cached", request->write ? "write" : "read",
                 { "first", request->address }, { "last", buffer->last });
    avi_add_number(&finding, "cached_ns", buffer->since);
    avi_add_present(&finding, AVI_CACHE_TRANSLATION, present);
    avi_add_command(&finding, command, "request-under-way");
    avi_report(&finding, NULL);
}

static bool is_valid(AviChecker *checker, const Buffer *buffer,
                     uint64_t address, AviWalkResult *present)
{
    AviRequest request = buffer->request;

    request.address = address;
    return avi_walk_anew(checker->tracker, &request, present) ==
           buffer->target + address - buffer->request.address && present->found;
}

static bool is_named(const Buffer *buffer, const AviRecord *command)
{
    switch (command->code) {
    case AVI_INVALIDATE_IOMMU_PAGES:
        return command->domain == buffer->domain &&
               command->address <= buffer->last &&
               (command->address | avi_offset_mask(command->shift)) >=
               buffer->request.address;
    case AVI_INVALIDATE_DEVTAB_ENTRY:
        return command->device == buffer->request.device;
    default:
        return command->code == AVI_INVALIDATE_IOMMU_ALL;
    }
}

static void commands_queued(void *opaque, uint64_t old_tail)
{
    Held *all = opaque;

    all->batch++;
    all->newest = NULL;
}

/* A wide invalidation alone is no fault: the tables must have changed too. */
static void check_buffers(Held *all, const AviRecord *command)
{
    AviChecker *checker = all->checker;
    uint64_t last = command->address | avi_offset_mask(command->shift ?: 64);
    AviWalkResult present;
    GHashTableIter each;
    Buffer *buffer;

    g_hash_table_iter_init(&each, all->buffers);
    while (g_hash_table_iter_next(&each, (void **)&buffer, NULL)) {
        uint64_t first = MAX(command->address, buffer->request.address);

        if (buffer->is_ignored || buffer->valid_in_batch == all->batch ||
            !is_named(buffer, command)) {
            continue;
        }
        if (is_valid(checker, buffer, first, &present) &&
            is_valid(checker, buffer, MIN(last, buffer->last), &present)) {
            /* A batch's stores all came before it, so one look is enough. */
            buffer->valid_in_batch = all->batch;
        } else {
            buffer->is_ignored = true;
            report(checker, buffer, &present, command);
        }
    }
}

static void command_done(void *opaque, const AviCommand *command)
{
    Held *all = opaque;

    if (all->buffers && avi_is_invalidation(command) &&
        command->injection != AVI_INJECT_DROP) {
        check_buffers(all, &all->checker->tracer->last_command);
    }
}

static void ignore(void *buffer, void *same, void *opaque)
{
    ((Buffer *)buffer)->is_ignored = true;
}

/* What firmware or an earlier kernel has left running is not this driver's. */
static void ring_started(void *opaque)
{
    Held *all = opaque;

    if (all->buffers) {
        g_hash_table_foreach(all->buffers, ignore, NULL);
    }
}

/* Not saved, since devices hold no buffer while a machine is. */
const AviCheck avi_check_held_buffers = { sizeof(Held), {
    .ring_started = ring_started,
    .buffer_held = buffer_held,
    .buffer_released = buffer_released,
    .commands_queued = commands_queued,
    .command_done = command_done,
    .free = free_held,
} };
