/*
 * Looking into the guest: its memory, its code, its stacks and its calls
 *
 * Data: an AviGuest has the kernel's description, where KASLR has put that
 * kernel, and the stacks that have been recorded. An AviView reads virtual
 * memory through one CPU's page tables, and lasts for one event.
 *
 * Invariants: nothing here writes to the guest. Guest memory is untrusted, and
 * other CPUs change it meanwhile. So every read can fail, and a view limits the
 * number of reads. Without a description, or while another kernel runs, stacks
 * are guessed from frame pointers and nothing else is known.
 *
 * Locks: none of its own. The IOMMU's lock is held for every call.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef DMA_CHECK_GUEST_GUEST_H
#define DMA_CHECK_GUEST_GUEST_H

#include "description.h"

#define AVI_MAX_FRAMES  64
#define AVI_DIRECT_CALL 0xe8    /* the instruction's first byte */

/* Offsets in what a CPU pushes for an interrupt */
#define AVI_PUSHED_IP   0
#define AVI_PUSHED_CS   8
#define AVI_PUSHED_SP   24

/* For a large buffer on a hot path, which QEMU's build would otherwise zero */
#if g_macro__has_attribute(uninitialized)
#define AVI_UNINITIALIZED   __attribute__((uninitialized))
#else
#define AVI_UNINITIALIZED
#endif

typedef struct AviGuest {
    AviIommu *iommu;
    AviTracer *tracer;
    const AviCheckHost *host;
    void *opaque;
    AviDescription *description;    /* NULL if there is none */

    /* The described kernel, as it was last seen */
    struct {
        bool is_absent;             /* something else runs */
        uint64_t kaslr_offset;
        uint64_t vmemmap;           /* 0 if unknown */
    } kernel;
    /* Where its signature was last found */
    struct { uint64_t address, cr3, physical; } signature;
    GHashTable *codes;              /* from an address to its AviCode */

    /* stacks.c: each from a stack's number */
    GHashTable *stacks, *older_stacks, *kept_stacks;
    unsigned stacks_weight;

    /* hooks.c */
    GHashTable *function_hooks;
    GArray *return_hooks;
    GHashTable *return_sites;

    /* trampolines.c */
    GHashTable *real_returns, *older_real_returns;
    unsigned real_returns_room;
    void (*lost_return)(void *opaque);
    void *lost_return_opaque;
} AviGuest;

typedef struct AviView {
    AviGuest *guest;
    AviRegisters registers;
    unsigned reads_left;
    struct { uint64_t tag, frame; } tlb[8];
} AviView;

/* What a function on a store's stack says of that store's flush */
typedef enum AviCodeRole {
    AVI_CODE_PLAIN,
    AVI_CODE_OWNS_FLUSH,    /* it flushes before it returns */
    AVI_CODE_DEFERS,        /* neither it nor its callers need flush */
    AVI_CODE_QUEUES,        /* the DMA API, which may queue the flush */
    AVI_CODE_RUNS_TASK,     /* it runs one kernel thread or work item */
    AVI_CODE_NAMELESS,      /* in a module whose symbols cannot be read */
} AviCodeRole;

typedef struct AviUnwindRule {
    AviFrameBase base;
    AviSavedBp saved_bp;
    AviFrameKind kind;
    int16_t base_offset;
    int16_t bp_offset;
} AviUnwindRule;

/* What is known of one address in the kernel or in a module */
typedef struct AviCode {
    uint64_t address;
    uint64_t function;  /* its start, if it has a role */
    AviCodeRole role;
    bool is_frameless;
    bool has_rule;
    AviUnwindRule rule;

    /* Outside the kernel's image: JSON that names it, as a GRefString */
    char *symbol;
    uint32_t symbol_hash;
    /* If one of these words changes, another module has taken the address. */
    unsigned guard_count;
    struct { uint64_t address, word; } guards[3];
} AviCode;

typedef struct AviFrame {
    uint64_t address;       /* within the call, so it has the call's line */
    const AviCode *code;    /* NULL if unknown; lasts until the next unwind */
    /* The virtual address of its return address; 0 if that was guessed */
    uint64_t return_slot;
} AviFrame;

typedef struct AviBacktrace {
    unsigned depth;
    unsigned own_depth;     /* without the code that was interrupted */
    uint64_t last_sp;       /* of the outermost frame */
    AviFrame frames[AVI_MAX_FRAMES];
} AviBacktrace;

static inline bool avi_knows_kernel(const AviGuest *guest)
{
    return guest->description && !guest->kernel.is_absent;
}

/*
 * memory.c. avi_open_view() fails unless a vCPU's instruction led to the call.
 */
bool avi_open_view(AviGuest *guest, AviView *view);
/* Returns a view of @registers, with a new allowance of reads. */
AviView avi_view_of(AviGuest *guest, const AviRegisters *registers);
bool avi_to_physical(AviView *view, uint64_t address, uint64_t *physical);
/* @size is at most 8 bytes. Only the physical read must be aligned. */
bool avi_peek(AviView *view, uint64_t address, unsigned size, uint64_t *value);
bool avi_peek_physical(AviIommu *iommu, uint64_t address, unsigned size,
                       uint64_t *value);
/* Cuts it to fit @size, and puts '?' for what is not plain printable ASCII. */
bool avi_peek_name(AviView *view, uint64_t address, char *name, size_t size);

/* modules.c. If @code's address is in a module, fills in the rest, and @orc. */
bool avi_find_in_modules(AviView *view, AviCode *code, AviOrcTable *orc);

/* code.c. avi_kernel_is_at() and avi_find_kernel() update guest->kernel. */
bool avi_kernel_is_at(AviView *view, uint64_t kaslr_offset);
bool avi_find_kernel(AviView *view);
const AviCode *avi_code_at(AviView *view, uint64_t address);
void avi_free_code(void *code);

/* hooks.c. A hook may change its view, which is a copy. */
typedef void AviHook(void *opaque, const void *data, AviView *view);
/* Runs @hook at the start of that function, unless @linked_at is 0. */
void avi_hook_function(AviGuest *guest, uint64_t linked_at, AviHook *hook,
                       void *opaque, const void *data);
/* Runs @hook at each address given to avi_watch_return(), and maybe others. */
void avi_hook_returns(AviGuest *guest, AviHook *hook, void *opaque);
void avi_watch_return(AviGuest *guest, uint64_t address);
void avi_archive_return_sites(AviGuest *guest, AviArchive *archive);
/* The host calls it before the current CPU runs code that is watched. */
void avi_code_reached(AviGuest *guest);

/*
 * trampolines.c. avi_hook_tracers() lets the unwinder get past the return
 * trampolines of tracers and kretprobes. Where it cannot, @lost is called.
 */
void avi_hook_tracers(AviGuest *guest, void (*lost)(void *), void *opaque);
/*
 * @address has been read from the stack at @slot. If it is a trampoline's, this
 * puts the real return address there, or returns false if that is not known.
 */
bool avi_restore_return(AviView *view, uint64_t slot, uint64_t *address);
bool avi_restore_physical_return(const AviGuest *guest, uint64_t slot,
                                 uint64_t *address);
void avi_report_lost_return(const AviGuest *guest);

/* unwind.c */
void avi_unwind(AviView *view, AviBacktrace *backtrace);
/* Whether these eight bytes of code could end with a call */
bool avi_ends_in_call(uint64_t bytes);
/* If the stack goes back to user space: the registers that it left there */
bool avi_find_user_registers(AviView *view, const AviBacktrace *backtrace,
                             uint64_t *ip, uint64_t *sp);

/* stacks.c. avi_record_stack() returns the stack's number, or 0 for none. */
uint32_t avi_record_stack(AviGuest *guest, const AviBacktrace *backtrace);
/* Keeps one that was just recorded from being forgotten, if there is room. */
void avi_keep_stack(AviGuest *guest, uint32_t number);
/* A hash of the stack that leaves out the frames of interrupted code */
uint32_t avi_stack_site(AviGuest *guest, uint32_t number);
/* Sends its records, unless it has been forgotten. */
void avi_send_stack(AviGuest *guest, uint32_t number, AviRecordSink *sink,
                    void *opaque);
void avi_archive_stacks(AviGuest *guest, AviArchive *archive);
void avi_free_stack(void *stack);

/* user-stack.c. As avi_record_stack(), with the frames of the program. */
uint32_t avi_record_with_user_frames(AviView *view, AviBacktrace *backtrace);

/* guest.c. It lives as long as the IOMMU, and takes over @description. */
AviGuest *avi_attach_guest(AviTracer *tracer, AviDescription *description,
                           const AviCheckHost *host, void *opaque);

#endif
