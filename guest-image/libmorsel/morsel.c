// SPDX-License-Identifier: MIT
/* Morsels, and their mounts in this process. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/morsel.h>

#include "internal.h"

struct morsel {
	int fd;
	uint64_t size;
};

int morsel_order_for(uint64_t bytes)
{
	for (int order = 0; order <= MORSEL_MAX_ORDER; order++) {
		if (bytes <= MORSEL_SIZE(order))
			return order;
	}
	return morsel_fail(EINVAL, "no morsel holds %" PRIu64 " bytes", bytes);
}

static int get_info(int fd, struct morsel_info *info)
{
	*info = (struct morsel_info) { .argsz = sizeof(*info) };
	if (ioctl(fd, MORSEL_GET_INFO, info))
		return morsel_fail(errno, "descriptor %d is not a morsel", fd);
	return 0;
}

struct morsel *morsel_from_fd(int fd)
{
	struct morsel_info info;
	struct morsel *morsel;

	if (get_info(fd, &info))
		return NULL;

	morsel = malloc(sizeof(*morsel));
	if (morsel)
		*morsel = (struct morsel) { fd, info.size };
	else
		morsel_fail(ENOMEM, "cannot allocate a handle");
	return morsel;
}

/* Owns @fd whether or not it succeeds. */
static struct morsel *adopt(int fd)
{
	struct morsel *morsel = morsel_from_fd(fd);

	if (!morsel)
		close(fd);
	return morsel;
}

struct morsel *morsel_create(unsigned int order)
{
	struct morsel_create_args args = { .argsz = sizeof(args), .order = order };
	int device = open("/dev/morsel", O_RDWR | O_CLOEXEC);
	int fd;

	if (device < 0) {
		morsel_fail(errno, "cannot open /dev/morsel, which needs CONFIG_MORSEL");
		return NULL;
	}

	fd = ioctl(device, MORSEL_CREATE, &args);
	if (fd < 0)
		morsel_fail(errno, "cannot create a morsel of order %u", order);
	close(device);
	return fd < 0 ? NULL : adopt(fd);
}

struct morsel *morsel_read_only(const struct morsel *morsel)
{
	int fd = ioctl(morsel->fd, MORSEL_DUP_READ_ONLY);

	if (fd < 0) {
		morsel_fail(errno, "cannot duplicate the morsel's descriptor");
		return NULL;
	}
	return adopt(fd);
}

void morsel_close(struct morsel *morsel)
{
	if (morsel)
		close(morsel->fd);
	free(morsel);
}

int morsel_fd(const struct morsel *morsel)
{
	return morsel->fd;
}

uint64_t morsel_size(const struct morsel *morsel)
{
	return morsel->size;
}

int morsel_populate(const struct morsel *morsel, uint64_t offset, uint64_t length)
{
	struct morsel_range range = {
		.argsz = sizeof(range),
		.offset = offset - offset % PAGE_SIZE,
	};

	if (offset > morsel->size || length > morsel->size - offset)
		return morsel_fail(EINVAL, "the range ends beyond the morsel");
	if (!length)
		return 0;

	range.length = ((offset + length - 1) | (PAGE_SIZE - 1)) + 1 - range.offset;
	if (ioctl(morsel->fd, MORSEL_POPULATE, &range))
		return morsel_fail(errno, "cannot populate %" PRIu64 " bytes%s", length,
				   errno == ENOMEM ? " within RAM and RLIMIT_MEMLOCK" : "");
	return 0;
}

int morsel_usage(const struct morsel *morsel, uint64_t *pages, uint64_t *tables)
{
	struct morsel_info info;

	if (get_info(morsel->fd, &info))
		return -1;
	if (pages)
		*pages = info.pages;
	if (tables)
		*tables = info.tables;
	return 0;
}

void *morsel_mount(const struct morsel *morsel, int rights)
{
	int prot = PROT_READ | (rights & MORSEL_WRITE ? PROT_WRITE : 0);
	void *address;

	if (morsel_check_rights(rights))
		return NULL;

	address = mmap(NULL, morsel->size, prot, MAP_SHARED, morsel->fd, 0);
	if (address != MAP_FAILED)
		return address;
	morsel_fail(errno, "cannot mount the morsel");
	return NULL;
}

int morsel_unmount(const struct morsel *morsel, void *address)
{
	if ((uintptr_t)address % morsel->size || !address)
		return morsel_fail(EINVAL, "%p is not the start of a mount", address);
	if (munmap(address, morsel->size))
		return morsel_fail(errno, "cannot unmount the morsel");
	return 0;
}

/* One byte of data, with room for one descriptor */
struct parcel {
	_Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(int))];
	struct msghdr message;
	struct iovec vector;
	char byte;
};

static void init_parcel(struct parcel *parcel)
{
	*parcel = (struct parcel) {
		.message = {
			.msg_iov = &parcel->vector,
			.msg_iovlen = 1,
			.msg_control = parcel->control,
			.msg_controllen = sizeof(parcel->control),
		},
		.vector = { &parcel->byte, 1 },
	};
}

int morsel_send(int socket, const struct morsel *morsel)
{
	struct cmsghdr *header;
	struct parcel parcel;

	init_parcel(&parcel);
	header = CMSG_FIRSTHDR(&parcel.message);
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	header->cmsg_len = sizeof(parcel.control);
	memcpy(CMSG_DATA(header), &morsel->fd, sizeof(int));

	if (TEMP_FAILURE_RETRY(sendmsg(socket, &parcel.message, MSG_NOSIGNAL)) < 0)
		return morsel_fail(errno, "cannot send the morsel");
	return 0;
}

struct morsel *morsel_receive(int socket)
{
	struct cmsghdr *header;
	struct parcel parcel;
	ssize_t size;
	int fd;

	init_parcel(&parcel);
	size = TEMP_FAILURE_RETRY(recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC));
	if (size <= 0) {
		morsel_fail(size ? errno : ECONNRESET, "cannot receive a morsel");
		return NULL;
	}

	header = CMSG_FIRSTHDR(&parcel.message);
	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) {
		morsel_fail(EBADMSG, "the message holds no descriptor");
		return NULL;
	}
	memcpy(&fd, CMSG_DATA(header), sizeof(fd));
	return adopt(fd);
}
