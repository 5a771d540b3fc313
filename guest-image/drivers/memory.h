/* SPDX-License-Identifier: MIT */
/* Memory that a process and its devices share for as long as a driver runs. */
#ifndef MEMORY_H
#define MEMORY_H

#include <stdbool.h>

#include <morsel.h>

enum memory_kind {
	MEMORY_4K,	/* to the IOMMU too, even where frames are contiguous */
	MEMORY_2M,	/* transparent huge pages, which need no root */
	MEMORY_MORSEL,
	MEMORY_ANY,	/* ordinary pages, which VFIO maps as it likes */
};

struct dma_memory {
	struct morsel_domain *domain;
	char *bytes;
	size_t size;	/* of the process's mapping */
	uint64_t iova;
	size_t mappings;	/* in the domain: one, or one for each page */
};

/* From "4k", "2m" or "morsel". These fail as libmorsel's functions do. */
int memory_kind_named(const char *name);

/* Zeroed and present */
int dma_memory_open(struct dma_memory *memory, struct morsel_domain *domain,
		    enum memory_kind kind, size_t size);
void dma_memory_close(struct dma_memory *memory);

/*
 * As morsel_map(), for a device that only writes. The mapping is write-only,
 * unless the domain's format has no such entries: then it is read-write.
 */
int map_for_writing(struct morsel_domain *domain, const struct morsel *morsel, uint64_t *iova);

/* Untouched anonymous memory, for munmap() to free. @size is in whole pages. */
char *anonymous_memory(size_t size, bool huge);
/* How much of this process is in transparent huge pages */
size_t huge_bytes(void);

#endif
