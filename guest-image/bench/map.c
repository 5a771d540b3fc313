// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * bench-map: what it costs to give a device an object, and to take it back.
 *
 * Each size on the command line is one trial, which prints a line of JSON for
 * each operation. A counter that the machine lacks is -1.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include <linux/vfio.h>

#include "clock.h"
#include "counter.h"
#include "frames.h"
#include "memory.h"
#include "tool.h"

#define PAGE		4096UL
#define HUGE_PAGE	(2UL << 20)
#define GIGANTIC_PAGE	(1UL << 30)

/* The lowest at which AMD takes a morsel of order 3, and the next */
#define IOVA		(2ULL << 39)
#define SECOND_IOVA	(3ULL << 39)

enum memory { MORSEL, ANONYMOUS, HUGETLB, MEMFD };

static const struct method {
	const char *name;
	enum memory memory;
	uint64_t page_size;
	int domain_flags;
	int create_flags;
} methods[] = {
	{ "morsel", MORSEL, PAGE },
	{ "morsel-guest", MORSEL, PAGE, MORSEL_DOMAIN_GUEST_TABLES },
	{ "morsel-mirror", MORSEL, PAGE, .create_flags = MORSEL_CPU_FORMAT },
	{ "morsel-huge", MORSEL, HUGE_PAGE, .create_flags = MORSEL_HUGE_2M },
	{ "morsel-iommufd", MORSEL, PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "vfio", ANONYMOUS, PAGE },
	{ "vfio-huge", ANONYMOUS, HUGE_PAGE },
	{ "iommufd", ANONYMOUS, PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "iommufd-huge", ANONYMOUS, HUGE_PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "iommufd-hugetlb", HUGETLB, HUGE_PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "iommufd-hugetlb-1g", HUGETLB, GIGANTIC_PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "iommufd-file", MEMFD, PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "iommufd-file-hugetlb", MEMFD, HUGE_PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ "iommufd-file-hugetlb-1g", MEMFD, GIGANTIC_PAGE, MORSEL_DOMAIN_IOMMUFD },
	{ }
};

struct object {
	uint64_t size;
	struct morsel *morsel;	/* or */
	char *buffer;
	int memfd;		/* that @buffer maps, or -1 */
};

enum { COLD, MAP, SECOND, UNMAP, IOCTL, OPERATION_COUNT };
enum { COMMANDS, INVALIDATIONS, TABLE_READS, COUNTER_COUNT };

struct cost {
	uint64_t ns;
	int64_t counts[COUNTER_COUNT];
};

static const struct method *method;
static const char *device;
static struct morsel_domain *domain;
static int counters[COUNTER_COUNT];
static uint64_t clock_cost;
static bool is_in_phase;

/* For mmap() and memfd_create() alike */
static int page_size_flag(void)
{
	return __builtin_ctzl(method->page_size) << MAP_HUGE_SHIFT;
}

static int create_memfd(uint64_t size)
{
	int fd = memfd_create("bench-map",
			      method->page_size > PAGE ? MFD_HUGETLB | page_size_flag() : 0);

	if (fd < 0 || ftruncate(fd, size))
		err(EXIT_FAILURE, "cannot create a memfd");
	return fd;
}

/* Of @memfd, or else anonymous hugetlb pages */
static char *map_memory(int memfd, uint64_t size)
{
	int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | page_size_flag();
	char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, memfd < 0 ? anonymous : MAP_SHARED,
			    memfd, 0);

	if (buffer == MAP_FAILED)
		err(EXIT_FAILURE, "cannot get %" PRIu64 " bytes of %s", size,
		    method->page_size > PAGE ? "hugetlb pages" : "shared memory");
	return buffer;
}

static struct object create(uint64_t size)
{
	struct object object = { size, .memfd = method->memory == MEMFD ? create_memfd(size) : -1 };
	bool is_huge = method->page_size > PAGE;
	int order = MAX(morsel_order_for(size), is_huge ? 2 : 0);

	if (method->memory == MORSEL)
		object.morsel = morsel_create_with(order, method->create_flags);
	else if (method->memory == ANONYMOUS)
		object.buffer = anonymous_memory(size, is_huge);
	else
		object.buffer = map_memory(object.memfd, size);
	must(object.morsel || object.buffer);
	return object;
}

static void destroy(const struct object *object)
{
	morsel_close(object->morsel);
	if (object->buffer)
		munmap(object->buffer, object->size);
	if (object->memfd >= 0)
		close(object->memfd);
}

static int map(const struct object *object, uint64_t iova)
{
	if (object->morsel)
		return morsel_map_at(domain, object->morsel, MORSEL_READ_WRITE, iova);
	if (object->memfd >= 0)
		return morsel_map_file_at(domain, object->memfd, 0, object->size, MORSEL_READ_WRITE,
					  iova);
	return morsel_map_buffer_at(domain, object->buffer, object->size, MORSEL_READ_WRITE, iova);
}

/* VFIO and iommufd fault a buffer's pages in by themselves. */
static int populate_and_map(const struct object *object, uint64_t iova)
{
	if (object->morsel && morsel_populate(object->morsel, 0, object->size))
		return -1;
	return map(object, iova);
}

static int unmap(const struct object *object, uint64_t iova)
{
	return morsel_unmap(domain, iova);
}

static int trivial_ioctl(const struct object *object, uint64_t iova)
{
	return ioctl(morsel_domain_fd(domain), VFIO_GET_API_VERSION);
}

static int nothing(const struct object *object, uint64_t iova)
{
	return 0;
}

static __attribute__((noipa)) struct cost measure(int (*operation)(const struct object *, uint64_t),
						  const struct object *object, uint64_t iova)
{
	struct cost cost;
	uint64_t start;
	int result;

	if (is_in_phase)
		wait_for_tick_phase();
	for (int i = 0; i < COUNTER_COUNT; i++)
		counter_take(counters[i]);
	start = wall_ns();
	result = operation(object, iova);
	cost.ns = wall_ns() - start;
	must(!result);

	cost.ns -= MIN(cost.ns, clock_cost);
	for (int i = 0; i < COUNTER_COUNT; i++)
		cost.counts[i] = counter_take(counters[i]);
	return cost;
}

/* A morsel's pages, and those that VFIO faults in, come from the unmovable free lists. */
static void fault_by_pinning(char *page)
{
	const struct object object = { PAGE, .buffer = page, .memfd = -1 };

	must(!map(&object, SECOND_IOVA) && !unmap(&object, SECOND_IOVA));
}

static void fault_by_writing(char *page)
{
	*page = 1;
}

static void open_domain(void)
{
	domain = morsel_domain_open_with(method->domain_flags);
	must(domain && morsel_device_open(domain, device, 0));
}

/* A new buffer, aligned and contiguous, which is VFIO's best case */
static void start_afresh(struct object *object)
{
	/* The tables of both lie between the old one's pages. */
	morsel_domain_close(domain);
	destroy(object);
	open_domain();
	*object = create(object->size);

	hold_fragments(fault_by_writing);
	if (madvise(object->buffer, object->size, MADV_POPULATE_WRITE))
		err(EXIT_FAILURE, "cannot fill the buffer");
	release_fragments();
	must(!map(object, IOVA));
}

static void try_size(uint64_t size)
{
	static const char *const names[] = { "cold", "map", "second", "unmap", "ioctl" };
	struct object object = create(size);
	/* A smaller object gets the frames of the one before it. */
	bool needs_whole_blocks = is_in_phase && method->page_size == PAGE && size >= HUGE_PAGE;
	struct cost costs[OPERATION_COUNT];
	int64_t runs;
	int approach;

	if (needs_whole_blocks)
		hold_fragments(fault_by_pinning);
	costs[COLD] = measure(populate_and_map, &object, IOVA);
	approach = morsel_approach_at(domain, IOVA);
	if (needs_whole_blocks)
		release_fragments();
	if (needs_whole_blocks && object.buffer)
		start_afresh(&object);
	/* Mapping a file for a device has added nothing to our own page tables. */
	if (object.memfd >= 0 && madvise(object.buffer, size, MADV_POPULATE_READ))
		err(EXIT_FAILURE, "cannot read the memfd");
	runs = object.buffer ? count_contiguous_runs(object.buffer, size) : -1;
	if (method->memory == ANONYMOUS && method->page_size > PAGE && huge_bytes() < size)
		errx(EXIT_FAILURE, "the kernel did not give %" PRIu64 " bytes in huge pages", size);

	/* With that one, each place has had its warm-up mount. */
	must(!map(&object, SECOND_IOVA) && !unmap(&object, SECOND_IOVA) && !unmap(&object, IOVA));
	costs[MAP] = measure(map, &object, IOVA);
	costs[SECOND] = measure(map, &object, SECOND_IOVA);
	must(!unmap(&object, SECOND_IOVA));
	costs[UNMAP] = measure(unmap, &object, IOVA);
	costs[IOCTL] = measure(trivial_ioctl, &object, 0);
	destroy(&object);

	for (int i = 0; i < OPERATION_COUNT; i++)
		printf("{\"operation\": \"%s\", \"method\": \"%s\", \"approach\": %d, \"bytes\": %"
		       PRIu64 ", \"nanoseconds\": %" PRIu64 ", \"commands\": %" PRId64
		       ", \"invalidations\": %" PRId64 ", \"table_reads\": %" PRId64
		       ", \"contiguous_runs\": %" PRId64 "}\n",
		       names[i], method->name, approach, size, costs[i].ns,
		       costs[i].counts[COMMANDS], costs[i].counts[INVALIDATIONS],
		       costs[i].counts[TABLE_READS], runs);
}

/* Repeats the work without end, for a profiler to watch. */
static _Noreturn void cycle(uint64_t size)
{
	struct object object = create(size);

	must(!populate_and_map(&object, IOVA));
	puts("cycling");
	fclose(stdout);
	for (;;)
		must(!unmap(&object, IOVA) && !map(&object, IOVA) && !trivial_ioctl(&object, 0));
}

static uint64_t parse_size(const char *text)
{
	uint64_t size = number_in("a size", text, method->page_size, SECOND_IOVA - IOVA);

	if (size % method->page_size)
		errx(EXIT_USAGE, "%s is not a whole number of pages", text);
	return size;
}

static _Noreturn void explain(void)
{
	fputs("usage: bench-map [--cycle|--in-phase] PCI-ADDRESS METHOD SIZE...\nMETHOD is one of\n",
	      stderr);
	for (const struct method *each = methods; each->name; each++)
		fprintf(stderr, "  %s\n", each->name);
	exit(EXIT_USAGE);
}

int main(int argc, char **argv)
{
	bool cycles = take_flag(&argc, &argv, "--cycle");
	uint64_t least = UINT64_MAX;

	is_in_phase = take_flag(&argc, &argv, "--in-phase");
	for (method = methods; argc > 3 && method->name && strcmp(method->name, argv[2]); method++)
		;
	if (argc <= 3 || !method->name)
		explain();
	for (int i = 3; i < argc; i++)
		parse_size(argv[i]);

	device = argv[1];
	open_domain();
	if (cycles)
		cycle(parse_size(argv[3]));

	counters[COMMANDS] = counter_open("cmd_processed");
	counters[INVALIDATIONS] = counter_open("cmd_processed_inv");
	counters[TABLE_READS] = counter_open("page_tbl_read_tot");
	for (int i = 0; i < 16; i++) {
		uint64_t ns = measure(nothing, NULL, 0).ns;

		least = MIN(least, ns);
	}
	clock_cost = least;

	for (int i = 3; i < argc; i++)
		try_size(parse_size(argv[i]));
	morsel_domain_close(domain);
	return EXIT_SUCCESS;
}
