/*
 * Whether a device table entry agrees with its device's domain
 *
 * A driver needs several stores for one entry, and then copies it to the
 * device's aliases. So an entry is judged only when the call that changed it
 * returns.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "mappings.h"

#define MAX_ATTACHMENTS 4096

#define GUEST_BITS  (AVI_DTE0_GV | AVI_DTE0_GIOV | AVI_DTE0_GLX)
/* The bits that decide where a request leads, and whether it is recorded */
#define TRANSLATION_BITS_0 \
    (AVI_DTE0_V | AVI_DTE0_TV | AVI_DTE0_HAD | AVI_DTE0_MODE | AVI_ADDRESS | \
     GUEST_BITS | AVI_DTE0_GCR3_14_12 | AVI_DTE0_IR | AVI_DTE0_IW)
#define TRANSLATION_BITS_1 \
    (AVI_DTE1_DOMAIN | AVI_DTE1_GCR3_30_15 | AVI_DTE1_GCR3_51_31)

/* What an entry does with a request that has no PASID */
typedef enum Effect { BLOCKS, PASSES, TRANSLATES, TRANSLATES_TWICE } Effect;

typedef struct Dte {
    uint64_t words[AVI_DTE_WORDS];
} Dte;

static Dte dte_of(AviMappings *mappings, uint16_t device)
{
    Dte dte;

    /* A device beyond the table is blocked. */
    return avi_read_dte(mappings->checker->iommu, device, dte.words) ?
           dte : (Dte) { { AVI_DTE0_V } };
}

static Effect effect_of(Dte dte)
{
    uint64_t word = dte.words[0];
    unsigned stages = !!(word & AVI_DTE0_MODE) +
                      ((word & AVI_DTE0_GV) && (word & AVI_DTE0_GIOV));

    if (!(word & AVI_DTE0_V)) {
        return PASSES;
    }
    return (word & AVI_DTE0_TV) && avi_host_rights(word) & AVI_READ_WRITE ?
           PASSES + stages : BLOCKS;
}

static bool tracks_dirty(Dte dte)
{
    return !(dte.words[0] & AVI_DTE0_MODE) ||
           avi_get(dte.words[0], AVI_DTE0_HAD) == AVI_HAD_DIRTY;
}

/* Returns the title of a finding, or NULL. */
static const char *find_disagreement(const AviDomain *domain,
                                     const AviAttachedDevice *attachment,
                                     Dte dte)
{
    Effect effect = effect_of(dte);

    if (domain->type & AVI_DOMAIN_NESTED) {
        if (effect < TRANSLATES || !(dte.words[0] & AVI_DTE0_MODE)) {
            return "device in a nested domain has no host tables";
        }
        if ((dte.words[0] & GUEST_BITS) != attachment->guest_bits ||
            avi_gcr3_table(dte.words) != attachment->gcr3_table) {
            return "device in a nested domain has lost its guest tables";
        }
    } else if (domain->type & AVI_DOMAIN_PAGING) {
        if (effect != TRANSLATES) {
            return "device is not translated by its domain's tables";
        }
        if (domain->tracks_dirty && !tracks_dirty(dte)) {
            return "device's writes are not tracked";
        }
    } else if (domain->type & AVI_DOMAIN_IDENTITY) {
        if (effect != PASSES) {
            return "device in an identity domain is not passed through";
        }
    } else if (!domain->type && effect != BLOCKS && effect != TRANSLATES) {
        return "device in a blocked domain is not blocked";
    }
    return NULL;
}

static bool have_same_effect(Dte a, Dte b)
{
    return (effect_of(a) == BLOCKS && effect_of(b) == BLOCKS) ||
           (!((a.words[0] ^ b.words[0]) & TRANSLATION_BITS_0) &&
            !((a.words[1] ^ b.words[1]) & TRANSLATION_BITS_1));
}

static void add_dte(AviFinding *finding, const char *name, uint16_t device,
                    Dte dte)
{
    AVI_ADD_FACT(finding, name, NULL, { "device", device },
                 { "word0", dte.words[0] }, { "word1", dte.words[1] });
}

static void report(AviMappings *mappings, const AviAttachedDevice *attachment,
                   const char *title, const AviCoreCall *call, AviView *view)
{
    uint16_t device = attachment->device, alias = attachment->alias;
    Dte dte = dte_of(mappings, device);
    AviSource source = {
        avi_names_pasid(call->action) ? call->pasid : AVI_NO_PASID, device,
        avi_get(dte.words[1], AVI_DTE1_DOMAIN)
    };
    AviFinding finding = {
        mappings->checker, AVI_RULE_WRONG_DEVICE_ENTRY, title, &source,
        .store = &attachment->store
    };

    add_dte(&finding, "entry", device, dte);
    if (alias != device) {
        add_dte(&finding, "alias", alias, dte_of(mappings, alias));
    }
    avi_add_call(&finding, call, view);
    avi_report(&finding, NULL);
}

/* Such a call may have written the device's entry, and not yet the alias's. */
static bool has_call_under_way(AviMappings *mappings, uint64_t domain)
{
    AVI_FOREACH_ITEM(AviCoreCall, call, mappings->calls) {
        if (call->domain == domain) {
            return true;
        }
    }
    return false;
}

static void check_device(AviMappings *mappings, AviAttachedDevice *attachment,
                         const AviCoreCall *call, AviView *view)
{
    AviDomain *domain = avi_find_domain(mappings, attachment->domain);
    Dte dte = dte_of(mappings, attachment->device);
    const char *title;

    if (!domain || !mappings->tracker->device_table) {
        return;
    }
    title = find_disagreement(domain, attachment, dte);
    if (!title && !has_call_under_way(mappings, domain->address) &&
        !have_same_effect(dte, dte_of(mappings, attachment->alias))) {
        title = "device and its alias have different entries";
    }
    if (title) {
        report(mappings, attachment, title, call, view);
    } else if (avi_has_own_tables(domain)) {
        AviAddressSpace space = avi_address_space_of(mappings,
                                                     attachment->device, 0);

        avi_check_pages(mappings, domain, &space, 0, UINT64_MAX, call, view);
    }
    attachment->store = (AviStore) { 0 };
}

static void remove_attachment(AviMappings *mappings,
                              AviAttachedDevice *attachment)
{
    GArray *all = mappings->attachments;

    g_array_remove_index(all, attachment - (AviAttachedDevice *)all->data);
}

static AviAttachedDevice *attachment_of(AviMappings *mappings, uint16_t device)
{
    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        if (attachment->device == device) {
            return attachment;
        }
    }
    return NULL;
}

/*
 * The devices of a group move one by one, and each call writes the entries of
 * all its device's aliases. So those no longer say anything of the others.
 */
static void overwritten_by_other(AviMappings *mappings, uint16_t id)
{
    AviAttachedDevice *owner = attachment_of(mappings, id);

    if (owner) {
        remove_attachment(mappings, owner);
    }
    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        if (attachment->alias == id) {
            attachment->alias = attachment->device;
        }
    }
}

void avi_note_device_entry(void *opaque, uint16_t id, const uint64_t *before,
                           const uint64_t *after)
{
    AviMappings *mappings = opaque;
    const AviCoreCall *call;

    if (!mappings->attachments->len ||
        (!((before[0] ^ after[0]) & TRANSLATION_BITS_0) &&
         !((before[1] ^ after[1]) & TRANSLATION_BITS_1))) {
        return;
    }
    call = avi_current_call(mappings);
    if (call && avi_moves_device(call->action)) {
        overwritten_by_other(mappings, id);
    }
    AVI_FOREACH_ITEM(AviAttachedDevice, attachment, mappings->attachments) {
        if (attachment->device == id || attachment->alias == id) {
            attachment->store = avi_current_store(mappings->tracker)->store;
            attachment->store_call = call ? call->number : 0;
        }
    }
}

void avi_detach(AviMappings *mappings, uint16_t device, AviView *view)
{
    AviAttachedDevice *attachment = attachment_of(mappings, device);
    AviDomain *domain = attachment ?
                        avi_find_domain(mappings, attachment->domain) : NULL;

    if (domain) {
        avi_check_page_uses(mappings, domain, 0, UINT64_MAX, view);
    }
    if (attachment) {
        remove_attachment(mappings, attachment);
    }
}

void avi_check_attach(AviMappings *mappings, const AviCoreCall *call,
                      AviView *view)
{
    const AviDomain *domain = avi_add_domain(mappings, view, call->domain);
    Dte dte = dte_of(mappings, call->device);
    AviAttachedDevice attachment = {
        call->domain, call->device, call->alias,
        .gcr3_table = avi_gcr3_table(dte.words),
        .guest_bits = dte.words[0] & GUEST_BITS,
    };

    if (mappings->attachments->len == MAX_ATTACHMENTS) {
        avi_note_unchecked(mappings->checker,
                           "the domains of devices beyond 4,096");
    } else if (domain && !attachment_of(mappings, call->device)) {
        attachment.is_unmanaged = (domain->type & AVI_DOMAIN_PAGING) &&
                                  !(domain->type & AVI_DOMAIN_DMA_API);
        check_device(mappings, &attachment, call, view);
        g_array_append_val(mappings->attachments, attachment);
    }
}

/* The root of the page tables of an SVA domain's process, or AVI_UNKNOWN */
static uint64_t sva_root(AviView *view, uint64_t domain)
{
    const AviDescription *at = view->guest->description;
    uint64_t type, mm, pgd, root;

    return at->sva.mm && avi_peek(view, domain + at->domain_type, 4, &type) &&
           (type & AVI_DOMAIN_SVA) &&
           avi_peek(view, domain + at->sva.mm, 8, &mm) &&
           avi_peek(view, mm + at->sva.pgd, 8, &pgd) &&
           avi_to_physical(view, pgd, &root) ? root : AVI_UNKNOWN;
}

void avi_check_pasid(AviMappings *mappings, const AviCoreCall *call,
                     AviView *view)
{
    const AviAttachedDevice *attachment = attachment_of(mappings, call->device);
    AviTableId root = avi_address_space_of(mappings, call->device,
                                           call->pasid).root;
    bool has_tables = root.kind == AVI_TABLE_GUEST;
    uint64_t wanted = sva_root(view, call->domain);
    const char *title;

    if (call->action == AVI_CORE_DETACH_PASID) {
        title = has_tables ? "detached PASID still has tables" : NULL;
    } else if (!has_tables) {
        title = "attached PASID has no tables";
    } else {
        title = wanted != AVI_UNKNOWN && wanted != root.address ?
                "PASID has other tables than its process" : NULL;
    }
    if (title && attachment && mappings->tracker->device_table) {
        report(mappings, attachment, title, call, view);
    }
}

void avi_check_devices(AviMappings *mappings, const AviCoreCall *call,
                       AviView *view)
{
    for (unsigned i = mappings->attachments->len; i--;) {
        AviAttachedDevice *attachment = &g_array_index(mappings->attachments,
                                                       AviAttachedDevice, i);
        bool is_in_domain = attachment->domain == call->domain;

        if (is_in_domain && call->action == AVI_CORE_FREE) {
            if (mappings->tracker->device_table &&
                effect_of(dte_of(mappings, attachment->device)) >= TRANSLATES) {
                report(mappings, attachment,
                       "device still uses a domain that was freed", call, view);
            }
            remove_attachment(mappings, attachment);
        } else if ((is_in_domain && call->action == AVI_CORE_TRACK_DIRTY) ||
                   (attachment->store.kind &&
                    (!attachment->store_call ||
                     attachment->store_call == call->number))) {
            check_device(mappings, attachment, call, view);
        }
    }
}
