/*
 * From a CPU's registers to its frames
 *
 * Each step follows the rule that the kernel's ORC table has for the address,
 * or else the frame pointer. Where the guest is not known to keep one, that is
 * a guess: good enough to show, but not to draw conclusions from.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "guest.h"

/* A frame this far from its callee is no part of the same kernel. */
#define CALL_REACH      (UINT64_C(1) << 31)

/* How the instructions of calls start */
#define DIRECT_LENGTH   5
#define INDIRECT_CALL   0x10ff
#define INDIRECT_MASK   0x38ff

#define CS_PRIVILEGE    3

/* A frame pointer with this bit points at a struct pt_regs. */
#define BP_INTERRUPTED  1

typedef struct Cursor {
    AviView *view;
    const AviDescription *description;  /* NULL unless its kernel runs */
    unsigned word_size;
    uint64_t ip, sp, bp;
    bool follows_call;  /* so that ip is just past the instruction */
    uint64_t slot;      /* where that ip was found */
    bool is_lost;       /* at a trampoline whose caller is not known */
} Cursor;

static bool peek(Cursor *at, uint64_t address, uint64_t *word)
{
    return avi_peek(at->view, address, at->word_size, word);
}

static bool leave_call(Cursor *at, uint64_t base)
{
    at->sp = base;
    at->slot = base - at->word_size;
    at->follows_call = true;
    if (!peek(at, at->slot, &at->ip) || !at->ip) {
        return false;
    }
    if (!avi_restore_return(at->view, at->slot, &at->ip)) {
        /* So that the last frame has the trampoline's name */
        at->ip++;
        at->is_lost = true;
    }
    return true;
}

/* The stack ends where the interrupt came from user space. */
static bool leave_interrupt(Cursor *at, uint64_t pushed)
{
    uint64_t cs;

    at->follows_call = false;
    return peek(at, pushed + AVI_PUSHED_CS, &cs) && !(cs & CS_PRIVILEGE) &&
           peek(at, pushed + AVI_PUSHED_IP, &at->ip) &&
           peek(at, pushed + AVI_PUSHED_SP, &at->sp);
}

static bool leave_registers(Cursor *at, uint64_t pt_regs)
{
    return peek(at, pt_regs + at->description->pt_regs.bp, &at->bp) &&
           leave_interrupt(at, pt_regs + at->description->pt_regs.ip);
}

static bool find_base(Cursor *at, const AviUnwindRule *rule, uint64_t *base)
{
    switch (rule->base) {
    case AVI_BASE_SP:
        *base = at->sp + rule->base_offset;
        return true;
    case AVI_BASE_BP:
        *base = at->bp + rule->base_offset;
        return true;
    case AVI_BASE_AT_SP:
        if (!peek(at, at->sp, base)) {
            return false;
        }
        *base += rule->base_offset;
        return true;
    case AVI_BASE_AT_BP:
        return peek(at, at->bp + rule->base_offset, base);
    default:
        return false;
    }
}

static bool follow_rule(Cursor *at, const AviUnwindRule *rule)
{
    uint64_t base;

    if (!find_base(at, rule, &base) ||
        (rule->saved_bp != AVI_BP_UNCHANGED &&
         !peek(at, (rule->saved_bp == AVI_BP_AT_BP ? at->bp : base) +
                   rule->bp_offset, &at->bp))) {
        return false;
    }
    switch (rule->kind) {
    case AVI_FRAME_CALL:
        return leave_call(at, base);
    case AVI_FRAME_REGISTERS:
        return leave_registers(at, base);
    default:
        return leave_interrupt(at, base);
    }
}

static bool follow_frame_pointer(Cursor *at, const AviCode *code)
{
    uint64_t bp = at->bp;
    uint64_t top;

    /* Its return address is on top, unless the function has pushed more. */
    if (code && code->is_frameless && !at->follows_call &&
        peek(at, at->sp, &top) &&
        (!avi_restore_return(at->view, at->sp, &top) ||
         avi_code_at(at->view, top - 1))) {
        return leave_call(at, at->sp + at->word_size);
    }
    if (at->description && at->description->has_frame_pointers &&
        bp % at->word_size == BP_INTERRUPTED) {
        return leave_registers(at, bp - BP_INTERRUPTED);
    }
    return !(bp % at->word_size) && peek(at, bp, &at->bp) &&
           leave_call(at, bp + 2 * at->word_size);
}

bool avi_ends_in_call(uint64_t bytes)
{
    for (unsigned length = 2; length < sizeof(bytes); length++) {
        uint64_t start = bytes >> (sizeof(bytes) - length) * 8;

        if ((start & INDIRECT_MASK) == INDIRECT_CALL ||
            (length == DIRECT_LENGTH && (uint8_t)start == AVI_DIRECT_CALL)) {
            return true;
        }
    }
    return false;
}

/* Whether the bytes before @address could be a call, or cannot be read */
static bool may_follow_call(AviView *view, uint64_t address)
{
    uint64_t bytes;

    return !avi_peek(view, address - sizeof(bytes), sizeof(bytes), &bytes) ||
           avi_ends_in_call(bytes);
}

/* Moves to the caller of @frame, or to what it interrupted. */
static bool step(Cursor *at, AviFrame *frame)
{
    const AviCode *code = frame->code;
    bool has_rule = code && code->has_rule;
    uint64_t callee_sp = at->sp;

    if (!(has_rule ? follow_rule(at, &code->rule) :
                     follow_frame_pointer(at, code)) ||
        MAX(at->ip, frame->address) - MIN(at->ip, frame->address) >
        CALL_REACH) {
        return false;
    }
    if (at->is_lost) {
        return true;
    }
    if (!has_rule && !(code && at->description->has_frame_pointers)) {
        return !at->follows_call || may_follow_call(at->view, at->ip);
    }
    if (at->follows_call && at->slot >= callee_sp) {
        frame->return_slot = at->slot;
    }
    return true;
}

void avi_unwind(AviView *view, AviBacktrace *backtrace)
{
    const AviRegisters *registers = &view->registers;
    Cursor at = {
        view, avi_find_kernel(view) ? view->guest->description : NULL,
        registers->is_32_bit ? 4 : 8, registers->ip, registers->sp,
        registers->bp, registers->follows_call,
    };
    bool was_interrupted = false;
    AviFrame *frame;

    backtrace->depth = backtrace->own_depth = 0;
    do {
        uint64_t address = at.ip - at.follows_call;

        was_interrupted |= backtrace->depth && !at.follows_call;
        backtrace->own_depth += !was_interrupted;
        backtrace->last_sp = at.sp;
        frame = &backtrace->frames[backtrace->depth++];
        *frame = (AviFrame) { address, avi_code_at(view, address) };
    } while (backtrace->depth < AVI_MAX_FRAMES && !at.is_lost &&
             step(&at, frame));

    if (at.is_lost && !was_interrupted) {
        avi_report_lost_return(view->guest);
    }
}

bool avi_find_user_registers(AviView *view, const AviBacktrace *backtrace,
                             uint64_t *ip, uint64_t *sp)
{
    uint64_t pushed = backtrace->last_sp + view->guest->description->pt_regs.ip;
    uint64_t cs;

    return avi_peek(view, pushed + AVI_PUSHED_CS, 8, &cs) && cs <= UINT16_MAX &&
           (cs & CS_PRIVILEGE) == CS_PRIVILEGE &&
           avi_peek(view, pushed + AVI_PUSHED_IP, 8, ip) &&
           avi_peek(view, pushed + AVI_PUSHED_SP, 8, sp);
}
