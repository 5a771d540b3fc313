// SPDX-License-Identifier: MIT
/* Passing a descriptor over a Unix socket. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "internal.h"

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

int morsel_send_fd(int socket, int fd)
{
	struct cmsghdr *header;
	struct parcel parcel;

	init_parcel(&parcel);
	header = CMSG_FIRSTHDR(&parcel.message);
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	header->cmsg_len = sizeof(parcel.control);
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));

	if (TEMP_FAILURE_RETRY(sendmsg(socket, &parcel.message, MSG_NOSIGNAL)) < 0)
		return morsel_fail(errno, "cannot send a descriptor");
	return 0;
}

int morsel_receive_fd(int socket)
{
	struct cmsghdr *header;
	struct parcel parcel;
	ssize_t size;
	int fd;

	init_parcel(&parcel);
	size = TEMP_FAILURE_RETRY(recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC));
	if (size <= 0)
		return morsel_fail(size ? errno : ECONNRESET, "cannot receive a descriptor");

	header = CMSG_FIRSTHDR(&parcel.message);
	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return morsel_fail(EBADMSG, "the message holds no descriptor");
	memcpy(&fd, CMSG_DATA(header), sizeof(fd));
	return fd;
}
