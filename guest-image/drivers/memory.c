// SPDX-License-Identifier: MIT
/* Memory that a process and its devices share for as long as a driver runs. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "memory.h"

#define PAGE		4096UL
#define HUGE_PAGE	(2UL << 20)

int memory_kind_named(const char *name)
{
	static const char *const names[] = { "4k", "2m", "morsel" };

	for (int kind = MEMORY_4K; kind <= MEMORY_MORSEL; kind++) {
		if (!strcmp(name, names[kind]))
			return kind;
	}
	return morsel_fail(EINVAL, "memory is 4k, 2m or morsel, not '%s'", name);
}

int map_for_writing(struct morsel_domain *domain, const struct morsel *morsel, uint64_t *iova)
{
	if (!morsel_map(domain, morsel, MORSEL_WRITE, iova))
		return 0;
	return errno == EOPNOTSUPP ? morsel_map(domain, morsel, MORSEL_READ_WRITE, iova) : -1;
}

char *anonymous_memory(size_t size, bool huge)
{
	char *area = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t skipped = -(uintptr_t)area % HUGE_PAGE;

	if (area == MAP_FAILED) {
		morsel_fail(errno, "cannot allocate %zu bytes", size);
		return NULL;
	}
	munmap(area, skipped);
	munmap(area + skipped + size, HUGE_PAGE - skipped);
	madvise(area + skipped, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return area + skipped;
}

size_t huge_bytes(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	size_t kib = 0;
	char line[128];

	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file) && sscanf(line, "AnonHugePages: %zu", &kib) != 1)
		;
	fclose(file);
	return kib << 10;
}

static int open_pages(struct dma_memory *memory, size_t size, bool huge)
{
	size_t huge_before = huge ? huge_bytes() : 0;

	memory->size = roundup(size, huge ? HUGE_PAGE : PAGE);
	memory->bytes = anonymous_memory(memory->size, huge);
	if (!memory->bytes)
		return -1;

	memset(memory->bytes, 0, memory->size);
	if (huge && huge_bytes() < huge_before + memory->size)
		return morsel_fail(ENOMEM, "cannot get %zu bytes in transparent huge pages",
				   memory->size);
	return morsel_map_buffer(memory->domain, memory->bytes, memory->size, MORSEL_READ_WRITE,
				 &memory->iova);
}

static int open_morsel(struct dma_memory *memory, size_t size)
{
	int order = morsel_order_for(size);
	struct morsel *morsel = order < 0 ? NULL : morsel_create(order);
	int result = -1;

	if (!morsel)
		return -1;

	memory->size = morsel_size(morsel);
	memory->bytes = morsel_mount(morsel, MORSEL_READ_WRITE);
	if (memory->bytes && !morsel_populate(morsel, 0, size))
		result = morsel_map(memory->domain, morsel, MORSEL_READ_WRITE, &memory->iova);
	morsel_close(morsel);
	return result;
}

static void unmap_all(struct dma_memory *memory)
{
	while (memory->mappings)
		morsel_unmap(memory->domain, memory->iova + --memory->mappings * PAGE);
}

/* AMD's tables have a page size for each power of two, and VFIO uses them all. */
static int map_page_by_page(struct dma_memory *memory)
{
	unmap_all(memory);
	for (size_t at = 0; at < memory->size; at += PAGE, memory->mappings++) {
		if (morsel_map_buffer_at(memory->domain, memory->bytes + at, PAGE,
					 MORSEL_READ_WRITE, memory->iova + at))
			return -1;
	}
	return 0;
}

int dma_memory_open(struct dma_memory *memory, struct morsel_domain *domain,
		    enum memory_kind kind, size_t size)
{
	*memory = (struct dma_memory) { .domain = domain };
	memory->mappings = kind == MEMORY_MORSEL ? !open_morsel(memory, size) :
						   !open_pages(memory, size, kind == MEMORY_2M);
	if (memory->mappings && (kind != MEMORY_4K || !map_page_by_page(memory)))
		return 0;

	dma_memory_close(memory);
	return -1;
}

void dma_memory_close(struct dma_memory *memory)
{
	unmap_all(memory);
	if (memory->bytes)
		munmap(memory->bytes, memory->size);
	*memory = (struct dma_memory) { };
}
