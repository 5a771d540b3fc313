// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * bench-traps: maps one object for the accelerator, and unmaps it.
 *
 * It stops itself before, between and after, so that the host can read its counters.
 */
#include <signal.h>

#include "accel.h"
#include "memory.h"
#include "tool.h"

#define IOVA (1UL << 30)

int main(int argc, char **argv)
{
	struct morsel_domain *domain;
	struct morsel *morsel = NULL;
	char *buffer = NULL;
	struct accel accel;
	uint64_t size;

	if (argc != 3 || (strcmp(argv[1], "morsel") && strcmp(argv[1], "vfio")))
		errx(EXIT_USAGE, "usage: bench-traps morsel|vfio BYTES");
	size = number_in("BYTES", argv[2], 4096, IOVA);
	domain = morsel_domain_open();
	must(domain && !accel_open(&accel, domain));

	if (!strcmp(argv[1], "morsel")) {
		morsel = morsel_create(morsel_order_for(size));
		must(morsel && !morsel_populate(morsel, 0, size));
	} else {
		buffer = anonymous_memory(size, false);
		must(buffer);
	}

	raise(SIGSTOP);
	must(!(morsel ? morsel_map_at(domain, morsel, MORSEL_READ_WRITE, IOVA) :
			morsel_map_buffer_at(domain, buffer, size, MORSEL_READ_WRITE, IOVA)));
	raise(SIGSTOP);
	must(!morsel_unmap(domain, IOVA));
	raise(SIGSTOP);
	return EXIT_SUCCESS;
}
