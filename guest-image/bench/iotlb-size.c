// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * bench-iotlb-size: infers the IOTLB's size from the performance counters alone.
 *
 * A device writes some pages over and over. If they fit, it soon stops missing;
 * if not, it never does, whatever is replaced. Prints a line of JSON.
 */
#include <stdio.h>

#include "counter.h"
#include "engine.h"
#include "tool.h"

#define PAGE		4096
#define MOST_PAGES	2048
/* Random replacement takes a while to get rid of other devices' entries. */
#define PASSES		64

static struct morsel_domain *domain;
static struct engine engine;
static int misses;

static bool fits(unsigned int pages)
{
	struct dma_memory memory;
	int64_t missed = 1;

	must(!dma_memory_open(&memory, domain, MEMORY_4K, (size_t)pages * PAGE));
	for (int pass = 0; pass < PASSES && missed; pass++) {
		counter_take(misses);
		for (unsigned int page = 0; page < pages; page++)
			must(!engine_write(&engine, memory.iova + page * PAGE));
		missed = counter_take(misses);
		if (!pass && missed < pages)
			errx(EXIT_FAILURE, "the counter misses some misses, so it cannot be trusted");
	}
	dma_memory_close(&memory);
	return !missed;
}

int main(int argc, char **argv)
{
	unsigned int fitting = 0, too_many = 1;

	if (argc != 2)
		errx(EXIT_USAGE, "usage: bench-iotlb-size PCI-ADDRESS");
	misses = counter_open("mem_iommu_tlb_pte_mis");
	if (misses < 0)
		errx(EXIT_CANNOT, "the IOMMU has no performance counters");
	domain = morsel_domain_open();
	must(domain && !engine_open(&engine, domain, argv[1]));

	for (; too_many <= MOST_PAGES && fits(too_many); too_many *= 2)
		fitting = too_many;
	while (fitting < MOST_PAGES && too_many - fitting > 1) {
		unsigned int middle = (fitting + too_many) / 2;

		if (fits(middle))
			fitting = middle;
		else
			too_many = middle;
	}

	printf("{\"inferred_entries\": %u, \"is_lower_bound\": %s}\n",
	       fitting ? fitting + engine_own_pages(&engine) : 0,
	       fitting == MOST_PAGES ? "true" : "false");
	morsel_domain_close(domain);
	return EXIT_SUCCESS;
}
