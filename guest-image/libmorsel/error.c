// SPDX-License-Identifier: MIT
/* Errors in words. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

static _Thread_local char message[256];

const char *morsel_error(void)
{
	return message;
}

int morsel_fail(int error, const char *format, ...)
{
	size_t length;
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	length = strlen(message);
	snprintf(message + length, sizeof(message) - length, ": %s", strerror(error));
	errno = error;
	return -1;
}

int morsel_check_rights(int rights)
{
	if (!rights || (rights & ~MORSEL_READ_WRITE))
		return morsel_fail(EINVAL, "rights must be MORSEL_READ, MORSEL_WRITE or both");
	return 0;
}

int morsel_check_flags(int flags, int known)
{
	return flags & ~known ? morsel_fail(EINVAL, "unknown flags %#x", flags & ~known) : 0;
}
