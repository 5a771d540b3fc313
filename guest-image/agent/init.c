// SPDX-License-Identifier: GPL-2.0-or-later
/* Sets the guest up. With no harness on the other side, gives the console a shell. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <linux/random.h>

#include "agent.h"

/* The harness looks for this prefix on the console. */
void die(const char *what)
{
	fprintf(stderr, "amdvi-lab init: %s: %s\n", what, strerror(errno));
	reboot(RB_POWER_OFF);
	exit(1);
}

/* A user's own kernel may lack any of these, so a failure is no error. */
static void mount_filesystems(void)
{
	static const char *const mounts[][2] = {
		{ "devtmpfs", "/dev" },
		{ "devpts", "/dev/pts" },
		{ "tmpfs", "/dev/shm" },
		{ "proc", "/proc" },
		{ "sysfs", "/sys" },
		{ "cgroup2", "/sys/fs/cgroup" },
		{ "debugfs", "/sys/kernel/debug" },
		{ "tracefs", "/sys/kernel/tracing" },
	};

	for (size_t i = 0; i < sizeof(mounts) / sizeof(mounts[0]); i++) {
		mkdir(mounts[i][1], 0755);
		mount(mounts[i][0], mounts[i][1], mounts[i][0], 0, NULL);
	}
	if (symlink("/proc/self/fd", "/dev/fd") ||
	    symlink("fd/0", "/dev/stdin") || symlink("fd/1", "/dev/stdout") ||
	    symlink("fd/2", "/dev/stderr"))
		die("cannot link /dev/fd");
}

/* The harness numbers them so that each comes after those it needs. */
static void load_modules(void)
{
	glob_t found;

	if (glob("/modules/*.ko", 0, NULL, &found))
		return;

	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);

		if (fd < 0 || syscall(SYS_finit_module, fd, "", 0))
			die(found.gl_pathv[i]);
		close(fd);
	}
	globfree(&found);
}

static void mount_share(void)
{
	if (mount("share", "/share", "9p", 0, "trans=virtio,version=9p2000.L,msize=512000"))
		die("cannot mount /share");
}

static void reseed(const uint8_t *seed, size_t size)
{
	struct rand_pool_info *entropy = malloc(sizeof(*entropy) + size);
	int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

	if (!entropy)
		die("cannot allocate a seed");
	*entropy = (struct rand_pool_info) { 8 * size, size };
	memcpy(entropy->buf, seed, size);
	/* Without the second, the old key would serve for another minute. */
	if (ioctl(fd, RNDADDENTROPY, entropy) || ioctl(fd, RNDRESEEDCRNG))
		die("cannot seed the random number generator");
	close(fd);
	free(entropy);
}

void wake(const struct wake_request *request)
{
	const struct timespec now = {
		request->time_ns / 1000000000, request->time_ns % 1000000000
	};

	if (request->renew) {
		if (clock_settime(CLOCK_REALTIME, &now))
			die("cannot set the clock");
		reseed(request->seed, sizeof(request->seed));
	}
	if (request->mount_share)
		mount_share();
	channel_write(FRAME_READY, NULL, 0);
}

/* The kernel hands us the words of its command line that it does not know. */
static bool was_asked(const char *variable)
{
	bool asked = getenv(variable);

	unsetenv(variable);
	return asked;
}

int main(void)
{
	bool want_share = was_asked("amdvi_share");
	bool want_agent = was_asked("amdvi_agent");

	mount_filesystems();
	load_modules();
	sethostname("amdvi-lab", strlen("amdvi-lab"));
	setenv("PATH", "/usr/bin:/bin", 1);
	setenv("HOME", "/root", 1);
	setenv("TERM", "xterm", 1);

	if (want_share)
		mount_share();

	if (!want_agent) {
		execl("/bin/sh", "sh", "-c", "setsid cttyhack sh; poweroff -f", NULL);
		die("cannot run /bin/sh");
	}
	if (!channel_open())
		die("no virtio console to the host (CONFIG_VIRTIO_CONSOLE, CONFIG_VIRTIO_PCI)");
	serve_commands();
}
