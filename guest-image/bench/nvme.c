// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * bench-nvme: clients that read from nvme-server and sum what they get.
 *
 * Each round prints a line of JSON, with the cost of one request. Times are CPU
 * time of client and server together, without the waiting for the drive.
 *
 * A client maps the server's buffer for each request, or with --keep-mapped only
 * for the first. All its requests have one length, so the buffer stays the same.
 */
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"
#include "clock.h"
#include "counter.h"
#include "tool.h"

#define MAX_CLIENTS 16

struct cost {
	uint64_t busy_ns;
	uint64_t driver_ns;	/* the part of busy_ns that is in the driver */
	uint64_t checksum_ns;	/* the part that a checksum takes if nothing faults */
};

/* In memory that the clients share */
static struct board {
	sem_t one_is_ready;
	pthread_barrier_t barrier;
	struct cost costs[MAX_CLIENTS];
} *board;

static struct counter {
	const char *key;	/* in the JSON */
	const char *event;
	int fd;
} counters[] = {
	{ "commands", "cmd_processed" },
	{ "table_reads", "page_tbl_read_tot" },
	{ "iotlb_misses", "mem_iommu_tlb_pte_mis" },
	{ }
};

static uint64_t length, requests, rounds;
static bool is_in_phase, keeps_mapped;

/* Not static, so that the compiler leaves no sum out. */
uint64_t last_sum;

static void request(int socket)
{
	static struct loan loan;

	if (keeps_mapped && loan.bytes)
		must(!close(client_fetch(socket, 0, length, &loan.mapping_size)));
	else
		must(!client_read(socket, 0, length, &loan));
	last_sum = checksum(loan.bytes, length);
	if (!keeps_mapped)
		client_release(&loan);
}

static struct cost cost_so_far(int socket)
{
	struct server_times times;

	must(!client_times(socket, &times));
	return (struct cost) {
		thread_ns() + times.total_ns - times.idle_ns, times.driver_ns - times.idle_ns
	};
}

static uint64_t time_checksums(int socket)
{
	struct loan loan;
	uint64_t start, ns;

	must(!client_read(socket, 0, length, &loan));
	last_sum = checksum(loan.bytes, length);
	start = thread_ns();
	for (uint64_t i = 0; i < requests; i++)
		last_sum = checksum(loan.bytes, length);
	ns = thread_ns() - start;
	client_release(&loan);
	return ns;
}

static _Noreturn void be_client(const char *path, struct cost *cost)
{
	int socket = client_connect(path);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	must(socket >= 0);
	/* Connecting waits for the drive, and so takes any time. */
	cost_so_far(socket);
	if (is_in_phase)
		wait_for_tick_phase();
	/* This first request also has the server make its buffer. */
	cost->checksum_ns = time_checksums(socket);
	request(socket);
	sem_post(&board->one_is_ready);

	for (uint64_t round = 0; round < rounds; round++) {
		struct cost before, after;

		pthread_barrier_wait(&board->barrier);
		pthread_barrier_wait(&board->barrier);
		before = cost_so_far(socket);
		for (uint64_t i = 0; i < requests; i++)
			request(socket);
		after = cost_so_far(socket);
		cost->busy_ns = after.busy_ns - before.busy_ns;
		cost->driver_ns = after.driver_ns - before.driver_ns;
		pthread_barrier_wait(&board->barrier);
	}
	exit(EXIT_SUCCESS);
}

static double per_request(int64_t count, uint64_t clients)
{
	return count < 0 ? -1 : (double)count / (clients * requests);
}

static void watch_round(uint64_t clients)
{
	struct cost sum = { };
	uint64_t start;

	pthread_barrier_wait(&board->barrier);
	if (is_in_phase)
		wait_for_tick_phase();
	for (struct counter *counter = counters; counter->key; counter++)
		counter_take(counter->fd);
	start = wall_ns();
	pthread_barrier_wait(&board->barrier);
	pthread_barrier_wait(&board->barrier);

	printf("{\"elapsed_ns\": %.0f, ", per_request(wall_ns() - start, clients));
	for (uint64_t i = 0; i < clients; i++) {
		sum.busy_ns += board->costs[i].busy_ns;
		sum.driver_ns += board->costs[i].driver_ns;
		sum.checksum_ns += board->costs[i].checksum_ns;
	}
	printf("\"nanoseconds\": %.0f, \"driver_ns\": %.0f, \"checksum_ns\": %.0f",
	       per_request(sum.busy_ns, clients), per_request(sum.driver_ns, clients),
	       per_request(sum.checksum_ns, clients));
	for (struct counter *counter = counters; counter->key; counter++)
		printf(", \"%s\": %g", counter->key, per_request(counter_take(counter->fd), clients));
	puts("}");
}

/* The others would wait at the barrier for ever for a client that has died. */
static void leave_if_a_client_failed(int signal_number)
{
	int status;

	while (waitpid(-1, &status, WNOHANG) > 0) {
		if (status)
			_exit(EXIT_FAILURE);
	}
}

int main(int argc, char **argv)
{
	pthread_barrierattr_t shared;
	uint64_t clients;

	is_in_phase = take_flag(&argc, &argv, "--in-phase");
	keeps_mapped = take_flag(&argc, &argv, "--keep-mapped");
	if (argc != 6)
		errx(EXIT_USAGE,
		     "usage: bench-nvme [--in-phase] [--keep-mapped] SOCKET CLIENTS BYTES REQUESTS ROUNDS");
	clients = number_in("CLIENTS", argv[2], 1, MAX_CLIENTS);
	length = number_in("BYTES", argv[3], 1, UINT64_MAX);
	requests = number_in("REQUESTS", argv[4], 1, UINT32_MAX);
	rounds = number_in("ROUNDS", argv[5], 1, UINT32_MAX);

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		     -1, 0);
	if (board == MAP_FAILED)
		err(EXIT_FAILURE, "cannot share memory");
	sem_init(&board->one_is_ready, true, 0);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&board->barrier, &shared, clients + 1);

	signal(SIGCHLD, leave_if_a_client_failed);
	for (uint64_t i = 0; i < clients; i++) {
		pid_t child = fork();

		if (child < 0)
			err(EXIT_FAILURE, "cannot start a client");
		if (!child)
			be_client(argv[1], &board->costs[i]);
		/* One by one, so that each buffer gets the same frames in each run. */
		while (sem_wait(&board->one_is_ready))
			;
	}

	for (struct counter *counter = counters; counter->key; counter++)
		counter->fd = counter_open(counter->event);
	for (uint64_t round = 0; round < rounds; round++)
		watch_round(clients);
	return EXIT_SUCCESS;
}
