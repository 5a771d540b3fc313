/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What `amdvi-lab bench mutants` writes into the code that it mutates. This
 * comes before a file's own pr_fmt(), so it includes nothing.
 */
#ifndef _LINUX_IOMMU_MUTANTS_H
#define _LINUX_IOMMU_MUTANTS_H

extern unsigned int iommu_mutant;

_Bool iommu_mutant_meet(unsigned int number, void *returns_to);

#define mutant_is(number)	(iommu_mutant == (number))

/* Counts a visit at which the mutant would matter, and says whether it is on. */
#define mutant_meet(number, matters) \
	((matters) && iommu_mutant_meet(number, __builtin_return_address(0)))

#define MUTANT_SKIP(skip, call)	((skip) ? (typeof(call))0 : (call))
#define MUTANT_NEGATE(negate, condition)	((negate) ? !(condition) : !!(condition))

/* From this size on, a flush is for everything. */
#define MUTANT_IS_PARTIAL(size)	((size) < 1ULL << 52)

/*
 * The drive, or for the drive the IOAPIC. Both have interrupt tables, without
 * which the driver would crash and not send the command.
 */
#define MUTANT_OTHER_DEVICE(id)	((id) == 0x18 ? 0xa0 : 0x18)

/* For a struct iommu_iotlb_gather */
#define MUTANT_GATHERED(gather) \
	((gather)->end > (gather)->start ? (gather)->end - (gather)->start + 1 : 0)

#define MUTANT_NARROW(gather) \
	((gather)->end = (gather)->start + PAGE_SIZE - 1, (gather))

#define MUTANT_SHIFT(gather) ({					\
	unsigned long gathered = MUTANT_GATHERED(gather);	\
								\
	(gather)->start += gathered;				\
	(gather)->end += gathered;				\
	(gather);						\
})

#endif /* _LINUX_IOMMU_MUTANTS_H */
