/*
 * The description of the guest's kernel
 *
 * The harness writes it from the kernel's symbols and types, as a key file.
 * description.c has the key for each member. Addresses are those that the
 * kernel was linked for. A part that is absent is zero. A description can be
 * wrong, so none of its numbers is trusted.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_GUEST_DESCRIPTION_H
#define DMA_CHECK_GUEST_DESCRIPTION_H

#include "host.h"

#define AVI_MAX_DESCRIPTION_BYTES   (16 << 20)

/* Code from @start to just before @end, in the function at @function */
typedef struct AviCodeRange {
    uint64_t start, end, function;
} AviCodeRange;

/* How to find the stack pointer from before a call or an interrupt */
typedef enum AviFrameBase {
    AVI_BASE_NONE,      /* the stack ends here */
    AVI_BASE_SP,        /* sp + offset */
    AVI_BASE_BP,        /* bp + offset */
    AVI_BASE_AT_SP,     /* [sp] + offset, after a switch of stacks */
    AVI_BASE_AT_BP,     /* [bp + offset] */
    AVI_BASE_COUNT,
} AviFrameBase;

/* Where the caller's frame pointer is */
typedef enum AviSavedBp {
    AVI_BP_UNCHANGED,
    AVI_BP_AT_BASE,
    AVI_BP_AT_BP,
    AVI_BP_COUNT,
} AviSavedBp;

/* What lies at that stack pointer */
typedef enum AviFrameKind {
    AVI_FRAME_CALL,         /* just below it, a return address */
    AVI_FRAME_REGISTERS,    /* a struct pt_regs */
    AVI_FRAME_INTERRUPT,    /* only what the CPU itself pushed */
    AVI_FRAME_KIND_COUNT,
} AviFrameKind;

/* What one value of the bit fields in a struct orc_entry means */
typedef struct AviOrcCode {
    uint64_t code, base, saved_bp, kind;
} AviOrcCode;

/* The length of .orc_unwind_ip and .orc_unwind, and their addresses */
typedef struct AviOrcTable {
    uint64_t count, ips, entries;
} AviOrcTable;

/* Offsets in struct module: of a pointer to code, and of its 32-bit size */
typedef struct AviModuleRegion {
    uint64_t start, size;
} AviModuleRegion;

/* The offset of module->kallsyms, and offsets in struct mod_kallsyms */
typedef struct AviModuleKallsyms {
    uint64_t pointer, symtab, count, strtab;
} AviModuleKallsyms;

/*
 * A function that is about to replace a return address with a trampoline's. Its
 * @argument, counted from 1, points at the return address. If it @has_registers
 * it points at a struct pt_regs, whose stack pointer does.
 */
typedef struct AviReturnHook {
    uint64_t start, argument, has_registers;
} AviReturnHook;

/* What a function does. The comments name the AviArguments that it has. */
typedef enum AviAction {
    /* Each of these has a device. */
    AVI_MAP_PAGE,           /* object (struct page), offset, size, direction */
    AVI_MAP_PHYSICAL,       /* object (phys_addr_t), size, direction */
    AVI_MAP_LIST,           /* object (scatterlist), size (nents), direction */
    AVI_MAP_TABLE,          /* object (sg_table), direction */
    AVI_LINK,               /* as physical; handle (points at it), offset */
    AVI_ALLOCATE_COHERENT,  /* size, handle (where to put it) */
    AVI_ALLOCATE_SCATTERED, /* size; it returns an sg_table */
    AVI_UNMAP,              /* handle, size, direction */
    AVI_UNMAP_LIST,         /* object, size, direction */
    AVI_UNLINK,             /* handle, offset, size, direction */
    AVI_FREE_COHERENT,      /* object, size, handle */
    AVI_FREE_SCATTERED,     /* object (sg_table), size */
    AVI_NEEDS_UNMAP,

    /* Calls of the functions above are followed inside these too. */
    AVI_CREATE_POOL,        /* device, size */
    AVI_TAKE_BLOCK,         /* object (dma_pool), handle (where to put it) */
    AVI_RETURN_BLOCK,       /* object, handle */
    AVI_DESTROY_POOL,       /* object */
    AVI_BIND,               /* device, to a driver that uses the DMA API */
    AVI_UNBIND,             /* device; complete when it returns */
    AVI_BOOT,               /* runs once, on the kernel's own page tables */
    AVI_LEAVE,              /* starts another kernel */

    AVI_FREE_OBJECT,        /* object */
    AVI_FREE_PAGES,         /* object (struct page), size (an order) */
    AVI_FREE_BATCH,         /* object (folio_batch) */
    AVI_FREE_LIST,          /* object (the head of a list of pages) */
    AVI_FREE_OBJECTS,       /* object (an array of them), size (their number) */
    AVI_ACTION_COUNT,
} AviAction;

typedef enum AviArgument {
    AVI_ARGUMENT_DEVICE,
    AVI_ARGUMENT_OBJECT,
    AVI_ARGUMENT_OFFSET,
    AVI_ARGUMENT_SIZE,
    AVI_ARGUMENT_DIRECTION,
    AVI_ARGUMENT_HANDLE,
    AVI_ARGUMENT_COUNT,
} AviArgument;

/* A function whose calls the sanitizer follows */
typedef struct AviApiFunction {
    uint64_t start, end, action;
    uint64_t positions[AVI_ARGUMENT_COUNT]; /* from 1; 0 if it has none such */
} AviApiFunction;

/* What a function of the IOMMU core or driver does, and its arguments */
typedef enum AviCoreAction {
    AVI_CORE_MAP,           /* domain, iova, paddr, size, prot */
    AVI_CORE_MAP_LIST,      /* domain, iova, sg, nents, prot */
    AVI_CORE_MOUNT,         /* domain, iova, struct iommu_shared_table, prot */
    AVI_CORE_UNMAP,         /* domain, iova, size */
    AVI_CORE_UNMOUNT,       /* domain, iova, struct iommu_shared_table */
    AVI_CORE_ATTACH,        /* domain, dev */
    AVI_CORE_DETACH,        /* domain, dev */
    AVI_CORE_RELEASE,       /* dev */
    AVI_CORE_ATTACH_PASID,  /* domain, dev, pasid */
    AVI_CORE_DETACH_PASID,  /* domain, dev, pasid */
    AVI_CORE_TRACK_DIRTY,   /* domain, enable */
    AVI_CORE_FREE,          /* domain */
    AVI_CORE_ACTIVATE_IRQ,  /* irq_domain, irq_data */
    AVI_CORE_FREE_IRQS,     /* irq_domain, virq, nr_irqs */
    AVI_CORE_PROBE,         /* dev, before any driver has started it */
    AVI_CORE_BOOT,          /* runs once, on the kernel's own page tables */
    AVI_CORE_KEXEC,
    AVI_CORE_ACTION_COUNT,
} AviCoreAction;

typedef struct AviCoreFunction {
    uint64_t start, action;
} AviCoreFunction;

/* A function of the page allocator. Its action is an AviAction. */
typedef struct AviFreeFunction {
    uint64_t start, action;
} AviFreeFunction;

/* Which arguments give the IOVAs that a function is to flush */
typedef enum AviRangeForm {
    AVI_NO_RANGE,
    AVI_RANGE_LAST,     /* the first IOVA, and the last */
    AVI_RANGE_END,      /* the first IOVA, and the one after the last */
    AVI_RANGE_SIZE,     /* the first IOVA, and a number of bytes */
    AVI_RANGE_GATHER,   /* a struct iommu_iotlb_gather */
} AviRangeForm;

/* A function on the way from a store to its flush or its wait */
typedef struct AviFlushFunction {
    uint64_t start, form;
    /* The positions of arguments, from 1; 0 if it has none such */
    uint64_t first, second, device, domain, pasid;
} AviFlushFunction;

typedef struct AviDescription {
    /* Bytes that no other kernel has, and the KASLR offsets to try them at */
    struct { uint64_t address, words[2]; } signature;
    struct { uint64_t step, count; } kaslr;

    /* These are arrays of AviCodeRange. */
    GArray *code;
    GArray *frameless;  /* sets up no frame pointer, though the rest does */
    /* AVI_CODE_OWNS_FLUSH, _DEFERS, _QUEUES and _RUNS_TASK, in that order */
    GArray *flush_owners, *deferring, *queuing, *tasks;
    GArray *flushing;   /* AviFlushFunction */
    struct { uint64_t start, end; } gather;     /* offsets in such a struct */
    /* The starts of alloc_iova_fast(), free_iova_fast() and do_task_dead() */
    uint64_t alloc_iova, free_iova, task_exit;

    uint64_t has_frame_pointers;
    AviOrcTable orc;
    GArray *orc_codes;
    GArray *trampolines;    /* where tracers make calls return to */
    GArray *return_hooks;

    /* The list of modules, and offsets in struct module */
    struct { uint64_t head, list, name; } modules;
    GArray *module_regions;
    AviOrcTable module_orc;
    AviModuleKallsyms module_kallsyms;
    /* Name patterns for the flush_owners and deferring functions of modules */
    char **flush_owner_names, **deferring_names;

    /* Where vmemmap or vmemmap_base is; struct page's size, and an offset */
    struct { uint64_t vmemmap, vmemmap_base, size, refcount; } pages;
    /* From here on, numbers are offsets in the structure that is named. */
    struct { uint64_t ip, bp; } pt_regs;
    uint64_t device_name;
    /* In struct page, struct slab and struct kmem_cache */
    struct { uint64_t compound_head, slab_cache, object_size; } slabs;
    /* The size of struct scatterlist; offsets in it, and in struct sg_table */
    struct {
        uint64_t size, offset, length, dma_address, dma_length;
        uint64_t nents, orig_nents;
    } sg;
    struct { uint64_t page_link, sgl; } sg_pointers;
    uint64_t sg_dma_flags;

    /* These are for the check of mappings. */
    GArray *core_functions, *page_frees;
    uint64_t domain_type, folio_pincount, irq_number;
    uint64_t page_lru;
    struct { uint64_t nr, folios; } folio_batch;
    struct { uint64_t mm, pgd; } sva;   /* in iommu_domain, and in mm_struct */
    struct { uint64_t root, size; } shared_table;

    /* The rest is for the DMA sanitizer. */
    GArray *api_functions;
    GArray *packet_frees;   /* AviCodeRange: consume_skb() and its like */
    struct { uint64_t size, name; } kmem_cache;
} AviDescription;

/* Returns NULL, and a @problem to be freed, if it is malformed. */
AviDescription *avi_parse_description(const char *text, size_t length,
                                      char **problem);
void avi_free_description(AviDescription *description);
const AviCodeRange *avi_range_with(const GArray *ranges, uint64_t address);

#endif
