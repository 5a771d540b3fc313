/*
 * Page tables that outlive their domain, and interrupt entries that outlive
 * their interrupt
 *
 * We note each table that compare.c walks, and drop the note when Linux
 * frees that page. A table that is still noted a grace period after its domain
 * was freed has leaked. Domains that have had a morsel mounted are left out,
 * since a morsel's tables are not theirs.
 *
 * An interrupt entry belongs to the interrupt whose activation enabled it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

/* Twice what the tracker can watch. They take under 64 MiB. */
#define MAX_TABLES      (1u << 18)
#define MAX_INTERRUPTS  65536

#define KEY(address)    GSIZE_TO_POINTER(address)

typedef struct Table {
    uint64_t domain;    /* 0 once a call has begun to free it */
    AviStore unlinked;  /* has no kind if the table is still linked */

    uint64_t freeing_call;
    bool has_lost_domain;   /* that call has returned, */
    AviMoment returned;
    uint64_t run_time;      /* at this time */
} Table;

void avi_note_table(AviMappings *mappings, const AviDomain *domain,
                    uint64_t address)
{
    Table *table = g_hash_table_lookup(mappings->tables, KEY(address));

    if (!table && g_hash_table_size(mappings->tables) == MAX_TABLES) {
        avi_note_unchecked(mappings->checker,
                           "whether tables beyond 262,144 were freed");
    } else if (!table || table->domain != domain->address) {
        g_hash_table_insert(mappings->tables, KEY(address), g_memdup2(
            &(Table) { domain->address }, sizeof(Table)));
    }
}

void avi_note_unlinked_table(AviMappings *mappings, uint64_t address)
{
    Table *table = g_hash_table_lookup(mappings->tables, KEY(address));

    if (table) {
        table->unlinked = avi_current_store(mappings->tracker)->store;
        avi_keep_stack(mappings->guest, table->unlinked.moment.caller.stack);
    }
}

static void page_freed(void *mappings, uint64_t physical, uint64_t size,
                       bool is_object)
{
    g_hash_table_remove(((AviMappings *)mappings)->tables, KEY(physical));
}

static void at_free(void *opaque, const void *data, AviView *view)
{
    const uint64_t *arguments = view->registers.arguments;
    const AviFreeFunction *function = data;
    AviMappings *mappings = opaque;

    if (g_hash_table_size(mappings->tables) &&
        (!avi_foreach_freed(view, function->action, arguments[0], arguments[1],
                            page_freed, mappings) || !view->reads_left)) {
        avi_note_unchecked(mappings->checker, "whether tables were freed, "
                           "after a list of pages that could not be read");
        g_hash_table_remove_all(mappings->tables);
    }
}

void avi_hook_page_frees(AviMappings *mappings)
{
    AviGuest *guest = mappings->guest;

    AVI_FOREACH_ITEM(AviFreeFunction, function,
                     guest->description->page_frees) {
        avi_hook_function(guest, function->start, at_free, mappings, function);
    }
}

#define FOREACH_TABLE(iterator, address, table, mappings)               \
    for (g_hash_table_iter_init(&iterator, (mappings)->tables);         \
         g_hash_table_iter_next(&iterator, &address, (void **)&table);)

void avi_domain_free_begins(AviMappings *mappings, const AviCoreCall *call)
{
    const AviDomain *domain = avi_find_domain(mappings, call->domain);
    GHashTableIter iterator;
    void *address;
    Table *table;

    FOREACH_TABLE(iterator, address, table, mappings) {
        if (table->domain != call->domain) {
            continue;
        }
        table->domain = 0;
        table->freeing_call = call->number;
        if (!domain || domain->has_had_mounts) {
            g_hash_table_iter_remove(&iterator);
        }
    }
}

void avi_domain_free_ends(AviMappings *mappings, const AviCoreCall *call,
                          AviView *view)
{
    AviMoment returned = avi_moment_of_return(call, view);
    GHashTableIter iterator;
    void *address;
    Table *table;

    FOREACH_TABLE(iterator, address, table, mappings) {
        if (table->freeing_call == call->number) {
            table->has_lost_domain = mappings->state.may_have_leaks = true;
            table->returned = returned;
            table->run_time = avi_run_time(mappings->checker);
        }
    }
}

static void report_table(AviMappings *mappings, uint64_t address,
                         const Table *table)
{
    AviFinding finding = {
        mappings->checker, AVI_RULE_LEAKED_TABLE,
        "page table outlives its domain", .store = &table->unlinked,
        .cause = table->freeing_call
    };

    avi_add_moment(&finding, "returned", &table->returned);
    avi_add_number(&finding, "table", address);
    avi_report(&finding, NULL);
}

uint64_t avi_check_leaked_tables(void *opaque)
{
    AviMappings *mappings = opaque;
    AviTableId users[AVI_MAX_TABLES_ON_PAGE];
    uint64_t oldest = AVI_NEVER;
    GHashTableIter iterator;
    void *address;
    Table *table;

    if (!mappings->state.may_have_leaks) {
        return AVI_NEVER;
    }
    FOREACH_TABLE(iterator, address, table, mappings) {
        if (!table->has_lost_domain) {
            continue;
        }
        if (!avi_grace_is_over(mappings->checker, table->run_time)) {
            oldest = MIN(oldest, table->run_time);
            continue;
        }
        /* Another domain may share it. */
        if (!avi_tables_at(&mappings->tracker->tables,
                           GPOINTER_TO_SIZE(address), users)) {
            report_table(mappings, GPOINTER_TO_SIZE(address), table);
        }
        g_hash_table_iter_remove(&iterator);
    }
    mappings->state.may_have_leaks = oldest != AVI_NEVER;
    return oldest;
}

void avi_note_interrupt_entry(void *opaque, uint16_t device, uint64_t address,
                              bool is_enabled)
{
    AviMappings *mappings = opaque;
    GHashTable *interrupts = mappings->interrupts;
    const AviCoreCall *call = is_enabled ? avi_current_call(mappings) : NULL;

    if (!is_enabled) {
        g_hash_table_remove(interrupts, KEY(address));
    } else if (!call || call->action != AVI_CORE_ACTIVATE_IRQ) {
        return;
    } else if (g_hash_table_size(interrupts) == MAX_INTERRUPTS) {
        avi_note_unchecked(mappings->checker,
                           "whether interrupt entries beyond 65,536 ended");
    } else {
        g_hash_table_insert(interrupts, KEY(address),
                            KEY(avi_halves(call->first, device)));
    }
}

void avi_check_freed_interrupts(AviMappings *mappings, const AviCoreCall *call,
                                AviView *view)
{
    GHashTableIter iterator;
    void *address, *owner;

    g_hash_table_iter_init(&iterator, mappings->interrupts);
    while (g_hash_table_iter_next(&iterator, &address, &owner)) {
        uint32_t irq = GPOINTER_TO_SIZE(owner);
        AviSource source = { AVI_NO_PASID, GPOINTER_TO_SIZE(owner) >> 32 };
        AviFinding finding = {
            mappings->checker, AVI_RULE_LEAKED_INTERRUPT,
            "interrupt entry outlives its interrupt", &source,
            .unnamed = AVI_NAMES_NO_DOMAIN
        };
        uint64_t entry;

        if (irq - call->first >= call->size) {
            continue;
        }
        /* Stores are not seen while the IOMMU is off. */
        if (avi_peek_physical(mappings->checker->iommu,
                              GPOINTER_TO_SIZE(address), 4, &entry) &&
            (entry & AVI_IRTE0_REMAP_EN)) {
            avi_add_call(&finding, call, view);
            avi_add_number(&finding, "irq", irq);
            avi_report(&finding, NULL);
        }
        g_hash_table_iter_remove(&iterator);
    }
}

static void *archive_table(AviArchive *archive, void *table, void *opaque)
{
    return avi_archive_item(archive, table, sizeof(Table));
}

void avi_archive_leaks(void *opaque, AviArchive *archive)
{
    AviMappings *mappings = opaque;

    avi_archive_table(archive, mappings->tables, archive_table, NULL);
    avi_archive_table(archive, mappings->interrupts, NULL, NULL);
}
