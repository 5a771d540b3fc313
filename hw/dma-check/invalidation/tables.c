/*
 * Which memory the IOMMU can reach as a table, and by which ways
 *
 * One table may be linked in many places, as a morsel does, and one page may be
 * read as several tables. Each step down lowers the level, so there is no
 * cycle. No copy of a table is kept, and one that holds only pages is not even
 * read. What lies beyond a limit is not followed, which can hide a bug but
 * invents none.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "tables.h"

/* Enough for 256 GiB in small pages. With the next, they take under 64 MiB. */
#define MAX_LINKS       (1u << 17)
#define MAX_DIRECTORIES (1u << 13)
/* KASAN points thousands of entries at one table. */
#define MAX_PARENTS     16384
/* A table becomes a root only while it has fewer, so roots come early. */
#define MAX_PARENTS_OF_ROOT 256
#define MAX_STEPS_UP    1024    /* for one store */

void avi_init_tables(AviTables *tables, AviChecker *checker)
{
    *tables = (AviTables) {
        checker,
        g_hash_table_new_full(NULL, NULL, NULL,
                              (GDestroyNotify)g_ptr_array_unref)
    };
}

void avi_destroy_tables(AviTables *tables)
{
    g_assert(!tables->link_count);
    g_hash_table_unref(tables->pages);
}

static void watch_page(AviTables *tables, uint64_t page, bool is_watched)
{
    const AviGuest *guest = tables->checker->guest;

    guest->host->watch_page(guest->opaque, page, is_watched);
}

static void start_watching(AviTables *tables)
{
    const AviGuest *guest = tables->checker->guest;

    guest->host->start_watching(guest->opaque);
}

static void *page_key(uint64_t address)
{
    return GSIZE_TO_POINTER(address >> AVI_PAGE_SHIFT);
}

static GPtrArray *tables_on_page(const AviTables *tables, uint64_t address)
{
    return g_hash_table_lookup(tables->pages, page_key(address));
}

#define FOREACH_PAGE(page, id)                                          \
    for (uint64_t page = (id).address & ~(AVI_PAGE_SIZE - 1);           \
         page < (id).address + (id).size; page += AVI_PAGE_SIZE)

AviTable *avi_find_table(const AviTables *tables, AviTableId id)
{
    GPtrArray *on_page = tables_on_page(tables, id.address);

    for (unsigned i = 0; on_page && i < on_page->len; i++) {
        AviTable *table = on_page->pdata[i];

        if (avi_is_same_table(table->id, id)) {
            return table;
        }
    }
    return NULL;
}

unsigned avi_tables_at(const AviTables *tables, uint64_t address,
                       AviTableId ids[AVI_MAX_TABLES_ON_PAGE])
{
    GPtrArray *on_page = tables_on_page(tables, address);
    unsigned count = 0;

    for (unsigned i = 0; on_page && i < on_page->len; i++) {
        const AviTable *table = on_page->pdata[i];

        if (address - table->id.address < table->id.size) {
            ids[count++] = table->id;
        }
    }
    return count;
}

static AviTable *new_table(AviTables *tables, AviTableId id)
{
    AviTable *table;

    FOREACH_PAGE(page, id) {
        GPtrArray *on_page = tables_on_page(tables, page);

        if (on_page && on_page->len == AVI_MAX_TABLES_ON_PAGE) {
            return NULL;
        }
    }

    table = g_new(AviTable, 1);
    *table = (AviTable) { id, g_ptr_array_sized_new(1) };
    FOREACH_PAGE(page, id) {
        GPtrArray *on_page = tables_on_page(tables, page);

        if (!on_page) {
            on_page = g_ptr_array_sized_new(1);
            g_hash_table_insert(tables->pages, page_key(page), on_page);
            watch_page(tables, page, true);
        }
        g_ptr_array_add(on_page, table);
    }
    return table;
}

static void remove_link(AviTables *tables, AviLink *link);

static void free_table(AviTables *tables, AviTable *table)
{
    if (table->children) {
        for (unsigned i = 0; i < AVI_TABLE_ENTRIES; i++) {
            remove_link(tables, table->children[i]);
        }
        tables->directory_count--;
    }
    FOREACH_PAGE(page, table->id) {
        GPtrArray *on_page = tables_on_page(tables, page);

        g_ptr_array_remove_fast(on_page, table);
        if (!on_page->len) {
            g_hash_table_remove(tables->pages, page_key(page));
            watch_page(tables, page, false);
        }
    }
    g_ptr_array_unref(table->parents);
    g_free(table->children);
    g_free(table);
}

static void remove_link(AviTables *tables, AviLink *link)
{
    GPtrArray *parents;

    if (!link) {
        return;
    }
    parents = link->child->parents;
    ((AviLink *)parents->pdata[parents->len - 1])->place = link->place;
    g_ptr_array_remove_index_fast(parents, link->place);
    if (!parents->len) {
        free_table(tables, link->child);
    }
    tables->link_count--;
    g_free(link);
}

static void set_child(AviTables *tables, AviTable *parent, unsigned index,
                      AviTableId id);

static void follow_entries(AviTables *tables, AviTable *table)
{
    if (table->id.kind != AVI_TABLE_GCR3 && table->id.level < 2) {
        return;
    }
    /* First, so that no store falls between the reading and the watching. */
    start_watching(tables);
    for (unsigned i = 0; i < AVI_TABLE_ENTRIES; i++) {
        set_child(tables, table, i,
                  avi_read_decoded(tables->checker->iommu, table->id, i).table);
    }
}

static AviLink *add_link(AviTables *tables, AviTableId id, AviLink link)
{
    AviLink *added;

    if (tables->link_count == MAX_LINKS) {
        avi_note_unchecked(tables->checker, "tables beyond 131,072");
        return NULL;
    }
    link.child = avi_find_table(tables, id) ?: new_table(tables, id);
    if (!link.child) {
        avi_note_unchecked(tables->checker, "tables beyond 64 on one page");
        return NULL;
    }
    link.place = link.child->parents->len;
    if (link.place >= (link.parent ? MAX_PARENTS : MAX_PARENTS_OF_ROOT)) {
        avi_note_unchecked(tables->checker, "a table that more than 16,384 "
                           "entries point at, or 256 if it is a root");
        return NULL;
    }

    added = g_memdup2(&link, sizeof(link));
    tables->link_count++;
    g_ptr_array_add(link.child->parents, added);
    if (link.child->parents->len == 1) {
        follow_entries(tables, link.child);
    }
    return added;
}

static void set_child(AviTables *tables, AviTable *parent, unsigned index,
                      AviTableId id)
{
    AviLink *old = parent->children ? parent->children[index] : NULL;

    if (old ? avi_is_same_table(old->child->id, id) : !id.kind) {
        return;
    }
    if (!parent->children) {
        if (tables->directory_count == MAX_DIRECTORIES) {
            avi_note_unchecked(tables->checker, "directories beyond 8,192");
            return;
        }
        parent->children = g_new0(AviLink *, AVI_TABLE_ENTRIES);
        tables->directory_count++;
    }
    parent->children[index] = !id.kind ? NULL :
        add_link(tables, id, (AviLink) { .parent = parent, .index = index });
    remove_link(tables, old);
}

void avi_relink(AviTables *tables, AviTable *parent, unsigned index,
                AviTableId child)
{
    set_child(tables, parent, index, child);
    start_watching(tables);
}

AviLink *avi_hold_root(AviTables *tables, AviTableId id, AviRootUser user)
{
    AviTable *table;
    AviLink *root;

    if (!id.kind) {
        return NULL;
    }
    table = avi_find_table(tables, id);
    for (unsigned i = 0;
         table && i < MIN(table->parents->len, MAX_PARENTS_OF_ROOT); i++) {
        root = table->parents->pdata[i];
        if (!root->parent && root->user.id == user.id &&
            root->user.tracks_dirty == user.tracks_dirty) {
            root->holds++;
            return root;
        }
    }
    root = add_link(tables, id, (AviLink) { .user = user, .holds = 1 });
    start_watching(tables);
    return root;
}

void avi_release_root(AviTables *tables, AviLink *root)
{
    if (root && !--root->holds) {
        remove_link(tables, root);
    }
}

bool avi_has_grown_from(const AviLink *new, const AviLink *old)
{
    while (new && new->child != old->child) {
        new = new->child->children ? new->child->children[0] : NULL;
    }
    return new;
}

AviPlace avi_place_of_entry(AviPlace place, AviTableId table, unsigned index)
{
    if (table.kind == AVI_TABLE_GCR3) {
        place.pasid |= index << (AVI_INDEX_BITS * (table.level - 1));
    } else {
        place.address |= (uint64_t)index << avi_level_shift(table.level);
    }
    return place;
}

typedef struct Climb {
    AviTables *tables;
    AviPlaceVisitor *visit;
    void *opaque;
    unsigned steps;
} Climb;

/* A device may have rewritten the entry, and its stores are not seen. */
static bool still_holds(const AviTables *tables, AviLink *link)
{
    AviTableId parent = link->parent->id;
    uint64_t entry = avi_read_table_entry(tables->checker->iommu, parent,
                                          link->index);

    if (entry != link->known_entry &&
        avi_is_same_table(link->child->id, avi_decode(parent, entry).table)) {
        link->known_entry = entry;
    }
    return entry && entry == link->known_entry;
}

/* The top tables of the largest modes have entries that no request selects. */
static bool can_be_selected(AviTableId table, unsigned index)
{
    unsigned bits = table.kind == AVI_TABLE_GCR3 ?
                    AVI_PASID_BITS - AVI_INDEX_BITS * (table.level - 1u) :
                    64 - avi_level_shift(table.level);

    return index <= avi_offset_mask(bits);
}

/* The bits that make an address in the upper half of guest tables canonical */
static uint64_t sign_bits(const AviLink *link, unsigned index)
{
    AviTableId table = link->child->id;

    return table.kind == AVI_TABLE_GUEST &&
           link->parent->id.kind == AVI_TABLE_GCR3 &&
           index >= AVI_TABLE_ENTRIES / 2 ?
           ~avi_offset_mask(avi_level_shift(table.level + 1)) : 0;
}

/* PASID 0 has IOVAs, which a driver may flush with or without those bits. */
static bool is_left_out(AviPlace place)
{
    return place.root->child->id.kind == AVI_TABLE_GCR3 && !place.pasid &&
           (int64_t)place.address < 0;
}

static void climb_from(Climb *climb, const AviTable *table, unsigned index,
                       uint64_t address, uint32_t pasid)
{
    AviPlace place = avi_place_of_entry((AviPlace) { NULL, address, pasid },
                                        table->id, index);

    if (!can_be_selected(table->id, index)) {
        return;
    }
    for (unsigned i = 0; i < table->parents->len; i++) {
        AviLink *link = table->parents->pdata[i];

        if (++climb->steps > MAX_STEPS_UP) {
            return;
        }
        if (!link->parent) {
            place.root = link;
            if (!is_left_out(place)) {
                climb->visit(place, climb->opaque);
            }
        } else if (still_holds(climb->tables, link)) {
            climb_from(climb, link->parent, link->index,
                       place.address | sign_bits(link, index), place.pasid);
        }
    }
}

void avi_foreach_place(AviTables *tables, const AviTable *table, unsigned index,
                       AviPlaceVisitor *visit, void *opaque)
{
    Climb climb = { tables, visit, opaque };

    climb_from(&climb, table, index, 0, 0);
    if (climb.steps > MAX_STEPS_UP) {
        avi_note_unchecked(tables->checker, "a store to a table with more than "
                           "1,024 links above it");
    }
}
