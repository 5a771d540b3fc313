// SPDX-License-Identifier: GPL-2.0-only
/*
 * Spoiling a morsel's leaves, to see what an IOMMU makes of them.
 *
 * Whatever the IOMMU does, it stays within the morsel: no address is changed, and
 * no page is made larger. The rest of the morsel code looks only at an entry's
 * address, so the pages stay allocated until every domain has been flushed.
 * A process that touches a spoiled page may fault until the bits are put back.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <uapi/linux/morsel-test.h>

#include "internal.h"

#define NEXT_LEVEL_1	BIT_ULL(9)
#define FLIPPABLE	(_PAGE_PRESENT | NEXT_LEVEL_1 | GENMASK_ULL(62, 52))

static bool is_empty_as_a_table(const u64 *page)
{
	unsigned int i;

	for (i = 0; i < PTRS_PER_PTE; i++) {
		if (page[i] & _PAGE_PRESENT)
			return false;
	}
	return true;
}

static int flip(struct morsel *morsel, u64 offset, u64 bits)
{
	u64 *leaf;

	guard(rwsem_write)(&morsel->lock);
	leaf = morsel_tree_next_leaf(morsel, &offset, min(offset + 1, morsel_size(morsel)));
	if (!leaf)
		return -ENOENT;
	if (!morsel->has_v1_bits || (bits & ~FLIPPABLE))
		return -EINVAL;
	if ((bits & ~*leaf & NEXT_LEVEL_1) &&
	    (morsel->page_level || !is_empty_as_a_table(morsel_entry_child(*leaf))))
		return -EINVAL;

	WRITE_ONCE(*leaf, *leaf ^ bits);
	return 0;
}

static long morsel_test_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct morsel_test_flip args;
	struct morsel *morsel;
	int ret;

	if (cmd != MORSEL_TEST_FLIP)
		return -ENOTTY;
	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;

	ret = morsel_copy_args(&args, sizeof(args), (void __user *)arg);
	if (ret)
		return ret;
	morsel = morsel_get_from_fd(args.fd, true);
	if (IS_ERR(morsel))
		return PTR_ERR(morsel);

	ret = flip(morsel, args.offset, args.bits);
	morsel_put(morsel);
	return ret;
}

static const struct file_operations morsel_test_fops = {
	.owner		= THIS_MODULE,
	.unlocked_ioctl	= morsel_test_ioctl,
};

static struct miscdevice morsel_test_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "morsel-test",
	.fops	= &morsel_test_fops,
	.mode	= 0600,
};
module_misc_device(morsel_test_device);

MODULE_DESCRIPTION("Spoils the entries of a morsel, for testing IOMMUs");
MODULE_IMPORT_NS("MORSEL_TEST");
MODULE_INFO(test, "Y");
MODULE_LICENSE("GPL");
