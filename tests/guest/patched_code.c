// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Patches code that another CPU is running, as Linux does for a static key. It
 * prints how often the CPU that made a change then still ran the old code.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* mov $0, %al; ret. Then a ret of its own, so that the page has other code. */
static const unsigned char functions[] = { 0xb0, 0x00, 0xc3, 0xc3 };
enum { OPERAND = 1, OTHER_FUNCTION = 3 };

typedef unsigned char function(void);

static void *keep_calling(void *patched)
{
	for (;;)
		((function *)patched)();
}

int main(int argc, char **argv)
{
	unsigned char *code = mmap(NULL, sizeof(functions), PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned int changes = atoi(argv[1]), stale = 0;
	pthread_t caller;

	memcpy(code, functions, sizeof(functions));
	((function *)(code + OTHER_FUNCTION))();
	pthread_create(&caller, NULL, keep_calling, code);
	for (unsigned int i = 1; i <= changes; i++) {
		code[OPERAND] = i;
		stale += ((function *)code)() != (unsigned char)i;
	}
	printf("%u\n", stale);
	return 0;
}
