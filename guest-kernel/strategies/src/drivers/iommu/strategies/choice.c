// SPDX-License-Identifier: GPL-2.0-only
/* From the command line to one variant for each choice, once, before any domain exists. */
#define pr_fmt(fmt) "dma_strategy: " fmt

#include <linux/memblock.h>
#include <linux/moduleparam.h>
#include <linux/seq_buf.h>
#include <linux/seq_file.h>

#include "internal.h"

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "dma_strategy."

/* All are text, since the kernel would pass over a number that it cannot read. */
static char *wanted[DMA_NR_CHOICES], *wanted_quota, *wanted_time_limit, *wanted_meter;
module_param_named(reuse, wanted[DMA_REUSE], charp, 0);
module_param_named(invalidation, wanted[DMA_INVALIDATION], charp, 0);
module_param_named(iova, wanted[DMA_IOVA], charp, 0);
module_param_named(quota, wanted_quota, charp, 0);
module_param_named(time_limit_ms, wanted_time_limit, charp, 0);
module_param_named(meter, wanted_meter, charp, 0);

static const char *const choice_names[] = { "reuse", "invalidation", "iova" };

DEFINE_STATIC_KEY_FALSE(dma_strategy_key);
EXPORT_SYMBOL_GPL(dma_strategy_key);

const struct dma_variant *dma_chosen[DMA_NR_CHOICES] __ro_after_init;
unsigned int dma_strategy_quota __ro_after_init;
unsigned int dma_strategy_time_limit_ms __ro_after_init;
bool dma_is_metered __read_mostly;

static LIST_HEAD(variants);
static bool was_told_lazy __initdata;

/* These variants need no code of ours: Linux has them already. */
DEFINE_DMA_VARIANT(single_use, DMA_REUSE, "single-use");
DEFINE_DMA_VARIANT(direct, DMA_REUSE, "direct");
DEFINE_DMA_VARIANT(strict, DMA_INVALIDATION, "strict");
DEFINE_DMA_VARIANT(global, DMA_INVALIDATION, "global", .is_deferred = true, .single_queue = 250);
DEFINE_DMA_VARIANT(per_cpu_queues, DMA_INVALIDATION, "per-cpu", .is_deferred = true);
DEFINE_DMA_VARIANT(magazines, DMA_IOVA, "magazines");

/* Strict or per-cpu, as iommu.strict and the IOMMU have it */
static const struct dma_variant as_linux_would = { DMA_INVALIDATION, "default" };

void __init dma_variant_register(struct dma_variant *variant)
{
	list_add_tail(&variant->node, &variants);
}

/* Beside iommu.c's own handler, which keeps the answer to itself */
static int __init note_strictness(char *text)
{
	bool is_strict;

	was_told_lazy = !kstrtobool(text, &is_strict) && !is_strict;
	return 0;
}
early_param("iommu.strict", note_strictness);

static const struct dma_variant * __init find(enum dma_choice choice,
					      const struct dma_variant *otherwise)
{
	const struct dma_variant *variant;

	DECLARE_SEQ_BUF(known, 160);

	if (!wanted[choice])
		return otherwise;

	list_for_each_entry(variant, &variants, node) {
		if (variant->choice != choice)
			continue;
		if (!strcmp(variant->name, wanted[choice]))
			return variant;
		seq_buf_printf(&known, " %s", variant->name);
	}
	dma_strategy_refuse("%s=%s is none of%s", choice_names[choice], wanted[choice],
			    seq_buf_str(&known));
}

static unsigned int __init reuse_parameter(const char *name, const char *text,
					   unsigned int usual)
{
	unsigned int value = usual;

	if (text && !usual)
		dma_strategy_refuse("reuse=%s takes no %s", dma_chosen[DMA_REUSE]->name, name);
	if (text && (kstrtouint(text, 0, &value) || !value))
		dma_strategy_refuse("%s=%s is not a positive number", name, text);
	return value;
}

static void __init choose_direct_map(void)
{
	enum dma_choice choice;

	for (choice = DMA_INVALIDATION; choice < DMA_NR_CHOICES; choice++) {
		if (wanted[choice])
			dma_strategy_refuse("reuse=direct makes no mappings, so it takes no %s=%s",
					    choice_names[choice], wanted[choice]);
	}
	iommu_set_default_passthrough(true);
}

static void __init choose_translation(void)
{
	const struct dma_variant *invalidation = dma_chosen[DMA_INVALIDATION];

	if (iommu_default_passthrough())
		dma_strategy_refuse("reuse=%s needs translation, which iommu=pt turns off",
				    dma_chosen[DMA_REUSE]->name);
	if (invalidation == &as_linux_would || invalidation->is_deferred)
		return;
	if (was_told_lazy)
		dma_strategy_refuse("invalidation=%s conflicts with iommu.strict=0",
				    invalidation->name);
	iommu_set_dma_strict();
}

static int __init choose(void)
{
	const struct dma_variant *reuse;
	enum dma_choice choice;

	if (!memchr_inv(wanted, 0, sizeof(wanted)) && !wanted_quota && !wanted_time_limit &&
	    !wanted_meter)
		return 0;

	reuse = find(DMA_REUSE, &single_use);
	dma_chosen[DMA_REUSE] = reuse;
	dma_chosen[DMA_INVALIDATION] = find(DMA_INVALIDATION, &as_linux_would);
	dma_chosen[DMA_IOVA] = find(DMA_IOVA, &magazines);
	dma_strategy_quota = reuse_parameter("quota", wanted_quota, reuse->quota);
	dma_strategy_time_limit_ms = reuse_parameter("time_limit_ms", wanted_time_limit,
						     reuse->time_limit_ms);
	if (wanted_meter && kstrtobool(wanted_meter, &dma_is_metered))
		dma_strategy_refuse("meter=%s is neither 0 nor 1", wanted_meter);

	if (reuse == &direct)
		choose_direct_map();
	else
		choose_translation();
	for (choice = 0; choice < DMA_NR_CHOICES; choice++) {
		if (dma_chosen[choice]->check)
			dma_chosen[choice]->check();
	}

	static_branch_enable(&dma_strategy_key);
	pr_info("reuse=%s invalidation=%s iova=%s\n", reuse->name,
		dma_chosen[DMA_INVALIDATION]->name, dma_chosen[DMA_IOVA]->name);
	return 0;
}
arch_initcall(choose);

void dma_strategy_check_domain(const struct iommu_domain *domain)
{
	const struct dma_variant *invalidation = dma_chosen[DMA_INVALIDATION];

	/* Later on, a strict domain is one that root has asked for in sysfs. */
	if (system_state < SYSTEM_RUNNING && invalidation->is_deferred &&
	    domain->type != IOMMU_DOMAIN_DMA_FQ)
		dma_strategy_refuse("invalidation=%s conflicts with iommu.strict=1 or with NpCache",
				    invalidation->name);
}

static int __init check_that_it_is_used(void)
{
	guard(mutex)(&dma_spaces_lock);
	if (dma_strategy_chosen() && dma_chosen[DMA_REUSE] != &direct && list_empty(&dma_spaces))
		dma_strategy_refuse("reuse=%s needs an IOMMU, and none translates for any device",
				    dma_chosen[DMA_REUSE]->name);
	return 0;
}
late_initcall(check_that_it_is_used);

void dma_strategy_show(struct seq_file *file)
{
	enum dma_choice choice;

	for (choice = 0; choice < DMA_NR_CHOICES; choice++)
		seq_printf(file, "%s %s\n", choice_names[choice], dma_chosen[choice]->name);
	seq_printf(file, "quota %u\ntime_limit_ms %u\n", dma_strategy_quota,
		   dma_strategy_time_limit_ms);
}

unsigned int dma_strategy_single_queue(void)
{
	return dma_chosen[DMA_INVALIDATION]->single_queue;
}

bool dma_strategy_reuses(void)
{
	return dma_chosen[DMA_REUSE]->get;
}

bool dma_strategy_is_metered(void)
{
	return READ_ONCE(dma_is_metered);
}

u64 dma_strategy_ram_ceiling(void)
{
	/* AMD's HyperTransport range ends at 2^40. */
	return max_t(u64, roundup_pow_of_two(PFN_PHYS(max_possible_pfn)), BIT_ULL(40));
}
