// SPDX-License-Identifier: MIT
/* VFIO devices. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/pci_regs.h>
#include <linux/vfio.h>

#include "internal.h"

/* Enough for a child that was forked only to call exec() */
#define CHILD_PATIENCE_MS 100

int morsel_fail_to_attach(const struct morsel_device *device)
{
	const char *needs = "";

	if (device->domain->flags & MORSEL_DOMAIN_DEMAND_PAGING)
		needs = ", as demand paging needs AMD's guest translation, PASID, ATS and PRI";
	else if (device->domain->flags & MORSEL_DOMAIN_GUEST_TABLES)
		needs = ", as guest tables need AMD's guest translation";
	return morsel_fail(errno, "cannot add %s to the domain%s", device->address,
			   errno == EOPNOTSUPP ? needs : "");
}

static int get_region(const struct morsel_device *device, unsigned int index,
		      struct vfio_region_info *region)
{
	*region = (struct vfio_region_info) { .argsz = sizeof(*region), .index = index };
	return ioctl(device->fd, VFIO_DEVICE_GET_REGION_INFO, region);
}

static bool write_command(struct morsel_device *device, uint16_t command)
{
	struct vfio_region_info config;

	return !get_region(device, VFIO_PCI_CONFIG_REGION_INDEX, &config) &&
	       pwrite(device->fd, &command, sizeof(command), config.offset + PCI_COMMAND) > 0;
}

static int enable_dma(struct morsel_device *device)
{
	if (!write_command(device, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER))
		return morsel_fail(errno, "cannot enable %s", device->address);
	return 0;
}

/* Takes this process off the holders, and returns whether any is left. */
static bool leave_holders(struct morsel_device *device)
{
	struct pollfd hang_up = { device->holders[0] };
	bool is_held;

	close(device->holders[1]);
	is_held = !TEMP_FAILURE_RETRY(poll(&hang_up, 1, CHILD_PATIENCE_MS));
	close(device->holders[0]);
	return is_held;
}

/* What the kernel would do at the last close, which this is not. */
static void stop_for_all_holders(struct morsel_device *device)
{
	struct morsel_domain *domain = device->domain;

	write_command(device, PCI_COMMAND_MEMORY);
	for (size_t i = 0; !domain->devices && i < domain->mapped.count; i++) {
		const struct iova_range *mapping = &domain->mapped.items[i];

		domain->backend->unmap(domain, mapping->first, mapping->last - mapping->first + 1);
	}
}

static void release(struct morsel_device *device)
{
	struct morsel_domain *domain = device->domain;
	int error = errno;
	bool is_held = leave_holders(device);

	if (is_held && device->opener == getpid())
		stop_for_all_holders(device);
	for (int bar = 0; bar < BAR_COUNT; bar++) {
		if (device->bars[bar])
			munmap(device->bars[bar], device->bar_sizes[bar]);
	}
	if (device->fd >= 0)
		close(device->fd);
	if (device->group >= 0)
		close(device->group);
	/* It would wait for the others to exit. */
	if (!is_held)
		morsel_pci_unbind(device->address, &device->binding);
	free(device);

	if (!domain->devices) {
		domain->mapped.count = 0;
		if (domain->backend->reset)
			domain->backend->reset(domain);
	}
	errno = error;
}

struct morsel_device *morsel_device_open(struct morsel_domain *domain,
					 const char *address, int flags)
{
	int group_id = morsel_pci_group(address);
	struct morsel_device *device;

	if (group_id < 0 || morsel_check_flags(flags, MORSEL_DEVICE_TAKE))
		return NULL;
	/* VFIO would allow it, but closing either handle would then wait for the other. */
	for (device = domain->devices; device; device = device->next) {
		if (!strcmp(device->address, address)) {
			morsel_fail(EBUSY, "%s is open already in this domain", address);
			return NULL;
		}
	}

	device = malloc(sizeof(*device));
	if (!device) {
		morsel_fail(ENOMEM, "cannot allocate a device");
		return NULL;
	}
	*device = (struct morsel_device) {
		.domain = domain, .next = domain->devices,
		.group_id = group_id, .group = -1, .fd = -1, .opener = getpid(),
	};
	if (pipe2(device->holders, O_CLOEXEC)) {
		morsel_fail(errno, "cannot open %s", address);
		free(device);
		return NULL;
	}
	snprintf(device->address, sizeof(device->address), "%s", address);

	if (morsel_pci_bind(address, flags & MORSEL_DEVICE_TAKE, &device->binding) ||
	    domain->backend->attach(device) || enable_dma(device) ||
	    domain->backend->read_usable(domain)) {
		release(device);
		return NULL;
	}
	domain->devices = device;
	return device;
}

void morsel_device_close(struct morsel_device *device)
{
	struct morsel_device **link;

	if (!device)
		return;

	for (link = &device->domain->devices; *link != device; link = &(*link)->next)
		;
	*link = device->next;
	release(device);
}

int morsel_device_fd(const struct morsel_device *device)
{
	return device->fd;
}

uint32_t morsel_device_id(const struct morsel_device *device)
{
	return device->id;
}

void *morsel_device_bar(struct morsel_device *device, unsigned int bar, size_t *size)
{
	struct vfio_region_info region;
	void *address;

	if (bar >= BAR_COUNT || get_region(device, bar, &region) ||
	    !(region.flags & VFIO_REGION_INFO_FLAG_MMAP)) {
		morsel_fail(EINVAL, "%s has no memory BAR %u", device->address, bar);
		return NULL;
	}

	if (!device->bars[bar]) {
		address = mmap(NULL, region.size, PROT_READ | PROT_WRITE, MAP_SHARED,
			       device->fd, region.offset);
		if (address == MAP_FAILED) {
			morsel_fail(errno, "cannot map BAR %u of %s", bar, device->address);
			return NULL;
		}
		device->bars[bar] = address;
		device->bar_sizes[bar] = region.size;
	}
	if (size)
		*size = region.size;
	return device->bars[bar];
}
