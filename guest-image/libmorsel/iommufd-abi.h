/* SPDX-License-Identifier: MIT */
/* The iommufd calls that we make, for hosts whose headers are older than Linux 6.6. */
#ifndef MORSEL_IOMMUFD_ABI_H
#define MORSEL_IOMMUFD_ABI_H

#include <stdint.h>
#include <sys/ioctl.h>

/* On an iommufd. Each structure starts with its size. */

#define FD_DESTROY	_IO(';', 0x80)
struct fd_destroy {
	uint32_t size, id;
};

#define FD_IOAS_ALLOC	_IO(';', 0x81)
struct fd_ioas_alloc {
	uint32_t size, flags, out_ioas;
};

#define FD_IOAS_COPY	_IO(';', 0x83)
struct fd_ioas_copy {
	uint32_t size, flags, to_ioas, from_ioas;
	uint64_t length, to_iova, from_iova;
};

#define FD_IOAS_RANGES	_IO(';', 0x84)
struct fd_ioas_ranges {
	uint32_t size, ioas, count, reserved;
	uint64_t pairs;		/* points at first, last, first, ... */
	uint64_t out_alignment;
};

#define FD_IOAS_MAP	_IO(';', 0x85)
#define FD_MAP_FIXED	(1 << 0)
#define FD_MAP_WRITE	(1 << 1)
#define FD_MAP_READ	(1 << 2)
struct fd_ioas_map {
	uint32_t size, flags, ioas, reserved;
	uint64_t address, length, iova;
};

#define FD_IOAS_MAP_FILE _IO(';', 0x8f)
struct fd_ioas_map_file {
	uint32_t size, flags, ioas;
	int32_t fd;
	uint64_t start, length, iova;
};

#define FD_IOAS_UNMAP	_IO(';', 0x86)
struct fd_ioas_unmap {
	uint32_t size, ioas;
	uint64_t iova, length;
};

#define FD_HWPT_ALLOC	_IO(';', 0x89)
#define FD_HWPT_PARENT	(1 << 0)
#define FD_HWPT_DIRTY	(1 << 1)
#define FD_HWPT_PASID	(1 << 3)
#define FD_DATA_AMD_DTE	3
struct fd_hwpt_alloc {
	uint32_t size, flags, device;
	uint32_t ioas;		/* or for a nested domain, its vIOMMU */
	uint32_t out_hwpt, reserved, data_type, data_size;
	uint64_t data;		/* points at it */
};

#define FD_HW_INFO	_IO(';', 0x8a)
struct fd_hw_info {
	uint32_t size, flags, device, data_size;
	uint64_t data;		/* points at it */
	uint32_t out_data_type, reserved;
	uint64_t out_capabilities;
};

#define FD_HWPT_TRACK	_IO(';', 0x8b)
struct fd_hwpt_track {
	uint32_t size, enable, hwpt, reserved;
};

#define FD_HWPT_TAKE_DIRTY _IO(';', 0x8c)
struct fd_hwpt_take_dirty {
	uint32_t size, hwpt, flags, reserved;
	uint64_t iova, length, page_size;
	uint64_t bitmap;	/* points at a bit for each page */
};

#define FD_VIOMMU_ALLOC	_IO(';', 0x90)
struct fd_viommu_alloc {
	uint32_t size, flags, type, device, parent_hwpt, out_viommu;
};

/* On a VFIO character device */

#define FD_DEVICE_BIND	_IO(';', 118)
struct fd_device_bind {
	uint32_t size, flags;
	int32_t iommufd;
	uint32_t out_device;
};

#define FD_DEVICE_ATTACH _IO(';', 119)
struct fd_device_attach {
	uint32_t size, flags, ioas_or_hwpt;
};

#define FD_DEVICE_DETACH _IO(';', 120)
struct fd_device_detach {
	uint32_t size, flags;
};

#endif
