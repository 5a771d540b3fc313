/* SPDX-License-Identifier: MIT */
/* The buffer that the server fills for one client, and for no other ever. */
#ifndef BUFFER_H
#define BUFFER_H

#include <morsel.h>

enum buffer_kind {
	BUFFER_MORSEL,
	BUFFER_SHM,	/* POSIX shared memory */
	BUFFER_HUGETLB,	/* a memfd of 2 MiB pages */
};

struct buffer {
	uint64_t capacity;	/* 0 until it is opened */
	uint64_t page_size;
	int read_only_fd;

	struct morsel *morsel, *read_only;
	int shm;		/* if it has no morsel */
	void *mapping;		/* of the shm, while the device has it */
	uint64_t mapped;
	uint64_t iova;		/* 0 unless the device has it */
};

/* These fail as libmorsel's functions do. The last two must take turns on @domain. */
int buffer_open(struct buffer *buffer, uint64_t length, enum buffer_kind kind);
void buffer_close(struct buffer *buffer);

/* Frees its memory for good, even if the client has kept it. */
int buffer_empty(struct buffer *buffer);

/* What the client must give to mmap() */
uint64_t buffer_mapping_size(const struct buffer *buffer, uint64_t length);

/* For the device to write */
int buffer_lend(struct buffer *buffer, struct morsel_domain *domain, uint64_t length);
/* Does nothing if the buffer is not lent. */
void buffer_take_back(struct buffer *buffer, struct morsel_domain *domain);

#endif
