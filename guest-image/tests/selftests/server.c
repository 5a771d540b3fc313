// SPDX-License-Identifier: GPL-2.0-or-later
/* nvme-server's clients, good and bad. pytest has started it, in one of its variants. */
#include <sys/socket.h>

#include "client.h"
#include "nvme.h"
#include "pattern.h"

#define SOCKET "/tmp/nvme"

static int must_connect(void)
{
	int socket = client_connect(SOCKET);

	CHECK(socket >= 0);
	return socket;
}

static bool reads_right(int socket, uint64_t offset, uint64_t length)
{
	struct loan loan;
	bool is_right;

	if (client_read(socket, offset, length, &loan))
		return false;
	is_right = is_pattern(loan.bytes, offset, length);
	client_release(&loan);
	return is_right;
}

/* The server frees a queue only once it has seen its client go. */
static bool is_served_soon(void)
{
	for (int tries = 0; tries < 1000; tries++) {
		int socket = must_connect();
		bool is_served = reads_right(socket, 0, PAGE);

		close(socket);
		if (is_served)
			return true;
		usleep(10000);
	}
	return false;
}

TEST(four_clients_each_get_their_own_data)
{
	pid_t children[4];

	for (int i = 0; i < 4; i++) {
		children[i] = must_fork();
		if (!children[i]) {
			int socket = must_connect();

			srandom(i);
			for (int round = 0; round < 12; round++)
				CHECK(reads_right(socket, random() % 20000 * 512,
						  (1 + random() % (2 << round)) * 512));
			exit(0);
		}
	}
	for (int i = 0; i < 4; i++)
		CHECK(!outcome(children[i]));
}

static bool is_zero_or_absent(const char *page)
{
	return signal_on_read(page) || (!*page && !memcmp(page, page + 1, PAGE - 1));
}

TEST(client_that_keeps_its_buffer_sees_nobody_elses_data)
{
	int keeper = must_connect(), other = must_connect();
	struct loan kept, small;

	CHECK(!client_read(keeper, 0, MIB, &kept) && reads_right(other, 4 * MIB, MIB));
	CHECK(is_pattern(kept.bytes, 0, MIB));
	close(other);
	CHECK(is_served_soon());

	/* Nor does the next client, in what is left of its page and beyond. */
	CHECK(!client_read(must_connect(), 0, 512, &small));
	for (size_t i = 512; i < PAGE; i++)
		CHECK(!small.bytes[i]);
	for (size_t at = PAGE; at < small.mapping_size; at += PAGE)
		CHECK(is_zero_or_absent(small.bytes + at));
}

TEST(client_cannot_write_grow_or_hoard_its_buffers)
{
	int socket = must_connect();
	uint64_t size;
	int fd = client_fetch(socket, 0, 4 * MIB, &size);
	char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	CHECK(bytes != MAP_FAILED && is_pattern(bytes, 0, 4 * MIB));
	CHECK_ERRNO(mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, 0), EACCES);
	CHECK(ftruncate(fd, 0) && (size == 4 * MIB || signal_on_read(bytes + 4 * MIB) == SIGBUS));
	CHECK(reads_right(socket, 0, 6 * MIB) && signal_on_read(bytes) == SIGBUS);
}

static int error_for(int socket, const void *message, size_t size)
{
	struct server_reply reply;

	CHECK(send(socket, message, size, 0) == (ssize_t)size);
	CHECK(recv(socket, &reply, sizeof(reply), 0) == sizeof(reply));
	return reply.error;
}

TEST(nonsense_is_refused_and_harms_nobody)
{
	const struct server_request ranges[] = {
		{ SERVER_READ, 0, 0, 0 }, { SERVER_READ, 0, 1, 512 }, { SERVER_READ, 0, 0, 511 },
		{ SERVER_READ, 0, GIB, 512 }, { SERVER_READ, 0, -512, 1024 },
		{ SERVER_READ, 0, 0, 512 * MIB }, { SERVER_READ, 0, 0, -512 },
	}, unknown = { 7 }, reserved = { SERVER_READ, 1, 0, 512 };
	int bystander = must_connect(), socket = must_connect();
	struct server_reply reply;
	char noise[PAGE];

	for (size_t i = 0; i < sizeof(ranges) / sizeof(*ranges); i++)
		CHECK(error_for(socket, &ranges[i], sizeof(*ranges)) == EINVAL);
	CHECK(error_for(socket, &unknown, sizeof(unknown)) == EPROTO);
	CHECK(error_for(socket, &reserved, sizeof(reserved)) == EPROTO);

	for (size_t size = 1; size < sizeof(noise); size += 1 + size / 8) {
		noise[size - 1] = random();
		CHECK(error_for(socket, memset(noise, noise[size - 1], size), size) == EPROTO);
	}
	CHECK(!morsel_send_fd(socket, socket) && recv(socket, &reply, sizeof(reply), 0) > 0);
	CHECK(reply.error == EPROTO && reads_right(socket, 0, MIB) && reads_right(bystander, 0, MIB));
}

TEST(client_that_never_listens_holds_up_nobody)
{
	const struct server_request request = { SERVER_READ, 0, 0, 512 };
	int deaf = must_connect();

	for (int refusals = 0; refusals < 20; refusals++) {
		while (send(deaf, &request, sizeof(request), MSG_DONTWAIT) > 0)
			;
		usleep(20000);
	}
	CHECK(reads_right(must_connect(), 0, MIB));
}

TEST(clients_that_die_amid_a_read_leave_nothing_taken)
{
	const struct server_request request = { SERVER_READ, 0, 0, 4 * MIB };
	int bystander = must_connect();

	for (int i = 0; i < NVME_MAX_QUEUES + 2; i++) {
		pid_t child = must_fork();

		if (!child) {
			send(must_connect(), &request, sizeof(request), MSG_NOSIGNAL);
			raise(SIGKILL);
		}
		CHECK(outcome(child) == SIGKILL && reads_right(bystander, i * 512, 64 * PAGE));
	}
	CHECK(is_served_soon());
}

TEST(client_too_many_is_told_so)
{
	int sockets[NVME_MAX_QUEUES + 1];
	struct loan loan;

	for (int i = 0; i <= NVME_MAX_QUEUES; i++)
		sockets[i] = must_connect();
	CHECK_ERRNO(client_read(sockets[NVME_MAX_QUEUES], 0, 512, &loan), EBUSY);
	CHECK(strstr(morsel_error(), "queues are taken"));
	CHECK(reads_right(sockets[NVME_MAX_QUEUES - 1], 0, MIB));
	close(sockets[0]);
	CHECK(is_served_soon());
}
