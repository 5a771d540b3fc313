/*
 * Which memory the IOMMU can reach as a table, and by which ways
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_INVALIDATION_TABLES_H
#define DMA_CHECK_INVALIDATION_TABLES_H

#include "decode.h"

#define AVI_MAX_TABLES_ON_PAGE  64

typedef struct AviTable AviTable;

/* Who uses a root table. Devices that agree in this share one link to it. */
typedef struct AviRootUser {
    uint16_t id;    /* a domain's; for an interrupt table, a device's */
    bool tracks_dirty;
} AviRootUser;

/* A pointer to a table, from another table's entry or from a device's */
typedef struct AviLink {
    AviTable *child;
    AviTable *parent;   /* NULL for a root */
    unsigned index;     /* in the parent */
    unsigned place;     /* in the child's array of parents */
    uint64_t known_entry;   /* a value of that entry which leads to the child */
    AviRootUser user;   /* of a root */
    unsigned holds;     /* a root's refcount */
} AviLink;

struct AviTable {
    AviTableId id;
    GPtrArray *parents;     /* AviLinks; with none left, the table is freed */
    AviLink **children;     /* for each entry; NULL until there is one */
    bool was_wiped;         /* zeroed again, since it was unlinked */
};

typedef struct AviTables {
    AviChecker *checker;
    GHashTable *pages;      /* from a page's number to its tables */
    unsigned link_count;
    unsigned directory_count;
} AviTables;

/* One of the ways by which requests reach an entry */
typedef struct AviPlace {
    const AviLink *root;
    uint64_t address;   /* the first IOVA that the entry translates */
    uint32_t pasid;
} AviPlace;

typedef void AviPlaceVisitor(AviPlace place, void *opaque);

void avi_init_tables(AviTables *tables, AviChecker *checker);
/* After every root has been released */
void avi_destroy_tables(AviTables *tables);

/*
 * Takes a reference to a root table, and watches it and all tables below it.
 * Returns NULL if @id has no kind, or if a limit has been reached.
 */
AviLink *avi_hold_root(AviTables *tables, AviTableId id, AviRootUser user);
void avi_release_root(AviTables *tables, AviLink *root);
/* After a store to a host, guest or GCR3 table */
void avi_relink(AviTables *tables, AviTable *parent, unsigned index,
                AviTableId child);

AviTable *avi_find_table(const AviTables *tables, AviTableId id);
/* Returns how many it has put in @ids. */
unsigned avi_tables_at(const AviTables *tables, uint64_t address,
                       AviTableId ids[AVI_MAX_TABLES_ON_PAGE]);

/* Whether @old's table is @new's, or is reached from it through entries 0 */
bool avi_has_grown_from(const AviLink *new, const AviLink *old);

/* From the place of @table to that of its entry */
AviPlace avi_place_of_entry(AviPlace place, AviTableId table, unsigned index);
/* @visit may link or unlink only tables of the kind AVI_TABLE_UNLINKED. */
void avi_foreach_place(AviTables *tables, const AviTable *table, unsigned index,
                       AviPlaceVisitor *visit, void *opaque);

#endif
