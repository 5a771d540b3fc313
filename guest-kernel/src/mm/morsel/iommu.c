// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mounting a morsel into an IOMMU domain.
 *
 * The caller owns the IOVA range and holds a reference on the morsel until it
 * has unmounted it. It must do that before it frees the domain, since eviction
 * flushes every domain on the morsel's list.
 */
#include <linux/export.h>
#include <linux/iommu-markers.h>
#include <linux/rbtree.h>
#include <linux/slab.h>

#include "internal.h"
#include "trace.h"

struct domain_mount {
	struct list_head node;
	struct rb_node by_place;
	struct morsel_hold hold;
	struct morsel *morsel;
	struct morsel_tree *tree;
	struct iommu_domain *domain;
	unsigned long iova;
	int prot;
	bool writes_unseen;	/* its devices can write, and set no dirty bit */
};

struct place {
	struct iommu_domain *domain;
	unsigned long iova;
};

/* Of all morsels: a page request names none, and one may have a great many. */
static struct rb_root all_mounts = RB_ROOT;
static DEFINE_SPINLOCK(all_mounts_lock);

#define node_to_mount(n) rb_entry(n, struct domain_mount, by_place)

static int compare_place(const void *key, const struct rb_node *node)
{
	const struct domain_mount *mount = node_to_mount(node);
	const struct place *place = key;

	if (place->domain != mount->domain)
		return place->domain < mount->domain ? -1 : 1;
	if (place->iova < mount->iova)
		return -1;
	return place->iova - mount->iova >= morsel_size(mount->morsel);
}

static bool mount_is_before(struct rb_node *a, const struct rb_node *b)
{
	const struct place place = { node_to_mount(a)->domain, node_to_mount(a)->iova };

	return compare_place(&place, b) < 0;
}

static struct domain_mount *mount_around(struct iommu_domain *domain, unsigned long iova)
{
	const struct place place = { domain, iova };
	struct rb_node *node;

	lockdep_assert_held(&all_mounts_lock);

	node = rb_find(&place, &all_mounts, compare_place);
	return node ? node_to_mount(node) : NULL;
}

static enum morsel_approach approach_for(struct morsel *morsel, struct pt_format format)
{
	if (!morsel->order)
		return MORSEL_APPROACH_NONE;
	if (format.ops->layout == PT_LAYOUT_AMDV1 && morsel->has_v1_bits)
		return MORSEL_APPROACH_SHARED;
	if (format.ops->layout == PT_LAYOUT_X86_64 && !pt_format_is_incoherent(format))
		return MORSEL_APPROACH_GUEST;
	return MORSEL_APPROACH_MIRROR;
}

static struct iommu_shared_table shared_table(const struct domain_mount *mount)
{
	return (struct iommu_shared_table) {
		.root = __pa(mount->tree->root),
		.size = morsel_size(mount->morsel),
	};
}

static bool is_mirrored(const struct domain_mount *mount)
{
	return mount->tree != &mount->morsel->tree;
}

static int mount_tree(struct domain_mount *mount, struct pt_format format, bool needs_mirror)
{
	struct morsel *morsel = mount->morsel;
	struct iommu_shared_table table;
	int ret;

	if (needs_mirror)
		mount->tree = morsel_get_mirror(morsel, format);
	if (IS_ERR(mount->tree))
		return PTR_ERR(mount->tree);

	table = shared_table(mount);
	if (!morsel->order)
		return iommu_map(mount->domain, mount->iova, table.root, PAGE_SIZE,
				 mount->prot | IOMMU_CACHE, GFP_KERNEL_ACCOUNT);

	ret = iommu_map_shared_table(mount->domain, mount->iova, &table, mount->prot,
				     GFP_KERNEL_ACCOUNT);
	if (ret && is_mirrored(mount))
		morsel_put_mirror(morsel, mount->tree);
	return ret;
}

/* Returns the &enum morsel_approach that it took, or a negative error. */
int morsel_iommu_map(struct morsel *morsel, struct iommu_domain *domain,
		     unsigned long iova, int iommu_prot)
{
	enum morsel_approach approach;
	struct domain_mount *mount;
	struct pt_format format;
	int ret = iommu_get_shared_format(domain, &format);

	if (ret)
		return ret;
	/* In the CPU's format all that is present can be read, and iommu_map() does not say so. */
	if ((format.ops->layout == PT_LAYOUT_X86_64 && !(iommu_prot & IOMMU_READ)) ||
	    !(domain->pgsize_bitmap & morsel_page_size(morsel)))
		return -EOPNOTSUPP;

	mount = kmalloc_obj(*mount, GFP_KERNEL_ACCOUNT);
	if (!mount)
		return -ENOMEM;
	mount->morsel = morsel;
	mount->tree = &morsel->tree;
	mount->domain = domain;
	mount->iova = iova;
	mount->prot = iommu_prot;
	approach = approach_for(morsel, format);

	guard(rwsem_write)(&morsel->lock);
	ret = mount_tree(mount, format, approach == MORSEL_APPROACH_MIRROR);
	morsel_trace(map, morsel, iova, morsel_size(morsel), ret);
	if (ret) {
		kfree(mount);
		return ret;
	}

	mount->writes_unseen = (iommu_prot & IOMMU_WRITE) &&
			       (is_mirrored(mount) || !iommu_shared_dirty(domain, false));
	morsel->written_unseen |= mount->writes_unseen;
	morsel_hold_add(&mount->hold, morsel, current->mm);
	list_add(&mount->node, &morsel->domain_mounts);
	scoped_guard(spinlock, &all_mounts_lock)
		rb_add(&mount->by_place, &all_mounts, mount_is_before);
	return approach;
}
EXPORT_SYMBOL_GPL(morsel_iommu_map);

static void unmount_from_domain(struct domain_mount *mount)
{
	struct iommu_shared_table table = shared_table(mount);

	if (mount->morsel->order)
		WARN_ON(iommu_unmap_shared_table(mount->domain, mount->iova, &table));
	else
		WARN_ON(!iommu_unmap(mount->domain, mount->iova, PAGE_SIZE));
	if (is_mirrored(mount))
		morsel_put_mirror(mount->morsel, mount->tree);
	morsel_hold_remove(&mount->hold);
	list_del(&mount->node);
	kfree(mount);
}

/* Does nothing if it is not mounted there. Returns after the IOTLB is flushed. */
void morsel_iommu_unmap(struct morsel *morsel, struct iommu_domain *domain,
			unsigned long iova)
{
	struct domain_mount *mount;

	guard(rwsem_write)(&morsel->lock);
	scoped_guard(spinlock, &all_mounts_lock) {
		mount = mount_around(domain, iova);
		if (!mount || mount->morsel != morsel || mount->iova != iova)
			return;
		rb_erase(&mount->by_place, &all_mounts);
	}
	unmount_from_domain(mount);
}
EXPORT_SYMBOL_GPL(morsel_iommu_unmap);

/**
 * morsel_iommu_fault() - serve a device's page request
 * @domain: the device's
 * @iova: what it asks for
 * @iommu_prot: and with which rights
 *
 * Return: 0; -EFAULT if no mount there has those rights; or as for populating.
 */
int morsel_iommu_fault(struct iommu_domain *domain, unsigned long iova, int iommu_prot)
{
	struct morsel *morsel = NULL;
	struct domain_mount *mount;
	u64 offset;
	int ret;

	spin_lock(&all_mounts_lock);
	mount = mount_around(domain, iova);
	if (mount && !(iommu_prot & ~mount->prot))
		morsel = morsel_get(mount->morsel);
	spin_unlock(&all_mounts_lock);
	if (!morsel)
		return -EFAULT;

	offset = iova % morsel_size(morsel);
	do {
		ret = morsel_add_page(morsel, offset);
	} while (ret == -EAGAIN && !morsel_pager_wait(morsel, offset, MORSEL_ASKER_DEVICE));
	morsel_trace(page_request, morsel, offset & PAGE_MASK, PAGE_SIZE, ret);
	morsel_put(morsel);
	return ret;
}

bool morsel_devices_can_fault(struct morsel *morsel)
{
	struct domain_mount *mount;

	list_for_each_entry(mount, &morsel->domain_mounts, node) {
		if (mount->domain->iopf_handler != morsel_iopf_handler)
			return false;
	}
	return true;
}

/* Gets as many of them to set dirty bits as can. Returns whether all do. */
bool morsel_devices_set_dirty(struct morsel *morsel)
{
	struct domain_mount *mount;
	bool all_do = true;

	list_for_each_entry(mount, &morsel->domain_mounts, node) {
		if (mount->writes_unseen && !is_mirrored(mount))
			mount->writes_unseen = !iommu_shared_dirty(mount->domain, true);
		all_do &= !mount->writes_unseen;
	}
	return all_do;
}

static void visit_mounts(struct morsel *morsel, u64 start, u64 end,
			 void (*fn)(struct iommu_domain *, unsigned long, size_t))
{
	struct domain_mount *mount;

	list_for_each_entry(mount, &morsel->domain_mounts, node) {
		fn(mount->domain, mount->iova + start, end - start);
		cond_resched();
	}
}

static void mark_edit(struct iommu_domain *domain, unsigned long iova, size_t size)
{
	iommu_mark_range(IOMMU_MARK_EDIT, domain, iova, size);
}

void morsel_domains_added(struct morsel *morsel, u64 start, u64 end)
{
	visit_mounts(morsel, start, end, iommu_sync_shared_table);
}

void morsel_domains_will_lose(struct morsel *morsel, u64 start, u64 end)
{
	visit_mounts(morsel, start, end, mark_edit);
}

void morsel_flush_domains(struct morsel *morsel, u64 start, u64 end)
{
	visit_mounts(morsel, start, end, iommu_flush_shared_table);
}
