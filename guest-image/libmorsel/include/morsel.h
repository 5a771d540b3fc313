/* SPDX-License-Identifier: MIT */
/*
 * libmorsel: morsels in processes and in IOMMU domains.
 *
 * A morsel is a subtree of page tables that one entry mounts. The idea is from
 * Alexander Halbuer's master's thesis (Leibniz Universität Hannover, 2022).
 *
 * A function that fails returns -1 or NULL, sets errno, and leaves a sentence
 * for morsel_error(). A struct morsel may be used from several threads at once;
 * a domain and its devices may not.
 */
#ifndef MORSEL_H
#define MORSEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's last failed call failed. */
const char *morsel_error(void);

/* For drivers that fail the same way: sets errno and the sentence, and returns -1. */
int morsel_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The rights of a mount, in a process or for a device. */
enum {
	MORSEL_READ = 1 << 0,
	MORSEL_WRITE = 1 << 1,
	MORSEL_READ_WRITE = MORSEL_READ | MORSEL_WRITE,
};

/* Morsels */

struct morsel;

/* The smallest order that holds @bytes. */
int morsel_order_for(uint64_t bytes);

/*
 * An empty morsel of 4 KiB, 2 MiB, 1 GiB, 512 GiB or 256 TiB, for orders 0 to 4.
 * The last needs five-level paging.
 */
struct morsel *morsel_create(unsigned int order);

enum {
	MORSEL_HUGE_2M = 1 << 0,	/* All its pages have this size; from order 2. */
	MORSEL_HUGE_1G = 1 << 1,	/* All its pages have this size; from order 3. */
	MORSEL_CPU_FORMAT = 1 << 2,	/* It has protection key 0, and no approach 1. */
};

struct morsel *morsel_create_with(unsigned int order, int flags);

/* Wraps a morsel's descriptor, and owns it if it succeeds. */
struct morsel *morsel_from_fd(int fd);

/* Another handle on the same memory, which can only be mounted read-only. */
struct morsel *morsel_read_only(const struct morsel *morsel);

/* Mounts outlive the handle. The memory goes when the last of either does. */
void morsel_close(struct morsel *morsel);

int morsel_fd(const struct morsel *morsel);
uint64_t morsel_size(const struct morsel *morsel);
uint64_t morsel_page_size(const struct morsel *morsel);

/*
 * Gives memory to every page that overlaps the range. A CPU does that by
 * touching a page. A device needs demand paging for it, even to read.
 */
int morsel_populate(const struct morsel *morsel, uint64_t offset, uint64_t length);

/*
 * From now on nobody can add a page beyond the first @length bytes. Use it before
 * you pass a morsel to a stranger, since you pay for each page that they touch.
 * Only the process that created the morsel can raise its limit again.
 */
int morsel_limit(const struct morsel *morsel, uint64_t length);

enum {
	/* Even if a device without demand paging then loses its DMA */
	MORSEL_FORCE = 1 << 0,
	/* Leave the pages that are pinned or dirty, or for which the pager owes an answer. */
	MORSEL_CLEAN = 1 << 1,
};

/*
 * Frees whole pages, once no CPU or device can reach them. They come back zeroed,
 * or from the pager. A page that stays pinned gives EBUSY, and nothing is freed.
 */
int morsel_evict(const struct morsel *morsel, uint64_t offset, uint64_t length, int flags);

/* Both are multiples of 4096; for eviction, of the morsel's page size. */
struct morsel_span {
	uint64_t offset;
	uint64_t length;
};

#define MORSEL_MAX_SPANS 1024

/* The same for many ranges, in any order, with one system call and one flush */
int morsel_populate_many(const struct morsel *morsel, const struct morsel_span *spans,
			 size_t count);
int morsel_evict_many(const struct morsel *morsel, const struct morsel_span *spans, size_t count,
		      int flags);

/*
 * How many bytes are present, of the 4 KiB pages that overlap the range. @vector,
 * unless NULL, gets a 0 or 1 for each of those pages.
 */
int64_t morsel_resident(const struct morsel *morsel, uint64_t offset, uint64_t length,
			unsigned char *vector);

/* Data in units of 4 KiB, and page tables. Either pointer may be NULL. */
int morsel_usage(const struct morsel *morsel, uint64_t *pages, uint64_t *tables);

/* Into this process. A CPU can read whatever it can write. */
void *morsel_mount(const struct morsel *morsel, int rights);
/*
 * So that pointers into it hold in each process that agrees on @address, which is a
 * multiple of the morsel's size. EEXIST if anything is there already.
 */
void *morsel_mount_at(const struct morsel *morsel, int rights, void *address);
int morsel_unmount(const struct morsel *morsel, void *address);

/* Over a Unix socket. Sending leaves the handle open. */
int morsel_send(int socket, const struct morsel *morsel);
struct morsel *morsel_receive(int socket);

/* The same for any descriptor. The second returns it. */
int morsel_send_fd(int socket, int fd);
int morsel_receive_fd(int socket);

/* Paging: take the dirty pages, save them, and evict with MORSEL_CLEAN. */

/*
 * For each of the morsel's pages in the range, @vector gets a 1 if a CPU or a device
 * may have written it since it was supplied or last taken. Save it after this call.
 * It becomes dirty again if the pager goes away, or if the caller is killed or fails.
 */
int morsel_take_dirty(const struct morsel *morsel, uint64_t offset, uint64_t length,
		      unsigned char *vector);

/*
 * Returns a descriptor for poll() and close(). From now on no absent page is zeroed:
 * whoever needs one waits for morsel_supply(), and fails while no pager is open.
 *
 * The pager is the caller, and each process that has used the descriptor. A child that
 * has only inherited it does not keep the pager open, but can take over by using it.
 */
int morsel_pager_open(const struct morsel *morsel);

enum { MORSEL_FOR_CPU, MORSEL_FOR_DEVICE };

/*
 * Waits until a page is needed, and returns for which of the two. One request stands for
 * everybody who waits for that page. Answer each with morsel_supply().
 */
int morsel_pager_next(int pager, uint64_t *offset);

/*
 * Fills the absent ones of these whole pages, with zeroes if @content is NULL. An answer
 * leaves out other pages that were written and evicted since its request was read.
 */
int morsel_supply(int pager, uint64_t offset, uint64_t length, const void *content);

/* Domains: an I/O address space, and the devices that share it */

struct morsel_domain;
struct morsel_device;

struct morsel_domain *morsel_domain_open(void);

enum {
	/* Through iommufd, not a VFIO container */
	MORSEL_DOMAIN_IOMMUFD = 1 << 0,
	/* With tables in the CPU's format. Nothing can be write-only there. */
	MORSEL_DOMAIN_GUEST_TABLES = 1 << 1,
	/* With guest tables, and page requests under MORSEL_PASID populate morsels. */
	MORSEL_DOMAIN_DEMAND_PAGING = 1 << 2,
};

#define MORSEL_PASID 1

/* If the IOMMU or a device cannot do as @flags ask, morsel_device_open() says so. */
struct morsel_domain *morsel_domain_open_with(int flags);

/* Closes its devices and drops its mappings. After a fork, see morsel_device_close(). */
void morsel_domain_close(struct morsel_domain *domain);

/* The VFIO container or iommufd. The library does not know of mappings made through it. */
int morsel_domain_fd(const struct morsel_domain *domain);

/* The ID of its IOAS, while it is on iommufd and has a device; else 0. */
uint32_t morsel_domain_ioas(const struct morsel_domain *domain);

/* Keeps chosen IOVAs within a device's reach. The default is 48 bits. */
int morsel_domain_set_address_bits(struct morsel_domain *domain, unsigned int bits);

#define MORSEL_ADDRESS_SIZE 16	/* of a string such as "0000:00:05.0" */

/* The @index-th PCI device with these IDs, from 0, in address order. */
int morsel_find_device(uint16_t vendor, uint16_t device, unsigned int index,
		       char address[MORSEL_ADDRESS_SIZE]);

/* Its PCI class, such as 0x010802 for NVMe: to look at before it is taken. */
int morsel_device_class(const char *address);

enum {
	/* Take it from its kernel driver. Without this, that is EBUSY. */
	MORSEL_DEVICE_TAKE = 1 << 0,
};

/*
 * Binds a PCI device to vfio-pci, unless it is already, adds it to the domain
 * and lets it do DMA. It sees the mappings that the domain has so far. A device
 * that is open in this domain already gives EBUSY.
 */
struct morsel_device *morsel_device_open(struct morsel_domain *domain,
					 const char *address, int flags);

/*
 * Stops its DMA and undoes the binding. With its last device, a domain loses its mappings.
 *
 * After a fork, the process that opened the device does that for all, and leaves
 * only the binding to whoever closes it last. Another just lets go of its copy.
 */
void morsel_device_close(struct morsel_device *device);

/* The VFIO device, for interrupts and configuration space. */
int morsel_device_fd(const struct morsel_device *device);

/* Its ID in the domain's iommufd; 0 in a VFIO container. */
uint32_t morsel_device_id(const struct morsel_device *device);

/* Valid until the device is closed. @size may be NULL. */
void *morsel_device_bar(struct morsel_device *device, unsigned int bar, size_t *size);

/*
 * Mounts a morsel for the domain's devices, of which there must be one, with a
 * single system call. morsel_map() chooses the lowest IOVA that fits, other
 * than 0. For morsel_map_at() it must be a multiple of the morsel's size.
 */
int morsel_map(struct morsel_domain *domain, const struct morsel *morsel,
	       int rights, uint64_t *iova);
int morsel_map_at(struct morsel_domain *domain, const struct morsel *morsel,
		  int rights, uint64_t iova);

/*
 * How devices reach the morsel that was mounted at @iova: 1 if the CPU's tables
 * are AMD host tables too, 2 by guest translation, 3 through a mirror. It is 0
 * where there are no tables to share: for order 0, and for a buffer.
 */
int morsel_approach_at(const struct morsel_domain *domain, uint64_t iova);

/* Pins and maps ordinary memory, page by page. It must be page-aligned. */
int morsel_map_buffer(struct morsel_domain *domain, void *buffer, size_t size,
		      int rights, uint64_t *iova);
int morsel_map_buffer_at(struct morsel_domain *domain, void *buffer, size_t size,
			 int rights, uint64_t iova);

/*
 * The same for a part of a memfd or of POSIX shared memory, which no process
 * need have mapped. Without MORSEL_DOMAIN_IOMMUFD they give EOPNOTSUPP.
 */
int morsel_map_file(struct morsel_domain *domain, int fd, uint64_t offset, size_t size,
		    int rights, uint64_t *iova);
int morsel_map_file_at(struct morsel_domain *domain, int fd, uint64_t offset, size_t size,
		       int rights, uint64_t iova);

/* Undoes any of the six. On return, no device can reach the memory there. */
int morsel_unmap(struct morsel_domain *domain, uint64_t iova);

#ifdef __cplusplus
}
#endif

#endif
