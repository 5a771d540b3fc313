// SPDX-License-Identifier: GPL-2.0-only
/*
 * Markers for the amd-iommu-shared model.
 *
 * A marker is sent by one port write, and the model has acted on it when that
 * returns. The model says in an otherwise unused register which markers it
 * wants. That is read only under a hypervisor, so hardware sees nothing.
 * With amd_iommu.markers=off none is sent, as by a kernel that has none.
 */
#include <linux/bitfield.h>
#include <linux/export.h>
#include <linux/iommu-markers.h>
#include <linux/miscdevice.h>
#include <linux/moduleparam.h>
#include <linux/uaccess.h>

#include "amd_iommu.h"

#define MMIO_MARKERS_OFFSET	0x3ff8
#define MARKERS_WANTED		GENMASK_ULL(15, 0)
#define MARKERS_PORT		GENMASK_ULL(31, 16)
#define MARKERS_SIGNATURE	GENMASK_ULL(63, 32)
#define MODEL_SIGNATURE		0x3142414c

#define MARKER_GUEST		BIT_ULL(8)
#define MARKER_READ		BIT_ULL(9)
#define MARKER_WRITE		BIT_ULL(10)
#define MARKER_ID		GENMASK_ULL(31, 16)
#define MARKER_PASID		GENMASK_ULL(51, 32)
#define MARKER_TEXT_SIZE	224

struct marker {
	u64 header;
	u64 first;
	u64 last;
	u64 paddr;
	char text[MARKER_TEXT_SIZE];
};

DEFINE_STATIC_KEY_FALSE(iommu_markers_key);
EXPORT_SYMBOL_GPL(iommu_markers_key);

#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "amd_iommu."

static bool enabled __ro_after_init = true;
module_param_named(markers, enabled, bool, 0444);

static u16 port __ro_after_init;
static u16 wanted __ro_after_init;
static struct marker *markers __ro_after_init;	/* one for each CPU */

/*
 * Call with interrupts off. Not inline, so that its callers have the stack
 * frames that the model follows: a leaf function gets none.
 */
static noinline void send(u64 header, u64 first, u64 last, u64 paddr)
{
	struct marker *marker = &markers[smp_processor_id()];

	marker->header = header;
	marker->first = first;
	marker->last = last;
	marker->paddr = paddr;
	barrier();
	outl(__pa(marker) / sizeof(*marker), port);
}

void __iommu_mark(enum iommu_marker kind, u16 devid, phys_addr_t table)
{
	guard(irqsave)();
	if (wanted & BIT(kind))
		send(kind | FIELD_PREP(MARKER_ID, devid), table, table, 0);
}

static bool is_wanted(enum iommu_marker kind, struct iommu_domain *dom)
{
	return (wanted & BIT(kind)) && dom->owner == &amd_iommu_ops;
}

/* Call with interrupts off. */
static void send_range(u64 header, struct protection_domain *domain,
		       unsigned long iova, size_t size, phys_addr_t paddr)
{
	unsigned long last = iova + size - 1;
	struct iommu_dev_data *dev_data;
	struct pdom_dev_data *other;

	if (domain->pd_mode == PD_MODE_V1) {
		send(header | FIELD_PREP(MARKER_ID, domain->id), iova, last, paddr);
		return;
	}

	/* Each device has an ID of its own for guest translation. */
	spin_lock(&domain->lock);
	list_for_each_entry(dev_data, &domain->dev_list, list) {
		u64 space = MARKER_GUEST | FIELD_PREP(MARKER_ID, dev_data->gcr3_info.domid);

		send(header | space, iova, last, paddr);
		/* It may have the same tables under further PASIDs. */
		for_each_pdom_dev_data(other, domain) {
			if (other->dev_data == dev_data)
				send(header | space | FIELD_PREP(MARKER_PASID, other->pasid),
				     iova, last, paddr);
		}
	}
	spin_unlock(&domain->lock);
}

void __iommu_mark_range(enum iommu_marker kind, struct iommu_domain *dom,
			unsigned long iova, size_t size)
{
	guard(irqsave)();
	if (size && is_wanted(kind, dom))
		send_range(kind, to_pdomain(dom), iova, size, 0);
}
EXPORT_SYMBOL_GPL(__iommu_mark_range);

void __iommu_mark_map(struct iommu_domain *dom, unsigned long iova,
		      phys_addr_t paddr, size_t size, int prot)
{
	u64 header = IOMMU_MARK_MAP | (prot & IOMMU_READ ? MARKER_READ : 0) |
		     (prot & IOMMU_WRITE ? MARKER_WRITE : 0);

	guard(irqsave)();
	if (size && is_wanted(IOMMU_MARK_MAP, dom))
		send_range(header, to_pdomain(dom), iova, size, paddr);
}

void __iommu_mark_text(const char *format, ...)
{
	va_list args;
	char *text;

	guard(irqsave)();
	if (!(wanted & BIT(IOMMU_MARK_TEXT)))
		return;

	text = memset(markers[smp_processor_id()].text, 0, MARKER_TEXT_SIZE);
	va_start(args, format);
	vsnprintf(text, MARKER_TEXT_SIZE, format, args);
	va_end(args);
	send(IOMMU_MARK_TEXT, 0, 0, 0);
}

/* It succeeds with no model too, so that a program need not care. */
static ssize_t mark_write(struct file *file, const char __user *buf,
			  size_t count, loff_t *pos)
{
	char text[MARKER_TEXT_SIZE] = "";

	if (count > sizeof(text))
		return -EMSGSIZE;
	if (copy_from_user(text, buf, count))
		return -EFAULT;
	if (!count || !(wanted & BIT(IOMMU_MARK_TEXT)))
		return count;
	if (text[count - 1] == '\n')
		text[count - 1] = '\0';

	guard(irqsave)();
	memcpy(markers[smp_processor_id()].text, text, sizeof(text));
	send(IOMMU_MARK_TEXT, 0, 0, 0);
	return count;
}

static const struct file_operations mark_fops = {
	.write	= mark_write,
};

static struct miscdevice mark_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "amdvi-mark",
	.fops	= &mark_fops,
	.mode	= 0222,
};

static int __init markers_init(void)
{
	struct amd_iommu *iommu = list_first_entry_or_null(&amd_iommu_list,
							   struct amd_iommu, list);
	u64 offer = 0;

	if (enabled && iommu && iommu->mmio_base && boot_cpu_has(X86_FEATURE_HYPERVISOR))
		offer = readq(iommu->mmio_base + MMIO_MARKERS_OFFSET);
	if (FIELD_GET(MARKERS_SIGNATURE, offer) == MODEL_SIGNATURE) {
		markers = alloc_pages_exact(nr_cpu_ids * sizeof(*markers),
					    GFP_KERNEL | __GFP_ZERO);
		if (!markers)
			return -ENOMEM;
		port = FIELD_GET(MARKERS_PORT, offer);
		wanted = FIELD_GET(MARKERS_WANTED, offer);
		static_branch_enable(&iommu_markers_key);
	}
	return misc_register(&mark_device);
}
device_initcall(markers_init);
