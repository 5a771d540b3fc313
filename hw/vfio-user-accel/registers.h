/*
 * vfio-user-accel: the registers in BAR 0, for the server and for its drivers
 *
 * Registers are 64 bits wide, little-endian, and take only whole accesses.
 *
 * SPDX-License-Identifier: MIT
 */

#ifndef ACCEL_REGISTERS_H
#define ACCEL_REGISTERS_H

#define ACCEL_VENDOR_ID 0x1234
#define ACCEL_DEVICE_ID 0xacce
#define ACCEL_BAR_SIZE  0x1000

/* A register's offset is 8 times its number. None is writable while busy. */
enum {
    ACCEL_SOURCE,
    ACCEL_DESTINATION,
    ACCEL_LENGTH,
    ACCEL_COMMAND,      /* writing starts it */
    ACCEL_STATUS,       /* this and the rest are read-only */
    ACCEL_DONE,         /* bytes transferred */
    ACCEL_CRC32,        /* of those bytes, as zlib computes it */
    ACCEL_REGISTER_COUNT,
};

enum {
    ACCEL_CHECKSUM = 1,
    ACCEL_COPY,
};

enum {
    ACCEL_OK,
    ACCEL_BUSY,
    ACCEL_READ_FAILED,
    ACCEL_WRITE_FAILED,
    ACCEL_INVALID,
};

#endif
