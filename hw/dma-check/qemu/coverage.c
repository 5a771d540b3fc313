/*
 * Which of the guest kernel's instructions have run
 *
 * TCG translates a block just before it first runs it, and a block ends at any
 * branch. So we record each instruction when it is translated, which costs
 * nothing when it runs again. If one faults, the rest of its block is wrongly
 * taken to have run.
 *
 * The output is a sparse bitmap in a file. Bit N, counted from the lowest bit
 * of byte 0, is set if an instruction started at TEXT_START + N. The file is
 * mmapped, so it is complete even if QEMU is killed. No bit is ever cleared, so
 * several runs can add to one file.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/units.h"
#include "qapi/error.h"
#include "object.h"

#define TEXT_START  UINT64_C(0xffffffff80000000)    /* __START_KERNEL_map */
#define TEXT_SIZE   GiB
#define FILE_SIZE   (TEXT_SIZE / BITS_PER_BYTE)

static uint8_t *bits;

/* The first IOMMU's file serves the whole machine. */
bool dma_check_open_coverage(const char *path, Error **errp)
{
    void *mapping = MAP_FAILED;
    int fd;

    if (bits) {
        return true;
    }
    fd = qemu_create(path, O_RDWR, 0666, errp);
    if (fd < 0) {
        return false;
    }
    /* Any other size means that the file holds something else. */
    if (lseek(fd, 0, SEEK_END) == FILE_SIZE ||
        (!lseek(fd, 0, SEEK_END) && !ftruncate(fd, FILE_SIZE))) {
        mapping = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                       0);
    }
    close(fd);
    if (mapping == MAP_FAILED) {
        error_setg(errp, "cannot use '%s' for coverage: it must be a new file, "
                   "or one from an earlier run", path);
        return false;
    }
    bits = mapping;
    return true;
}

void dma_check_note_translated(uint64_t pc)
{
    uint64_t offset = pc - TEXT_START;

    if (bits && offset < TEXT_SIZE) {
        qatomic_or(&bits[offset / BITS_PER_BYTE], 1 << offset % BITS_PER_BYTE);
    }
}
