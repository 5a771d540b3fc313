/*
 * A group of page requests was answered twice, wrongly, or not at all
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "protocol.h"

#define MAX_GROUPS      512
#define RESPONSE_FAILURE 2      /* and above. It may be sent at any time. */
/* Long, since a page may have to come from a disk */
#define DEADLINE_NS     (10 * AVI_DEFAULT_GRACE_NS)

typedef struct Group {
    AviSource source;
    uint16_t index;
    uint64_t due;   /* a run time; AVI_NEVER if software need not answer */
} Group;

typedef struct Groups {
    AviChecker *checker;
    bool has_lost_track;
    uint64_t first_due;
    unsigned count;
    Group open[MAX_GROUPS];
} Groups;

/* Prefers the group with that PASID to one with any other. */
static Group *find(Groups *groups, const AviSource *source, unsigned index)
{
    Group *found = NULL;

    for (unsigned i = 0; i < groups->count; i++) {
        Group *group = &groups->open[i];

        if (group->source.device == source->device && group->index == index &&
            (!found || group->source.pasid == source->pasid)) {
            found = group;
        }
    }
    return found;
}

static void open_group(Groups *groups, const AviSource *source, unsigned index,
                       bool needs_answer)
{
    AviChecker *checker = groups->checker;
    uint64_t due = avi_run_time(checker) +
                   MAX(DEADLINE_NS, checker->options.grace_ns);

    if (groups->count == MAX_GROUPS) {
        groups->has_lost_track = true;
        avi_note_unchecked(checker, "open page request groups beyond 512");
        return;
    }
    due = needs_answer ? due : AVI_NEVER;
    groups->first_due = groups->count ? MIN(groups->first_due, due) : due;
    groups->open[groups->count++] = (Group) { *source, index, due };
}

static void page_requested(void *opaque, const AviSource *source,
                           const uint64_t entry[2], AviLogResult result)
{
    /* One that asks for no access marks the end of a PASID's use. */
    if (result == AVI_LOGGED && (entry[0] & AVI_PPR0_LAST) &&
        (entry[0] & (AVI_PPR0_READ | AVI_PPR0_WRITE))) {
        open_group(opaque, source, avi_get(entry[0], AVI_PPR0_GROUP), true);
    }
}

/* Linux answers a request that it learns of from an event. */
static void faulted(void *opaque, const AviFault *fault, AviLogResult result)
{
    if (fault->reason == AVI_PAGE_REQUEST_NOT_ALLOWED && result == AVI_LOGGED) {
        open_group(opaque, &fault->source,
                   fault->group & avi_get(UINT64_MAX, AVI_PPR0_GROUP), false);
    }
}

static void command_done(void *opaque, const AviCommand *command)
{
    Groups *groups = opaque;
    unsigned index = avi_get(command->raw[1], AVI_COMPLETE1_GROUP);
    unsigned code = avi_get(command->raw[1], AVI_COMPLETE1_RESPONSE);
    uint32_t pasid = command->source.pasid;
    const char *title;
    Group *group;

    if (command->opcode != AVI_COMPLETE_PPR_REQUEST) {
        return;
    }
    group = find(groups, &command->source, index);
    if (!group) {
        if (!groups->has_lost_track && code < RESPONSE_FAILURE) {
            title = "page response that nothing asked for";
            avi_report(&(AviFinding) {
                groups->checker, AVI_RULE_PAGE_RESPONSE, title,
                .command = command, .cause = g_str_hash(title)
            }, "the device has no open group %u", index);
        }
        return;
    }

    /* A device may not need the PASID in responses, and that is not seen. */
    if (pasid != AVI_NO_PASID && pasid != group->source.pasid) {
        title = "page response with the wrong PASID";
        avi_report(&(AviFinding) {
            groups->checker, AVI_RULE_PAGE_RESPONSE, title, &group->source,
            .command = command, .cause = g_str_hash(title)
        }, "group %u was answered with PASID %u", index, pasid);
    }
    *group = groups->open[--groups->count];
}

static uint64_t next_tick(void *opaque)
{
    Groups *groups = opaque;

    return groups->count ?
           avi_tick_for_run_time(groups->checker, groups->first_due) :
           AVI_NEVER;
}

static void tick(void *opaque)
{
    Groups *groups = opaque;
    uint64_t now = avi_run_time(groups->checker);

    groups->first_due = AVI_NEVER;
    for (unsigned i = 0; i < groups->count; i++) {
        Group *group = &groups->open[i];

        if (group->due <= now) {
            group->due = AVI_NEVER;
            avi_report(&(AviFinding) {
                groups->checker, AVI_RULE_PAGE_RESPONSE,
                "page request left unanswered", &group->source
            }, "the device still waits for group %u", group->index);
        }
        groups->first_due = MIN(groups->first_due, group->due);
    }
}

/* A new driver need not answer the requests that the last one got. */
static void ring_started(void *opaque)
{
    Groups *groups = opaque;

    for (unsigned i = 0; i < groups->count; i++) {
        groups->open[i].due = AVI_NEVER;
    }
}

static void restarted(void *opaque, bool is_restore)
{
    Groups *groups = opaque;

    groups->count = 0;
    groups->has_lost_track = is_restore;
}

const AviCheck avi_check_page_responses = { sizeof(Groups), {
    .page_requested = page_requested,
    .faulted = faulted,
    .command_done = command_done,
    .next_tick = next_tick,
    .tick = tick,
    .ring_started = ring_started,
    .restarted = restarted,
} };
