/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
/*
 * A morsel is a subtree of page tables used as a memory object. Its file
 * descriptor is the only handle: mmap() mounts it into a process, and
 * VFIO_IOMMU_MAP_MORSEL into the IOMMU domains of a container.
 *
 * Each structure starts with @argsz, its size as the caller knows it, so that
 * it can grow. Fields that the kernel does not know must be zero.
 */
#ifndef _UAPI_LINUX_MORSEL_H
#define _UAPI_LINUX_MORSEL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define MORSEL_MAX_ORDER	3

/* 4 KiB, 2 MiB, 1 GiB, 512 GiB. Every mount is aligned to this size. */
#define MORSEL_SIZE(order)	(4096ULL << (9 * (order)))

#define MORSEL_IOC_TYPE		0xBA

/**
 * struct morsel_create_args - MORSEL_CREATE, on /dev/morsel
 * @argsz: size of this structure
 * @flags: must be zero
 * @order: levels of tables in the morsel, 0 to MORSEL_MAX_ORDER
 * @__reserved: must be zero
 *
 * Returns a read-write, close-on-exec descriptor.
 */
struct morsel_create_args {
	__u32 argsz;
	__u32 flags;
	__u32 order;
	__u32 __reserved;
};

#define MORSEL_CREATE		_IO(MORSEL_IOC_TYPE, 0)

/**
 * struct morsel_info - MORSEL_GET_INFO, on a morsel
 * @argsz: size of this structure
 * @order: (out) as given to MORSEL_CREATE
 * @size: (out) MORSEL_SIZE(@order)
 * @pages: (out) data pages present
 * @tables: (out) page tables present
 */
struct morsel_info {
	__u32 argsz;
	__u32 order;
	__aligned_u64 size;
	__aligned_u64 pages;
	__aligned_u64 tables;
};

#define MORSEL_GET_INFO		_IO(MORSEL_IOC_TYPE, 1)

/**
 * struct morsel_range - MORSEL_POPULATE, on a morsel
 * @argsz: size of this structure
 * @flags: must be zero
 * @offset: first byte, a multiple of 4096
 * @length: bytes, a multiple of 4096
 *
 * Gives each absent page of the range a zeroed frame. After a failure, the
 * pages added so far stay.
 */
struct morsel_range {
	__u32 argsz;
	__u32 flags;
	__aligned_u64 offset;
	__aligned_u64 length;
};

#define MORSEL_POPULATE		_IO(MORSEL_IOC_TYPE, 2)

/* Returns a close-on-exec descriptor that yields only read-only mounts. */
#define MORSEL_DUP_READ_ONLY	_IO(MORSEL_IOC_TYPE, 3)

/**
 * struct vfio_iommu_type1_map_morsel - VFIO_IOMMU_MAP_MORSEL, on a container
 * @argsz: size of this structure
 * @flags: VFIO_DMA_MAP_FLAG_READ, VFIO_DMA_MAP_FLAG_WRITE or both
 * @fd: the morsel; it may be closed afterwards
 * @__reserved: must be zero
 * @iova: a multiple of the morsel's size
 *
 * VFIO_IOMMU_UNMAP_DMA removes the mount, and only as a whole.
 */
struct vfio_iommu_type1_map_morsel {
	__u32 argsz;
	__u32 flags;
	__s32 fd;
	__u32 __reserved;
	__aligned_u64 iova;
};

/* In our number space, so that it cannot collide with a future VFIO ioctl. */
#define VFIO_IOMMU_MAP_MORSEL	_IO(MORSEL_IOC_TYPE, 16)

#endif /* _UAPI_LINUX_MORSEL_H */
