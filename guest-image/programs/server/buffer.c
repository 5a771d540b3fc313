// SPDX-License-Identifier: MIT
/* A client's buffer, as a morsel or as a file in memory. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/memfd.h>

#include "buffer.h"
#include "memory.h"

#define PAGE		4096UL
#define HUGE_PAGE	(2UL << 20)

static int open_morsel(struct buffer *buffer)
{
	/* Order 0 could not be emptied. */
	buffer->morsel = morsel_create(MAX(1, morsel_order_for(buffer->capacity)));
	/* Or the client could fill the rest of it, at our cost. */
	if (!buffer->morsel || morsel_limit(buffer->morsel, buffer->capacity) ||
	    morsel_populate(buffer->morsel, 0, buffer->capacity))
		return -1;

	buffer->read_only = morsel_read_only(buffer->morsel);
	if (!buffer->read_only)
		return -1;
	buffer->read_only_fd = morsel_fd(buffer->read_only);
	return 0;
}

/* Its name is gone before it holds any data. */
static int create_shm(void)
{
	char name[48];
	int fd;

	snprintf(name, sizeof(name), "/nvme-server-%d", gettid());
	fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0400);
	if (fd >= 0)
		shm_unlink(name);
	return fd;
}

static int open_file(struct buffer *buffer, bool is_hugetlb)
{
	const char *what = is_hugetlb ? "hugetlb pages" : "shared memory";
	char path[32];
	int error;

	buffer->shm = is_hugetlb ?
		memfd_create("nvme-server", MFD_CLOEXEC | MFD_HUGETLB | MFD_HUGE_2MB) : create_shm();
	/* With a memfd's default mode, the client could open it again for writing. */
	if (buffer->shm < 0 || fchmod(buffer->shm, 0400))
		return morsel_fail(errno, "cannot create a file of %s", what);

	snprintf(path, sizeof(path), "/proc/self/fd/%d", buffer->shm);
	buffer->read_only_fd = open(path, O_RDONLY | O_CLOEXEC);
	error = buffer->read_only_fd < 0 ? errno : posix_fallocate(buffer->shm, 0, buffer->capacity);
	return error ? morsel_fail(error, "cannot fill a file of %s", what) : 0;
}

int buffer_open(struct buffer *buffer, uint64_t length, enum buffer_kind kind)
{
	uint64_t page_size = kind == BUFFER_HUGETLB ? HUGE_PAGE : PAGE;

	*buffer = (struct buffer) {
		roundup(length, page_size), page_size, .read_only_fd = -1, .shm = -1
	};
	if (!(kind == BUFFER_MORSEL ? open_morsel(buffer) : open_file(buffer, kind == BUFFER_HUGETLB)))
		return 0;
	buffer_close(buffer);
	return -1;
}

int buffer_empty(struct buffer *buffer)
{
	const struct morsel *morsel = buffer->morsel;

	if (morsel)
		return morsel_limit(morsel, 0) ?: morsel_evict(morsel, 0, morsel_size(morsel), 0);
	if (buffer->capacity && ftruncate(buffer->shm, 0))
		return morsel_fail(errno, "cannot empty shared memory");
	return 0;
}

void buffer_close(struct buffer *buffer)
{
	morsel_close(buffer->read_only);
	morsel_close(buffer->morsel);
	if (buffer->capacity && buffer->shm >= 0) {
		close(buffer->shm);
		if (buffer->read_only_fd >= 0)
			close(buffer->read_only_fd);
	}
	*buffer = (struct buffer) { };
}

uint64_t buffer_mapping_size(const struct buffer *buffer, uint64_t length)
{
	return buffer->morsel ? morsel_size(buffer->morsel) : roundup(length, buffer->page_size);
}

static int lend_file(struct buffer *buffer, struct morsel_domain *domain, uint64_t length,
		     uint64_t *iova)
{
	if (morsel_domain_ioas(domain))
		return morsel_map_file(domain, buffer->shm, 0, roundup(length, PAGE), MORSEL_WRITE,
				       iova);

	/* VFIO takes only what a process has mapped. In one go is cheaper than by faults. */
	buffer->mapped = buffer_mapping_size(buffer, length);
	buffer->mapping = mmap(NULL, buffer->mapped, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_POPULATE, buffer->shm, 0);
	if (buffer->mapping == MAP_FAILED)
		return morsel_fail(errno, "cannot map shared memory");
	if (!morsel_map_buffer(domain, buffer->mapping, roundup(length, PAGE), MORSEL_WRITE, iova))
		return 0;
	munmap(buffer->mapping, buffer->mapped);
	return -1;
}

int buffer_lend(struct buffer *buffer, struct morsel_domain *domain, uint64_t length)
{
	uint64_t iova;

	if (buffer->morsel ? map_for_writing(domain, buffer->morsel, &iova) :
			     lend_file(buffer, domain, length, &iova))
		return -1;
	buffer->iova = iova;
	return 0;
}

void buffer_take_back(struct buffer *buffer, struct morsel_domain *domain)
{
	if (!buffer->iova)
		return;
	morsel_unmap(domain, buffer->iova);
	buffer->iova = 0;
	if (!buffer->morsel && !morsel_domain_ioas(domain))
		munmap(buffer->mapping, buffer->mapped);
}
