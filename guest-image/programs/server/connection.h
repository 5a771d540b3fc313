/* SPDX-License-Identifier: MIT */
/* Serving one client. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "buffer.h"
#include "nvme.h"

LIST_HEAD(connection_list, connection);

struct server {
	pthread_mutex_t lock;	/* for the domain, the making of queues, and the next two */
	pthread_cond_t one_ended;
	struct connection_list connections;
	struct nvme nvme;
	uint64_t max_length;
	enum buffer_kind buffer_kind;
	bool keeps_mapped;	/* The drive keeps a buffer between requests. */
	bool skips_transfers;
	atomic_bool is_stopping;
};

/* Gives the client a queue and a thread, or the reason why not. It owns @socket. */
void serve_connection(struct server *server, int socket);

/* Hangs up on each client, and waits until its read is over and its queue closed. */
void end_connections(struct server *server);

#endif
