/*
 * vfio-user-accel: DMA by message
 *
 * vfu_sgl_read() takes the next message for its reply, so a guest that polls a
 * register during a DMA would break the connection. QEMU also waits for that
 * register with the lock held that the DMA needs. So we send the message
 * ourselves, and go on serving requests until its reply is next in line.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include "dma.h"

typedef struct vfio_user_header Header;
typedef struct vfio_user_dma_region_access Access;

static void lose_client(void)
{
    errx(EXIT_SUCCESS, "the client has gone");
}

static bool is_readable(int socket, bool wait)
{
    struct pollfd readable = { .fd = socket, .events = POLLIN };

    return poll(&readable, 1, wait ? -1 : 0) > 0;
}

void serve_request(vfu_ctx_t *context, bool wait)
{
    if (is_readable(vfu_get_poll_fd(context), wait) &&
        vfu_run_ctx(context) < 0) {
        if (errno == ENOTCONN) {
            lose_client();
        }
        err(EXIT_FAILURE, "cannot serve a request");
    }
}

static void receive(int socket, void *data, ssize_t size, int flags)
{
    if (size && recv(socket, data, size, flags | MSG_WAITALL) != size) {
        lose_client();
    }
}

static Header await_reply(vfu_ctx_t *context)
{
    int socket = vfu_get_poll_fd(context);
    Header header;

    for (;;) {
        receive(socket, &header, sizeof(header), MSG_PEEK);
        if ((header.flags & VFIO_USER_F_TYPE_MASK) == VFIO_USER_F_TYPE_REPLY) {
            receive(socket, &header, sizeof(header), 0);
            return header;
        }
        serve_request(context, true);
    }
}

bool dma_transfer(vfu_ctx_t *context, uint64_t address, void *data, size_t size,
                  bool write)
{
    static uint16_t next_id;
    int socket = vfu_get_poll_fd(context);
    size_t sent = write ? size : 0;
    Access access = { .addr = address, .count = size };
    Header request = {
        .msg_id = next_id++,
        .cmd = write ? VFIO_USER_DMA_WRITE : VFIO_USER_DMA_READ,
        .msg_size = sizeof(request) + sizeof(access) + sent,
        .flags = VFIO_USER_F_TYPE_COMMAND,
    };
    struct iovec parts[] = {
        { &request, sizeof(request) }, { &access, sizeof(access) },
        { data, sent },
    };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = 3 };
    Header reply;
    bool refused;

    if (sendmsg(socket, &message, MSG_NOSIGNAL) != request.msg_size) {
        lose_client();
    }

    reply = await_reply(context);
    refused = reply.flags & VFIO_USER_F_ERROR;
    if (reply.msg_id != request.msg_id ||
        reply.msg_size != sizeof(reply) +
                          (refused ? 0 : sizeof(access) + size - sent)) {
        errx(EXIT_FAILURE, "the client's reply does not fit the request");
    }
    if (!refused) {
        receive(socket, &access, sizeof(access), 0);
        receive(socket, data, size - sent, 0);
    }
    return !refused;
}
