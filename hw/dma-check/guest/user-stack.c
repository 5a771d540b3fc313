/*
 * The frames of the user's program, beyond a system call
 *
 * Programs seldom keep frame pointers, so their stack is searched for return
 * addresses. A frame's caller is the call whose target lies nearest below it.
 * That is exact for a direct call; after any other, a frame may be missing or
 * left over from an earlier call.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <inttypes.h>
#include "guest.h"

#define MAX_USER_FRAMES 8
#define MAX_WORDS       2048
#define MAX_CALLS       64
#define MAX_FUNCTION    0x4000
/* So much code goes with each frame, so that the harness can find its ELF. */
#define LINE_BYTES      64

/* How a PLT entry starts */
#define END_BRANCH      0xfa1e0ff3
#define JUMP_BY_POINTER 0x25ff
#define JUMP_LENGTH     6

typedef struct Call {
    uint64_t return_address;
    uint64_t target;    /* 0 if the call is indirect */
} Call;

static uint64_t past_plt(AviView *view, uint64_t target)
{
    uint64_t at = target, bytes, function;

    if (avi_peek(view, at, 4, &bytes) && bytes == END_BRANCH) {
        at += 4;
    }
    return avi_peek(view, at, JUMP_LENGTH, &bytes) &&
           (uint16_t)bytes == JUMP_BY_POINTER &&
           avi_peek(view, at + JUMP_LENGTH + (int32_t)(bytes >> 16), 8,
                    &function) ? function : target;
}

static unsigned find_calls(AviView *view, uint64_t sp, Call *calls)
{
    uint64_t word, bytes;
    unsigned count = 0;

    for (unsigned i = 0; i < MAX_WORDS && count < MAX_CALLS &&
         avi_peek(view, sp + i * 8, 8, &word); i++) {
        if ((int64_t)word < (int64_t)AVI_PAGE_SIZE ||
            word - sp + AVI_PAGE_SIZE < MAX_WORDS * AVI_PAGE_SIZE ||
            !avi_peek(view, word - 8, 8, &bytes) || !avi_ends_in_call(bytes)) {
            continue;
        }
        calls[count++] = (Call) {
            word, (uint8_t)(bytes >> 24) != AVI_DIRECT_CALL ? 0 :
                  past_plt(view, word + (int32_t)(bytes >> 32))
        };
    }
    return count;
}

static const Call *find_caller(const Call *from, const Call *end, uint64_t ip)
{
    const Call *direct = NULL, *indirect = NULL;

    for (const Call *call = from; call < end; call++) {
        if (!call->target) {
            indirect = indirect ?: call;
        } else if (ip - call->target < MAX_FUNCTION &&
                   (!direct || call->target > direct->target)) {
            direct = call;
        }
    }
    return direct ?: indirect;
}

static bool describe(AviView *view, uint64_t address, AviCode *code)
{
    g_autoptr(GString) text = g_string_new("{\"code\":\"");
    uint64_t word;

    for (unsigned i = 0; i < LINE_BYTES; i += sizeof(word)) {
        if (!avi_peek(view, address - address % LINE_BYTES + i, 8, &word)) {
            return false;
        }
        g_string_append_printf(text, "%016" PRIx64, GUINT64_SWAP_LE_BE(word));
    }
    g_string_append(text, "\"}");
    *code = (AviCode) {
        address, .symbol = g_ref_string_new(text->str),
        .symbol_hash = g_str_hash(text->str)
    };
    return true;
}

/*
 * Only a program that drives a device itself, as through VFIO, is of interest.
 * Its maps and unmaps have a flush owner on their stack, and not the DMA API.
 */
static bool serves_a_program(const AviBacktrace *backtrace)
{
    unsigned roles = 0;

    for (unsigned i = 0; i < backtrace->depth; i++) {
        const AviCode *code = backtrace->frames[i].code;

        roles |= code && code->role ? AVI_BIT(code->role) : 0;
    }
    return roles == AVI_BIT(AVI_CODE_OWNS_FLUSH) &&
           backtrace->own_depth == backtrace->depth;
}

uint32_t avi_record_with_user_frames(AviView *view, AviBacktrace *backtrace)
{
    AviCode codes[MAX_USER_FRAMES];
    Call calls[MAX_CALLS];
    unsigned count = 0;
    uint64_t ip, sp;
    uint32_t number;

    if (serves_a_program(backtrace) &&
        avi_find_user_registers(view, backtrace, &ip, &sp)) {
        const Call *from = calls, *end = calls + find_calls(view, sp, calls);

        while (count < MAX_USER_FRAMES && backtrace->depth < AVI_MAX_FRAMES &&
               describe(view, ip - 1, &codes[count])) {
            backtrace->frames[backtrace->depth++] =
                (AviFrame) { ip - 1, &codes[count++] };
            from = find_caller(from, end, ip - 1);
            if (!from) {
                break;
            }
            ip = from++->return_address;
        }
    }
    number = avi_record_stack(view->guest, backtrace);
    while (count) {
        g_ref_string_release(codes[--count].symbol);
    }
    return number;
}
