/*
 * vfio-user-accel: a checksum-and-copy accelerator in a process of its own
 *
 * Usage: vfio-user-accel [--direct] SOCKET. It serves one client, and ends with
 * it. With --direct it maps the memory that it is given, and sends no message.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <syslog.h>
#include <zlib.h>
#include "dma.h"
#include "registers.h"

#define CLASS_ACCELERATOR 0x12

static uint64_t regs[ACCEL_REGISTER_COUNT];

static typeof(dma_transfer) *do_dma = dma_transfer;

/* Tells a DMA in flight that its command was reset away. */
static unsigned resets;

static void start_command(void)
{
    bool known = regs[ACCEL_COMMAND] == ACCEL_CHECKSUM ||
                 regs[ACCEL_COMMAND] == ACCEL_COPY;
    uint64_t highest = MAX(regs[ACCEL_SOURCE], regs[ACCEL_DESTINATION]);

    regs[ACCEL_DONE] = regs[ACCEL_CRC32] = 0;
    regs[ACCEL_STATUS] = known && regs[ACCEL_LENGTH] <= UINT64_MAX - highest ?
                         ACCEL_BUSY : ACCEL_INVALID;
}

static ssize_t access_bar(vfu_ctx_t *context, char *data, size_t size,
                          loff_t offset, bool write)
{
    size_t reg = offset / sizeof(*regs);
    uint64_t value;

    /* As hardware would: an error here would only fill QEMU's log. */
    if (size != sizeof(value) || offset % size || reg >= ACCEL_REGISTER_COUNT) {
        if (!write) {
            memset(data, 0xff, size);
        }
    } else if (!write) {
        value = htole64(regs[reg]);
        memcpy(data, &value, size);
    } else if (reg <= ACCEL_COMMAND && regs[ACCEL_STATUS] != ACCEL_BUSY) {
        memcpy(&value, data, size);
        regs[reg] = le64toh(value);
        if (reg == ACCEL_COMMAND) {
            start_command();
        }
    }
    return size;
}

static int reset(vfu_ctx_t *context, vfu_reset_type_t type)
{
    memset(regs, 0, sizeof(regs));
    resets++;
    return 0;
}

/* Returns false if the command is over. */
static bool transfer(vfu_ctx_t *context, unsigned address_reg, void *data,
                     size_t size, unsigned failure)
{
    unsigned resets_before = resets;
    bool done = do_dma(context, regs[address_reg] + regs[ACCEL_DONE], data,
                       size, address_reg == ACCEL_DESTINATION);

    if (resets != resets_before) {
        return false;
    }
    if (!done) {
        regs[ACCEL_STATUS] = failure;
    }
    return done;
}

static void move_piece(vfu_ctx_t *context)
{
    static uint8_t piece[DMA_MAX_SIZE];
    size_t size = MIN(regs[ACCEL_LENGTH] - regs[ACCEL_DONE], sizeof(piece));

    if (!size) {
        regs[ACCEL_STATUS] = ACCEL_OK;
    } else if (transfer(context, ACCEL_SOURCE, piece, size,
                        ACCEL_READ_FAILED) &&
               (regs[ACCEL_COMMAND] != ACCEL_COPY ||
                transfer(context, ACCEL_DESTINATION, piece, size,
                         ACCEL_WRITE_FAILED))) {
        regs[ACCEL_CRC32] = crc32(regs[ACCEL_CRC32], piece, size);
        regs[ACCEL_DONE] += size;
    }
}

/* We hold no pointer between pieces. libvfio-user maps nothing without this. */
static void lose_memory(vfu_ctx_t *context, vfu_dma_info_t *info)
{
}

static void log_message(vfu_ctx_t *context, int level, const char *message)
{
    warnx("%s", message);
}

static vfu_ctx_t *create_device(const char *path)
{
    vfu_ctx_t *context = vfu_create_ctx(VFU_TRANS_SOCK, path,
                                        LIBVFIO_USER_FLAG_ATTACH_NB, NULL,
                                        VFU_DEV_TYPE_PCI);

    if (!context) {
        err(EXIT_FAILURE, "cannot listen on %s", path);
    }
    if (vfu_setup_log(context, log_message, LOG_ERR) ||
        vfu_pci_init(context, VFU_PCI_TYPE_CONVENTIONAL,
                     PCI_HEADER_TYPE_NORMAL, 0) ||
        vfu_setup_region(context, VFU_PCI_DEV_BAR0_REGION_IDX, ACCEL_BAR_SIZE,
                         access_bar, VFU_REGION_FLAG_RW | VFU_REGION_FLAG_MEM,
                         NULL, 0, -1, 0) ||
        vfu_setup_device_dma(context, LIBVFIO_USER_MAX_DMA_REGIONS, NULL,
                             lose_memory) ||
        vfu_setup_device_reset_cb(context, reset)) {
        err(EXIT_FAILURE, "cannot set up the device");
    }
    vfu_pci_set_id(context, ACCEL_VENDOR_ID, ACCEL_DEVICE_ID, 0, 0);
    vfu_pci_set_class(context, CLASS_ACCELERATOR, 0, 0);
    if (vfu_realize_ctx(context)) {
        err(EXIT_FAILURE, "cannot realize the device");
    }
    return context;
}

static void await_client(vfu_ctx_t *context)
{
    struct pollfd listener = { vfu_get_poll_fd(context), POLLIN, 0 };

    while (vfu_attach_ctx(context)) {
        if (errno != EAGAIN) {
            err(EXIT_FAILURE, "cannot accept the client");
        }
        poll(&listener, 1, -1);
    }
}

int main(int argc, char **argv)
{
    vfu_ctx_t *context;

    if (argc > 1 && !strcmp(argv[1], "--direct")) {
        do_dma = dma_transfer_directly;
        argc--;
        argv++;
    }
    if (argc != 2) {
        errx(2, "usage: vfio-user-accel [--direct] SOCKET");
    }

    context = create_device(argv[1]);
    printf("listening on %s\n", argv[1]);
    fflush(stdout);
    await_client(context);

    for (;;) {
        serve_request(context, regs[ACCEL_STATUS] != ACCEL_BUSY);
        if (regs[ACCEL_STATUS] == ACCEL_BUSY) {
            move_piece(context);
        }
    }
}
