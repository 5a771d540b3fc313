// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/morsel, and the file that stands for a morsel.
 *
 * The file's mode is the capability: a writable mount, in a process or in a
 * domain, needs FMODE_WRITE, as do eviction and the limit. The inode is
 * anonymous, so /proc/pid/fd cannot reopen a read-only descriptor for writing.
 */
#include <linux/anon_inodes.h>
#include <linux/device.h>
#include <linux/file.h>
#include <linux/miscdevice.h>
#include <linux/uaccess.h>

#include "internal.h"

static const struct file_operations morsel_fops;

/* Copies in a structure that starts with its own size. */
int morsel_copy_args(void *args, size_t size, const void __user *user_args)
{
	u32 argsz;

	if (get_user(argsz, (const u32 __user *)user_args))
		return -EFAULT;
	if (argsz < size)
		return -EINVAL;
	if (argsz > PAGE_SIZE)
		return -E2BIG;
	return copy_struct_from_user(args, size, user_args, argsz);
}
EXPORT_SYMBOL_GPL(morsel_copy_args);

/* Takes over the caller's reference, on failure too. */
static int install_fd(struct morsel *morsel, int access_mode)
{
	int fd = anon_inode_getfd("[morsel]", &morsel_fops, morsel,
				  access_mode | O_CLOEXEC);

	if (fd < 0)
		morsel_put(morsel);
	return fd;
}

static int ioctl_get_info(struct morsel *morsel, void __user *user_args)
{
	struct morsel_info info;
	int ret = morsel_copy_args(&info, sizeof(info), user_args);

	if (ret)
		return ret;

	info.order = morsel->order;
	info.page_size = morsel_page_size(morsel);
	info.size = morsel_size(morsel);
	info.pages = atomic_long_read(&morsel->account.nr[MORSEL_DATA]);
	info.tables = atomic_long_read(&morsel->account.nr[MORSEL_TABLE]);
	return copy_to_user(user_args, &info, sizeof(info)) ? -EFAULT : 0;
}

static bool is_range_of(struct morsel *morsel, u64 offset, u64 length)
{
	return PAGE_ALIGNED(offset | length) && offset <= morsel_size(morsel) &&
	       length <= morsel_size(morsel) - offset;
}

static int ioctl_populate(struct morsel *morsel, void __user *user_args)
{
	struct morsel_range range;
	int ret = morsel_copy_args(&range, sizeof(range), user_args);

	if (ret)
		return ret;
	if (range.flags || !is_range_of(morsel, range.offset, range.length))
		return -EINVAL;

	return morsel_populate(morsel, range.offset, range.offset + range.length);
}

static int ioctl_evict(struct file *file, void __user *user_args)
{
	struct morsel *morsel = file->private_data;
	struct morsel_range range;
	int ret = morsel_copy_args(&range, sizeof(range), user_args);

	if (ret)
		return ret;
	if ((range.flags & ~MORSEL_EVICT_FORCE) ||
	    !is_range_of(morsel, range.offset, range.length))
		return -EINVAL;
	if (!(file->f_mode & FMODE_WRITE))
		return -EACCES;

	return morsel_evict(morsel, range.offset, range.offset + range.length,
			    range.flags & MORSEL_EVICT_FORCE);
}

static int ioctl_get_residency(struct morsel *morsel, void __user *user_args)
{
	struct morsel_residency args;
	int ret = morsel_copy_args(&args, sizeof(args), user_args);
	s64 resident;

	if (ret)
		return ret;
	if (args.flags || !is_range_of(morsel, args.offset, args.length))
		return -EINVAL;

	resident = morsel_residency(morsel, args.offset, args.offset + args.length,
				    u64_to_user_ptr(args.vec));
	if (resident < 0)
		return resident;
	args.resident = resident;
	return copy_to_user(user_args, &args, sizeof(args)) ? -EFAULT : 0;
}

static int ioctl_set_limit(struct file *file, void __user *user_args)
{
	struct morsel *morsel = file->private_data;
	struct morsel_limit limit;
	int ret = morsel_copy_args(&limit, sizeof(limit), user_args);

	if (ret)
		return ret;
	if (limit.flags || limit.length > morsel_size(morsel))
		return -EINVAL;
	if (!(file->f_mode & FMODE_WRITE))
		return -EACCES;

	guard(rwsem_write)(&morsel->lock);
	morsel->limit = limit.length;
	return 0;
}

static long morsel_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct morsel *morsel = file->private_data;

	switch (cmd) {
	case MORSEL_GET_INFO:
		return ioctl_get_info(morsel, (void __user *)arg);
	case MORSEL_POPULATE:
		return ioctl_populate(morsel, (void __user *)arg);
	case MORSEL_EVICT:
		return ioctl_evict(file, (void __user *)arg);
	case MORSEL_GET_RESIDENCY:
		return ioctl_get_residency(morsel, (void __user *)arg);
	case MORSEL_SET_LIMIT:
		return ioctl_set_limit(file, (void __user *)arg);
	case MORSEL_DUP_READ_ONLY:
		return install_fd(morsel_get(morsel), O_RDONLY);
	default:
		return -ENOTTY;
	}
}

static int morsel_file_release(struct inode *inode, struct file *file)
{
	morsel_put(file->private_data);
	return 0;
}

static const struct file_operations morsel_fops = {
	.unlocked_ioctl		= morsel_ioctl,
	.compat_ioctl		= compat_ptr_ioctl,
	.get_unmapped_area	= morsel_get_unmapped_area,
	.mmap			= morsel_mmap,
	.release		= morsel_file_release,
};

/**
 * morsel_get_from_fd() - take a reference for a mount in an IOMMU domain
 * @fd: a descriptor from user space
 * @write: whether the mount will be writable
 *
 * Return: the morsel; -EBADF if @fd is closed, -EINVAL if it is no morsel,
 * -EACCES if it is read-only and @write is set.
 */
struct morsel *morsel_get_from_fd(int fd, bool write)
{
	CLASS(fd, f)(fd);

	if (fd_empty(f))
		return ERR_PTR(-EBADF);
	if (fd_file(f)->f_op != &morsel_fops)
		return ERR_PTR(-EINVAL);
	if (write && !(fd_file(f)->f_mode & FMODE_WRITE))
		return ERR_PTR(-EACCES);
	return morsel_get(fd_file(f)->private_data);
}
EXPORT_SYMBOL_GPL(morsel_get_from_fd);

static long device_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct morsel_create_args args;
	struct morsel *morsel;
	int ret;

	if (cmd != MORSEL_CREATE)
		return -ENOTTY;

	ret = morsel_copy_args(&args, sizeof(args), (void __user *)arg);
	if (ret)
		return ret;
	if (args.__reserved)
		return -EINVAL;

	morsel = morsel_create(args.order, args.flags);
	return IS_ERR(morsel) ? PTR_ERR(morsel) : install_fd(morsel, O_RDWR);
}

static const struct file_operations device_fops = {
	.unlocked_ioctl	= device_ioctl,
	.compat_ioctl	= compat_ptr_ioctl,
};

static ssize_t pages_show(struct device *dev, struct device_attribute *attr,
			  char *buf)
{
	return sysfs_emit(buf, "%ld\n", morsel_pages_total(MORSEL_DATA));
}
static DEVICE_ATTR_RO(pages);

static ssize_t tables_show(struct device *dev, struct device_attribute *attr,
			   char *buf)
{
	return sysfs_emit(buf, "%ld\n", morsel_pages_total(MORSEL_TABLE));
}
static DEVICE_ATTR_RO(tables);

static struct attribute *morsel_attrs[] = {
	&dev_attr_pages.attr,
	&dev_attr_tables.attr,
	NULL
};
ATTRIBUTE_GROUPS(morsel);

static struct miscdevice morsel_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "morsel",
	.fops	= &device_fops,
	.groups	= morsel_groups,
	.mode	= 0666,
};
builtin_misc_device(morsel_device);
