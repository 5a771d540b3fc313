// SPDX-License-Identifier: GPL-2.0-only
/*
 * The processes that use one of our files in a certain way.
 *
 * fork() copies a descriptor, so a file can stay open long after the process
 * that used it has died. ->flush() is called for each descriptor that is closed,
 * at exit too, and names the descriptor table. A process is therefore known here
 * by its table, as it is for POSIX locks.
 *
 * Each list is guarded by a lock of its owner's, under which we may sleep.
 */
#include <linux/fdtable.h>
#include <linux/slab.h>

#include "internal.h"

struct process {
	struct list_head node;
	fl_owner_t files;
};

static struct process *find(struct list_head *processes, fl_owner_t files)
{
	struct process *process;

	list_for_each_entry(process, processes, node) {
		if (process->files == files)
			return process;
	}
	return NULL;
}

static int is_file(const void *wanted, struct file *file, unsigned int fd)
{
	return file == wanted;
}

bool morsel_current_has_descriptor(struct file *file)
{
	return iterate_fd(current->files, 0, is_file, file);
}

bool morsel_processes_have(struct list_head *processes, fl_owner_t files)
{
	return find(processes, files);
}

/* The caller must have a descriptor of the file, or nothing would ever remove it. */
int morsel_processes_add_current(struct list_head *processes)
{
	struct process *process = kmalloc_obj(*process, GFP_KERNEL_ACCOUNT);

	if (!process)
		return -ENOMEM;
	process->files = current->files;
	list_add(&process->node, processes);
	return 0;
}

/* For ->flush(). Returns true if a listed process has closed its last descriptor of @file. */
bool morsel_processes_leave(struct list_head *processes, struct file *file, fl_owner_t files)
{
	struct process *process = find(processes, files);

	/* A table that is not the caller's is being destroyed. */
	if (!process || (files == current->files && morsel_current_has_descriptor(file)))
		return false;
	list_del(&process->node);
	kfree(process);
	return true;
}
