// SPDX-License-Identifier: GPL-2.0-or-later
/* Runs one step. */
#include "exercise.h"

/* The linker brackets the section with these. */
extern const struct step *const __start_steps[], *const __stop_steps[];

bool uses_iommufd;

int main(int argc, char **argv)
{
	const struct step *const *step;

	uses_iommufd = take_flag(&argc, &argv, "--iommufd");
	for (step = __start_steps; argc == 2 && step < __stop_steps; step++) {
		if (!strcmp(argv[1], (*step)->name)) {
			atexit(close_domain);
			(*step)->run();
			return EXIT_SUCCESS;
		}
	}
	fputs("usage: iommu-exercise [--iommufd] STEP, which is one of\n", stderr);
	for (step = __start_steps; step < __stop_steps; step++)
		fprintf(stderr, "  %s\n", (*step)->name);
	return EXIT_USAGE;
}
