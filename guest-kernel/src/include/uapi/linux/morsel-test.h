/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
#ifndef _UAPI_LINUX_MORSEL_TEST_H
#define _UAPI_LINUX_MORSEL_TEST_H

#include <linux/morsel.h>

/**
 * struct morsel_test_flip - MORSEL_TEST_FLIP, on /dev/morsel-test
 * @argsz: size of this structure
 * @fd: a writable morsel with AMD's host bits
 * @offset: within a page that is present
 * @bits: to invert in that page's entry. Nothing is flushed.
 *
 * Only bits 0, 9 and 52 to 62 can be flipped, so the entry always names the same
 * frame. Bit 9 is allowed in a 4 KiB page with no odd word, since an IOMMU that
 * wrongly took it for a table would find no entry there.
 */
struct morsel_test_flip {
	__u32 argsz;
	__s32 fd;
	__aligned_u64 offset;
	__aligned_u64 bits;
};

#define MORSEL_TEST_FLIP	_IO(MORSEL_IOC_TYPE, 24)

#endif /* _UAPI_LINUX_MORSEL_TEST_H */
