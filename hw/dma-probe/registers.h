/*
 * dma-probe: the registers in BAR 0, for the model and for its drivers
 *
 * docs/devices.md has the prose. Registers are 64 bits wide, little-endian,
 * and take aligned accesses of 4 or 8 bytes.
 *
 * SPDX-License-Identifier: MIT
 */

#ifndef DMA_PROBE_REGISTERS_H
#define DMA_PROBE_REGISTERS_H

#define DMA_PROBE_VENDOR_ID     0x1234
#define DMA_PROBE_DEVICE_ID     0xda7a
#define DMA_PROBE_MAGIC         0x0000000150414d44ULL   /* "DMAP", version 1 */

#define DMA_PROBE_BAR_SIZE      0x2000
#define DMA_PROBE_BUFFER        0x1000  /* takes accesses of any size */
#define DMA_PROBE_BUFFER_SIZE   0x1000

/*
 * With validated=on, the host's gate. It has SOURCE, DESTINATION, LENGTH,
 * COMMAND and STATUS, and lets the device run that very command once.
 */
#define DMA_PROBE_GATE_BAR      2
#define DMA_PROBE_GATE_SIZE     0x1000
#define DMA_PROBE_GATE_SLOTS    64

/* A register's offset is 8 times its number. */
enum {
    DMA_PROBE_ID,           /* read-only */
    DMA_PROBE_SOURCE,
    DMA_PROBE_DESTINATION,
    DMA_PROBE_LENGTH,
    DMA_PROBE_FLAGS,
    DMA_PROBE_PASID,
    DMA_PROBE_COMMAND,      /* writing its low half starts the command */
    DMA_PROBE_STATUS,       /* this and the rest are read-only */
    DMA_PROBE_DONE,         /* bytes transferred */
    DMA_PROBE_FAULT_ADDRESS,
    DMA_PROBE_CRC32,        /* of the bytes read, as zlib computes it */
    DMA_PROBE_REGISTER_COUNT,
};

enum {
    DMA_PROBE_READ = 1,     /* SOURCE; the buffer keeps the first 4 KiB */
    DMA_PROBE_WRITE,        /* the buffer, over and over, to DESTINATION */
    DMA_PROBE_COPY,         /* SOURCE to DESTINATION, in ascending order */
    DMA_PROBE_ABORT,        /* the only command that a busy device takes */
    DMA_PROBE_WITHDRAW = 0x100, /* at the gate, with a command not yet run */
};

enum {
    DMA_PROBE_FLAG_INTERRUPT = 1 << 0,  /* send an MSI at the end */
    DMA_PROBE_FLAG_PASID = 1 << 1,
    DMA_PROBE_FLAG_PRIVILEGED = 1 << 2,
    DMA_PROBE_FLAG_EXECUTE = 1 << 3,    /* on reads */
    DMA_PROBE_FLAG_ATS = 1 << 4,
    DMA_PROBE_FLAG_PRI = 1 << 5,        /* with ATS: ask for missing pages */
    DMA_PROBE_FLAG_TRANSLATED = 1 << 6, /* claim the addresses are translated */
    DMA_PROBE_FLAGS_ALL = (1 << 7) - 1,
    /* With faulty=on: a write's first piece also goes, unasked, to SOURCE. */
    DMA_PROBE_FLAG_STRAY = 1 << 7,
};

enum {
    DMA_PROBE_OK,
    DMA_PROBE_BUSY,
    DMA_PROBE_WAITING,      /* for a page response */
    DMA_PROBE_READ_FAILED,
    DMA_PROBE_WRITE_FAILED,
    DMA_PROBE_INVALID,      /* command, flags, PASID, or a range that wraps */
    DMA_PROBE_DISABLED,     /* bus mastering, or a capability that it needs */
    DMA_PROBE_ABORTED,
    DMA_PROBE_REFUSED,      /* by the host */
};

#endif
