// SPDX-License-Identifier: MIT
/* Serving one client, which is not trusted. No lock is held while it is talked to. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "clock.h"
#include "connection.h"
#include "protocol.h"

struct connection {
	LIST_ENTRY(connection) node;
	struct server *server;
	int socket;
	struct nvme_queue queue;
	bool has_queue;
	struct buffer buffer;
	uint64_t driver_ns;
};

static int send_reply(int socket, const struct server_reply *reply)
{
	return TEMP_FAILURE_RETRY(send(socket, reply, sizeof(*reply), MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

/* The reply that tells a client why the last call failed. */
static struct server_reply failure(void)
{
	struct server_reply reply = { .error = errno };
	const char *sentence = morsel_error();

	/* The client adds the errno's text again. */
	snprintf(reply.message, sizeof(reply.message), "%.*s",
		 (int)(strrchr(sentence, ':') - sentence), sentence);
	return reply;
}

static int check_request(const struct server *server, const struct server_request *request)
{
	if (!request->length || request->length > server->max_length)
		return morsel_fail(EINVAL, "a read is of 1 to %" PRIu64 " bytes", server->max_length);
	return nvme_check_range(&server->nvme, request->offset, request->length);
}

static int transfer(struct connection *connection, const struct server_request *request)
{
	uint64_t start;
	int result;

	if (connection->server->skips_transfers)
		return 0;

	start = thread_ns();
	result = nvme_read(&connection->queue, request->offset, request->length,
			   connection->buffer.iova);
	connection->driver_ns += thread_ns() - start;
	return result;
}

static void close_queue(struct connection *connection)
{
	if (connection->has_queue)
		nvme_queue_close(&connection->queue);
	connection->has_queue = false;
}

/* With @empties, the client loses the data even if it has kept the descriptor. */
static void drop_buffer(struct connection *connection, bool empties)
{
	struct server *server = connection->server;

	pthread_mutex_lock(&server->lock);
	buffer_take_back(&connection->buffer, server->nvme.domain);
	pthread_mutex_unlock(&server->lock);
	if (empties)
		buffer_empty(&connection->buffer);
	buffer_close(&connection->buffer);
}

static struct server_reply fill(struct connection *connection, const struct server_request *request)
{
	struct server *server = connection->server;
	struct buffer *buffer = &connection->buffer;
	struct server_reply reply = { };

	if (check_request(server, request))
		return failure();
	if (request->length > buffer->capacity) {
		drop_buffer(connection, true);
		if (buffer_open(buffer, request->length, server->buffer_kind))
			return failure();
	}

	pthread_mutex_lock(&server->lock);
	if (!buffer->iova && buffer_lend(buffer, server->nvme.domain,
					 server->keeps_mapped ? buffer->capacity : request->length))
		reply = failure();
	pthread_mutex_unlock(&server->lock);
	if (reply.error)
		return reply;

	reply.mapping_size = buffer_mapping_size(buffer, request->length);
	if (transfer(connection, request))
		reply = failure();

	pthread_mutex_lock(&server->lock);
	/* First, or a late DMA could land in whatever gets this IOVA next. */
	if (connection->queue.is_stuck)
		close_queue(connection);
	if (!server->keeps_mapped)
		buffer_take_back(buffer, server->nvme.domain);
	pthread_mutex_unlock(&server->lock);
	return reply;
}

/* Returns false when the connection is over. */
static bool serve_request(struct connection *connection)
{
	struct server_request request;
	struct server_reply reply = { };
	ssize_t size = TEMP_FAILURE_RETRY(recv(connection->socket, &request, sizeof(request),
					       MSG_TRUNC));
	bool is_whole = size == sizeof(request) && !request.reserved;

	if (size <= 0)
		return false;

	if (is_whole && request.operation == SERVER_READ) {
		reply = fill(connection, &request);
		if (!reply.error)
			return !send_reply(connection->socket, &reply) &&
			       !morsel_send_fd(connection->socket, connection->buffer.read_only_fd);
	} else if (is_whole && request.operation == SERVER_TIMES) {
		reply.times = (struct server_times) {
			thread_ns(), connection->driver_ns, connection->queue.idle_ns
		};
	} else {
		morsel_fail(EPROTO, "that is no request");
		reply = failure();
	}
	return !send_reply(connection->socket, &reply) && connection->has_queue;
}

static void end(struct connection *connection)
{
	struct server *server = connection->server;

	/* If it was not the client who hung up, leave it what it has. */
	drop_buffer(connection, !server->is_stopping);

	pthread_mutex_lock(&server->lock);
	close_queue(connection);
	LIST_REMOVE(connection, node);
	pthread_cond_signal(&server->one_ended);
	pthread_mutex_unlock(&server->lock);

	close(connection->socket);
	free(connection);
}

static void *serve(void *connection)
{
	pthread_detach(pthread_self());
	while (serve_request(connection))
		;
	end(connection);
	return NULL;
}

void serve_connection(struct server *server, int socket)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	struct server_reply refusal;
	pthread_t thread;
	int error;

	if (!connection) {
		close(socket);
		return;
	}
	connection->server = server;
	connection->socket = socket;

	pthread_mutex_lock(&server->lock);
	LIST_INSERT_HEAD(&server->connections, connection, node);
	connection->has_queue = !nvme_queue_open(&server->nvme, &connection->queue);
	pthread_mutex_unlock(&server->lock);

	if (connection->has_queue) {
		error = pthread_create(&thread, NULL, serve, connection);
		if (!error)
			return;
		morsel_fail(error, "cannot start a thread");
	}
	/* Nothing has been sent yet, so this cannot block. */
	refusal = failure();
	send_reply(socket, &refusal);
	end(connection);
}

void end_connections(struct server *server)
{
	struct connection *connection;

	server->is_stopping = true;
	pthread_mutex_lock(&server->lock);
	LIST_FOREACH(connection, &server->connections, node)
		shutdown(connection->socket, SHUT_RDWR);
	while (!LIST_EMPTY(&server->connections))
		pthread_cond_wait(&server->one_ended, &server->lock);
	pthread_mutex_unlock(&server->lock);
}
