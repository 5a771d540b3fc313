/* SPDX-License-Identifier: MIT */
/* What libmorsel's files share. */
#ifndef MORSEL_INTERNAL_H
#define MORSEL_INTERNAL_H

#include <errno.h>
#include <stdbool.h>

#include <morsel.h>

#define PAGE_SIZE	4096
#define BAR_COUNT	6
#define DRIVER_NAME_SIZE 64

/* @last is inclusive. */
struct iova_range {
	uint64_t first;
	uint64_t last;
};

struct iova_ranges {
	struct iova_range *items;	/* ascending and disjoint */
	size_t count;
	size_t capacity;
};

struct morsel_domain {
	int container;
	uint64_t last_iova;
	struct iova_ranges usable;
	struct iova_ranges mapped;
	struct morsel_device *devices;
};

/* How to give a device back */
struct pci_binding {
	bool rebound;
	char driver[DRIVER_NAME_SIZE];
};

struct morsel_device {
	struct morsel_domain *domain;
	struct morsel_device *next;
	char address[MORSEL_ADDRESS_SIZE];
	struct pci_binding binding;
	int group_id;
	int group;
	int fd;
	void *bars[BAR_COUNT];
	size_t bar_sizes[BAR_COUNT];
};

/* error.c: sets errno and the message, and returns -1 */
int morsel_fail(int error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
int morsel_check_rights(int rights);

/* pci.c */
int morsel_pci_group(const char *address);
int morsel_pci_bind(const char *address, bool take, struct pci_binding *binding);
void morsel_pci_unbind(const char *address, const struct pci_binding *binding);

/* domain.c: a new device may reserve more IOVAs */
int morsel_domain_refresh(struct morsel_domain *domain);

#endif
