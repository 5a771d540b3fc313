// SPDX-License-Identifier: GPL-2.0-or-later
/* write_registers RESOURCE OFFSET=VALUE...: 64-bit writes to the first page of a BAR */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
	char *bar = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);

	if (bar == MAP_FAILED)
		err(EXIT_FAILURE, "%s", argv[1]);
	for (int i = 2; i < argc; i++) {
		char *equals;
		unsigned long offset = strtoul(argv[i], &equals, 0);

		*(volatile uint64_t *)(bar + offset) = strtoull(equals + 1, NULL, 0);
	}
	return 0;
}
