/* SPDX-License-Identifier: GPL-2.0-only */
/* Tests of shared tables, for any format. This is a part of kunit_iommu_pt.h. */
#ifndef __GENERIC_PT_KUNIT_IOMMU_SHARED_H
#define __GENERIC_PT_KUNIT_IOMMU_SHARED_H

#include <linux/iommu-shared-table.h>

#define SHARED_RW	(IOMMU_READ | IOMMU_WRITE)
#define SHARED_LEVEL	2
#define SHARED_IOVA	SZ_1G
/* The tree has one small page and one large page, at these offsets. */
#define SMALL_OFFSET	(3 * SZ_2M + 5 * SZ_4K)
#define LARGE_OFFSET	(7 * SZ_2M)
#define SMALL_OA	0x12345000
#define LARGE_OA	0x56600000

static u64 *alloc_shared_table(struct kunit *test)
{
	u64 *table = kunit_kzalloc(test, PAGE_SIZE, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, table);
	return table;
}

/* Builds a tree as a mirror is built, with nothing but the format's encoders. */
static struct iommu_shared_table make_shared_tree(struct kunit *test)
{
	struct kunit_iommu_priv *priv = test->priv;
	u64 *root = alloc_shared_table(test), *lower = alloc_shared_table(test);
	struct pt_format format;

	if (iommu_get_shared_format(&priv->domain, &format) || PAGE_SIZE != SZ_4K)
		kunit_skip(test, "The format's tables are not pages of 4 KiB");

	lower[5] = format.ops->leaf_entry(format.features, 0, SMALL_OA);
	root[3] = format.ops->table_entry(format.features, 1, __pa(lower));
	root[7] = format.ops->leaf_entry(format.features, 1, LARGE_OA);

	KUNIT_EXPECT_EQ(test, format.ops->entry_address(format.features, 0, lower[5]), SMALL_OA);
	KUNIT_EXPECT_EQ(test, format.ops->entry_address(format.features, 1, root[3]), __pa(lower));
	KUNIT_EXPECT_EQ(test, format.ops->entry_address(format.features, 1, root[7]), LARGE_OA);
	return (struct iommu_shared_table) { __pa(root), SZ_1G };
}

static int mount_shared(struct kunit *test, const struct iommu_shared_table *tree, int prot)
{
	struct kunit_iommu_priv *priv = test->priv;

	return iommu_map_shared_table(&priv->domain, SHARED_IOVA, tree, prot, GFP_KERNEL);
}

static int unmount_shared(struct kunit *test, const struct iommu_shared_table *tree)
{
	struct kunit_iommu_priv *priv = test->priv;

	return iommu_unmap_shared_table(&priv->domain, SHARED_IOVA, tree);
}

/* As the hardware does, this walks on through a shared entry. It returns 0 for no page. */
static pt_oaddr_t walk_as_hardware(struct kunit *test, pt_vaddr_t offset)
{
	struct kunit_iommu_priv *priv = test->priv;
	pt_vaddr_t va = SHARED_IOVA + offset;
	struct pt_range range = pt_make_range(priv->common, va, va);
	struct pt_state pts = pt_init_top(&range);

	while (pt_load_single_entry(&pts) == PT_ENTRY_TABLE || pts.type == PT_ENTRY_SHARED) {
		KUNIT_EXPECT_TRUE(test, pts.type == PT_ENTRY_TABLE || pts.level == SHARED_LEVEL);
		pts = pt_init(&range, pts.level - 1, pt_table_ptr(&pts));
	}
	return pts.type == PT_ENTRY_OA ? pt_entry_oa_exact(&pts) : 0;
}

static void test_shared_walk(struct kunit *test)
{
	struct iommu_shared_table tree = make_shared_tree(test);
	struct iommu_shared_table other = make_shared_tree(test);

	KUNIT_ASSERT_NO_ERRNO(test, mount_shared(test, &tree, SHARED_RW));
	KUNIT_EXPECT_EQ(test, walk_as_hardware(test, SMALL_OFFSET + 8), SMALL_OA + 8);
	KUNIT_EXPECT_EQ(test, walk_as_hardware(test, LARGE_OFFSET + SZ_8K), LARGE_OA + SZ_8K);
	KUNIT_EXPECT_EQ(test, walk_as_hardware(test, 0), 0);

	KUNIT_EXPECT_EQ(test, unmount_shared(test, &other), -ENOENT);
	KUNIT_ASSERT_NO_ERRNO(test, unmount_shared(test, &tree));
	KUNIT_EXPECT_EQ(test, walk_as_hardware(test, SMALL_OFFSET), 0);
	KUNIT_EXPECT_EQ(test, unmount_shared(test, &tree), -ENOENT);
}

/* The tree stays mounted, so pt_kunit_iommu_exit() sees whether freeing the domain frees it. */
static void test_shared_is_left_alone(struct kunit *test)
{
	struct kunit_iommu_priv *priv = test->priv;
	struct iommu_shared_table tree = make_shared_tree(test);
	static const size_t sizes[] = { SZ_4K, SZ_2M, SZ_1G };

	KUNIT_ASSERT_NO_ERRNO(test, mount_shared(test, &tree, SHARED_RW));
	KUNIT_EXPECT_EQ(test, mount_shared(test, &tree, SHARED_RW), -EADDRINUSE);
	for (unsigned int i = 0; i != ARRAY_SIZE(sizes); i++) {
		KUNIT_EXPECT_EQ(test, -EADDRINUSE,
				iommu_map(&priv->domain, SHARED_IOVA, 0, sizes[i], SHARED_RW,
					  GFP_KERNEL));
		KUNIT_EXPECT_EQ(test, iommu_unmap(&priv->domain, SHARED_IOVA, sizes[i]), 0);
	}
	KUNIT_EXPECT_EQ(test, iommu_unmap(&priv->domain, SHARED_IOVA + SMALL_OFFSET, SZ_4K), 0);
	KUNIT_EXPECT_EQ(test, iommu_iova_to_phys(&priv->domain, SHARED_IOVA + SMALL_OFFSET), 0);
	KUNIT_EXPECT_EQ(test, walk_as_hardware(test, SMALL_OFFSET), SMALL_OA);
}

static void test_shared_replaces_empty_tables(struct kunit *test)
{
	struct iommu_shared_table tree = make_shared_tree(test);

	do_map(test, SHARED_IOVA + SZ_8K, SZ_64K, SZ_4K);
	KUNIT_EXPECT_EQ(test, mount_shared(test, &tree, SHARED_RW), -EADDRINUSE);
	check_iova(test, SHARED_IOVA + SZ_8K, SZ_64K, SZ_4K);

	do_unmap(test, SHARED_IOVA + SZ_8K, SZ_4K);
	KUNIT_ASSERT_NO_ERRNO(test, mount_shared(test, &tree, SHARED_RW));
	KUNIT_EXPECT_EQ(test, walk_as_hardware(test, SMALL_OFFSET), SMALL_OA);
}

/* A mount must never grant more than was asked for. */
static void test_shared_rights(struct kunit *test)
{
	struct kunit_iommu_priv *priv = test->priv;
	struct iommu_shared_table tree = make_shared_tree(test);
	enum pt_layout layout = PT_LAYOUT;
	bool needs_read = layout == PT_LAYOUT_X86_64 || layout == PT_LAYOUT_RISCV;
	bool needs_write = layout == PT_LAYOUT_RISCV ||
			   (layout == PT_LAYOUT_VTDSS &&
			    pt_feature(priv->common, PT_FEAT_VTDSS_FORCE_WRITEABLE));

	KUNIT_EXPECT_EQ(test, mount_shared(test, &tree, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, mount_shared(test, &tree, IOMMU_WRITE) != 0, needs_read);
	unmount_shared(test, &tree);
	KUNIT_EXPECT_EQ(test, mount_shared(test, &tree, IOMMU_READ) != 0, needs_write);
}

#endif /* __GENERIC_PT_KUNIT_IOMMU_SHARED_H */
