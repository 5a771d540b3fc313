// SPDX-License-Identifier: GPL-2.0-only
/*
 * The switch for generated bugs: mutants.chosen=NUMBER, which root can also
 * set at run time. mutants.visits says how often each was reached, on or not.
 *
 * Nothing is locked. A race can lose a visit but not all of them, or log a
 * caller twice.
 */
#include <linux/console.h>
#include <linux/iommu-mutants.h>
#include <linux/kernel.h>
#include <linux/moduleparam.h>

/* Their visits must fit in the page that sysfs gives. */
#define MAX_MUTANTS	512
#define MAX_CALLERS	32

unsigned int iommu_mutant;
module_param_named(chosen, iommu_mutant, uint, 0600);

static unsigned int visits[MAX_MUTANTS];
module_param_array(visits, uint, NULL, 0400);

/* On the console, so that the harness learns of it even if the guest then dies */
static void log_once(void *site, void *returns_to)
{
	static struct { void *site, *returns_to; } logged[MAX_CALLERS];
	unsigned int i;

	for (i = 0; i < MAX_CALLERS; i++) {
		if (logged[i].site == site && logged[i].returns_to == returns_to)
			return;
		if (!logged[i].site) {
			logged[i].site = site;
			logged[i].returns_to = returns_to;
			/* So that it is written now, and not later by a thread */
			nbcon_cpu_emergency_enter();
			pr_warn("mutant reached at %lx from %lx\n", (unsigned long)site,
				(unsigned long)returns_to);
			nbcon_cpu_emergency_exit();
			return;
		}
	}
}

noinline bool iommu_mutant_meet(unsigned int number, void *returns_to)
{
	if (WARN_ON_ONCE(number >= MAX_MUTANTS))
		return false;
	visits[number]++;
	if (!mutant_is(number))
		return false;
	log_once(__builtin_return_address(0), returns_to);
	return true;
}
