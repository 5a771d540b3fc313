// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * iommu-experiment: runs one experiment, and prints what happened as a line of JSON.
 *
 * The device is alone in a domain that holds its queues and one morsel. Wherever
 * an IOMMU sends its DMA among those, it reaches only this process's memory.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/morsel.h>
#include <linux/morsel-test.h>

#include "engine.h"
#include "events.h"
#include "experiments.h"
#include "tool.h"

#define PAGE		4096
/* Bit 0 is clear, so a walk that takes this for a table entry finds it absent. */
#define CANARY		0xca5ca5ca5ca5ca5aULL
/* Low enough for three levels of tables, and apart from the queues */
#define IOVA		(1ULL << 30)

struct run {
	const struct experiment *recipe;
	struct morsel_domain *domain;
	struct engine engine;
	struct morsel *morsel;
	uint64_t *page;
	uint64_t flipped;
};

static bool needs_module(const struct experiment *recipe)
{
	return recipe->flip_first || recipe->flip_later;
}

static void flip(struct run *run, uint64_t bits)
{
	struct morsel_test_flip args = { sizeof(args), morsel_fd(run->morsel), 0, bits };
	int module;

	if (!bits)
		return;
	module = open("/dev/morsel-test", O_RDWR | O_CLOEXEC);
	if (module < 0)
		errx(EXIT_CANNOT, "it needs the module morsel-test");
	if (ioctl(module, MORSEL_TEST_FLIP, &args))
		err(EXIT_FAILURE, "cannot change the entry");
	close(module);
	run->flipped ^= bits;
}

static void fill(struct run *run)
{
	for (size_t i = 0; i < PAGE / sizeof(*run->page); i++)
		run->page[i] = CANARY;
	engine_prepare_read(&run->engine, run->page);
}

static bool was_written(const struct run *run)
{
	for (size_t i = 2; i < PAGE / sizeof(*run->page); i++) {
		if (run->page[i] != CANARY)
			return true;
	}
	return false;
}

/* Linux gives every domain guest tables if it was booted with amd_iommu=pgtbl_v2. */
static bool got_guest_tables(struct run *run)
{
	int approach;

	must(!morsel_map_at(run->domain, run->morsel, MORSEL_READ_WRITE, IOVA));
	approach = morsel_approach_at(run->domain, IOVA);
	must(!morsel_unmap(run->domain, IOVA));
	return approach == MORSEL_APPROACH_GUEST;
}

static void set_up(struct run *run, const char *address)
{
	const struct experiment *recipe = run->recipe;

	run->domain = morsel_domain_open_with(recipe->has_guest_tables ?
					      MORSEL_DOMAIN_GUEST_TABLES : 0);
	must(run->domain);
	if (engine_open(&run->engine, run->domain, address))
		errx(errno == EOPNOTSUPP ? EXIT_CANNOT : EXIT_FAILURE, "%s", morsel_error());

	run->morsel = morsel_create(1);
	run->page = run->morsel ? morsel_mount(run->morsel, MORSEL_READ_WRITE) : NULL;
	must(run->page);
	if (!recipe->has_guest_tables && got_guest_tables(run))
		errx(EXIT_CANNOT, "it needs host tables, which amd_iommu=pgtbl_v2 rules out");
	if (!recipe->is_absent)
		fill(run);
	flip(run, recipe->flip_first);
	must(!morsel_map_at(run->domain, run->morsel, recipe->rights ?: MORSEL_READ_WRITE, IOVA));
}

/* Returns whether a read got through. */
static bool do_dma(struct run *run, enum access access, uint64_t iova)
{
	int result = access == DEVICE_READS ? engine_read(&run->engine, iova) :
					      engine_write(&run->engine, iova);

	must(result >= 0);
	return result;
}

static void warm_up_and_change(struct run *run, const char *address)
{
	const struct experiment *recipe = run->recipe;
	struct event event;

	watch_events(address);
	do_dma(run, recipe->warm_up, IOVA);
	/* Its fault must not pass for the next DMA's. */
	if (recipe->is_absent)
		take_event(&event);

	/* To the CPU, a flipped right is another protection key, so touch it only if need be. */
	if (recipe->warm_up == DEVICE_WRITES || recipe->is_absent)
		fill(run);
	if (recipe->change == UNMAP)
		must(!morsel_unmap(run->domain, IOVA));
	if (recipe->change == EVICT)
		must(!morsel_evict(run->morsel, 0, PAGE, MORSEL_FORCE));
	flip(run, recipe->flip_later);
}

struct outcome {
	bool got_through;
	bool was_logged;
	struct event event;
};

static struct outcome try(const struct experiment *recipe, const char *address)
{
	struct run run = { recipe };
	struct outcome outcome = { };

	set_up(&run, address);
	if (recipe->warm_up)
		warm_up_and_change(&run, address);

	watch_events(address);
	outcome.got_through = do_dma(&run, recipe->access, IOVA | recipe->address_bits);
	flip(&run, run.flipped);
	if (recipe->access == DEVICE_WRITES && morsel_resident(run.morsel, 0, PAGE, NULL))
		outcome.got_through = was_written(&run);
	outcome.was_logged = !outcome.got_through && take_event(&outcome.event);

	/* That resets the device and flushes the domain, before any page is freed. */
	morsel_domain_close(run.domain);
	morsel_close(run.morsel);
	return outcome;
}

static void report(const struct experiment *recipe, const char *address)
{
	struct outcome outcome = try(recipe, address);
	const struct event *event = &outcome.event;

	if (!outcome.got_through && !outcome.was_logged) {
		wait_for_the_rate_limit();
		outcome = try(recipe, address);
	}

	printf("{\"dma\": \"%s\"", outcome.got_through ? "passed" : "blocked");
	if (outcome.was_logged)
		printf(", \"event\": \"%s\", \"flags\": \"0x%04x\", \"address\": \"%s\"", event->name,
		       event->flags,
		       event->address / PAGE == (IOVA | recipe->address_bits) / PAGE ? "right" :
											"wrong");
	puts("}");
}

int main(int argc, char **argv)
{
	bool lists = argc == 2 && !strcmp(argv[1], "--list");

	for (const struct experiment *recipe = experiments; recipe->name; recipe++) {
		if (lists)
			printf("%s%s\n", recipe->name, needs_module(recipe) ? " broken-tables" : "");
		if (argc == 3 && !strcmp(argv[2], recipe->name)) {
			report(recipe, argv[1]);
			return EXIT_SUCCESS;
		}
	}
	if (!lists)
		errx(EXIT_USAGE, "usage: iommu-experiment --list | PCI-ADDRESS NAME");
	return EXIT_SUCCESS;
}
