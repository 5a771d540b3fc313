/* SPDX-License-Identifier: MIT */
/* What libmorsel's files share. */
#ifndef MORSEL_INTERNAL_H
#define MORSEL_INTERNAL_H

#include <errno.h>
#include <stdbool.h>
#include <sys/types.h>

#include <morsel.h>

#include "pci.h"

#pragma GCC visibility push(hidden)

#define PAGE_SIZE	4096
#define BAR_COUNT	6

struct morsel {
	int fd;
	uint64_t size;
	uint64_t page_size;
};

/* @last is inclusive. */
struct iova_range {
	uint64_t first;
	uint64_t last;
	int approach;	/* of a mapping */
};

struct iova_ranges {
	struct iova_range *items;	/* ascending and disjoint */
	size_t count;
	size_t capacity;
};

/* One of the kernel's two interfaces. Those that map and unmap set only errno. */
struct backend {
	const char *path;
	/* Sets device->fd. */
	int (*attach)(struct morsel_device *device);
	/* After the last device is closed; may be NULL */
	void (*reset)(struct morsel_domain *domain);
	/* A new device may reserve more IOVAs. */
	int (*read_usable)(struct morsel_domain *domain);
	/* Returns the approach. */
	int (*map_morsel)(struct morsel_domain *domain, int fd, int rights, uint64_t iova);
	int (*map_buffer)(struct morsel_domain *domain, void *buffer, size_t size, int rights,
			  uint64_t iova);
	/* May be NULL */
	int (*map_file)(struct morsel_domain *domain, int fd, uint64_t offset, size_t size,
			int rights, uint64_t iova);
	int (*unmap)(struct morsel_domain *domain, uint64_t iova, uint64_t size);
};

extern const struct backend morsel_type1_backend, morsel_iommufd_backend;

struct morsel_domain {
	const struct backend *backend;
	int flags;
	int fd;
	uint32_t ioas;	/* This and the next are iommufd's, and 0 until made. */
	uint32_t hwpt;
	uint64_t last_iova;
	struct iova_ranges usable;
	struct iova_ranges mapped;
	struct morsel_device *devices;
};

struct morsel_device {
	struct morsel_domain *domain;
	struct morsel_device *next;
	char address[MORSEL_ADDRESS_SIZE];
	struct pci_binding binding;
	int group_id;
	int group;
	int fd;
	uint32_t id;	/* iommufd's */
	pid_t opener;
	/* A pipe that fork() copies with @fd. It hangs up when nobody holds the device. */
	int holders[2];
	void *bars[BAR_COUNT];
	size_t bar_sizes[BAR_COUNT];
};

/* error.c */
int morsel_check_rights(int rights);
int morsel_check_flags(int flags, int known);

/* ranges.c */
int morsel_ranges_reserve(struct iova_ranges *ranges, size_t count);
size_t morsel_ranges_index(const struct iova_ranges *ranges, uint64_t iova);
void morsel_ranges_add(struct iova_ranges *ranges, struct iova_range range);
void morsel_ranges_remove(struct iova_ranges *ranges, size_t index);
bool morsel_ranges_find_gap(const struct iova_ranges *mapped, struct iova_range within,
			    uint64_t size, uint64_t alignment, uint64_t *iova);

/* device.c: for a backend, when the kernel has refused @device a domain */
int morsel_fail_to_attach(const struct morsel_device *device);

#pragma GCC visibility pop

#endif
