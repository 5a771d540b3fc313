// SPDX-License-Identifier: MIT
/* nvme-server: reads a drive for its clients, and hands each the data as a descriptor. */
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client.h"
#include "connection.h"
#include "tool.h"

static const char help[] =
	"usage: nvme-server [OPTION...] PCI-ADDRESS SOCKET\n"
	"Prints a line when it is ready, and serves until SIGTERM or SIGINT.\n"
	"  --take          take the drive from its kernel driver for that long\n"
	"  --shm           use POSIX shared memory, not morsels\n"
	"  --hugetlb       use hugetlb pages of 2 MiB, which must have been reserved\n"
	"  --iommufd       use iommufd, not a VFIO container\n"
	"  --keep-mapped   map a buffer for the drive once, not for each request\n"
	"  --no-transfer   do all but read, as if the drive were infinitely fast\n"
	"  --max-bytes N   of one request, and so of each client's buffer; default 128M\n"
	"  --timeout MS    for the drive; default 30000";

static struct server server = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.one_ended = PTHREAD_COND_INITIALIZER,
	.max_length = 128 << 20,
};
static int device_flags, domain_flags;
static unsigned int timeout_ms;

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "take", no_argument, NULL, 't' },
		{ "shm", no_argument, NULL, 's' },
		{ "hugetlb", no_argument, NULL, 'h' },
		{ "iommufd", no_argument, NULL, 'i' },
		{ "keep-mapped", no_argument, NULL, 'k' },
		{ "no-transfer", no_argument, NULL, 'n' },
		{ "max-bytes", required_argument, NULL, 'm' },
		{ "timeout", required_argument, NULL, 'w' },
		{ }
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "", options, NULL)) >= 0) {
		if (letter == 't')
			device_flags = MORSEL_DEVICE_TAKE;
		else if (letter == 's')
			server.buffer_kind = BUFFER_SHM;
		else if (letter == 'h')
			server.buffer_kind = BUFFER_HUGETLB;
		else if (letter == 'i')
			domain_flags = MORSEL_DOMAIN_IOMMUFD;
		else if (letter == 'k')
			server.keeps_mapped = true;
		else if (letter == 'n')
			server.skips_transfers = true;
		else if (letter == 'm')
			server.max_length = number_in("--max-bytes", optarg, 512, 1ULL << 39);
		else if (letter == 'w')
			timeout_ms = number_in("--timeout", optarg, 1, 3600000);
		else
			errx(EXIT_USAGE, "%s", help);
	}
	if (argc - optind != 2)
		errx(EXIT_USAGE, "%s", help);
}

static int listen_at(const char *path)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;

	must(!socket_address(&address, path));
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		err(EXIT_FAILURE, "cannot listen at %s", path);
	return listener;
}

/* Call this before any thread starts, so that all inherit the signal mask. */
static int catch_stop_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static void accept_until_stopped(int listener, int stop)
{
	struct pollfd events[] = { { listener, POLLIN }, { stop, POLLIN } };

	while (poll(events, 2, -1) < 0 || !events[1].revents) {
		int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket >= 0)
			serve_connection(&server, socket);
	}
}

int main(int argc, char **argv)
{
	int stop = catch_stop_signals(), listener;
	struct morsel_domain *domain;
	const char *path;

	parse_options(argc, argv);
	domain = morsel_domain_open_with(domain_flags);
	must(domain);
	path = argv[optind + 1];
	listener = listen_at(path);
	if (nvme_open(&server.nvme, domain, argv[optind], device_flags)) {
		unlink(path);
		must(false);
	}
	if (timeout_ms)
		server.nvme.timeout_ms = timeout_ms;

	puts("ready");
	fclose(stdout);
	accept_until_stopped(listener, stop);

	unlink(path);
	end_connections(&server);
	nvme_close(&server.nvme);
	morsel_domain_close(domain);
	return EXIT_SUCCESS;
}
