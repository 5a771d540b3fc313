// SPDX-License-Identifier: GPL-2.0-or-later
/* The vfio-user accelerator on morsels. The guest needs --vfio-user-accel. */
#include "accel.h"
#include "memory.h"
#include "selftest.h"

/* The standard check value: the CRC-32 of "123456789" */
#define CHECK_CRC32 0xcbf43926

struct pair {
	struct morsel_domain *domain;
	struct accel accel;
	char *from, *to;
	uint64_t source, destination;
};

static struct pair make_pair(void)
{
	struct filled from = make_filled(1), to = make_filled(1);
	struct pair pair = { morsel_domain_open(), .from = from.memory, .to = to.memory };

	CHECK(!accel_open(&pair.accel, pair.domain));
	CHECK(!morsel_map(pair.domain, from.morsel, MORSEL_READ, &pair.source));
	CHECK(!map_for_writing(pair.domain, to.morsel, &pair.destination));
	CHECK(!morsel_populate(to.morsel, 0, to.size));
	for (size_t i = 0; i < from.size; i++)
		pair.from[i] = i % 251;
	return pair;
}

TEST(accel_copies_and_checksums)
{
	struct pair pair = make_pair();
	uint32_t crc32;

	accel_start(&pair.accel, ACCEL_COPY, pair.source, pair.destination, 2 * MIB);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_OK);
	CHECK(!memcmp(pair.from, pair.to, 2 * MIB));

	strcpy(pair.from + PAGE - 4, "123456789");
	accel_start(&pair.accel, ACCEL_CHECKSUM, pair.source + PAGE - 4, 0, 9);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_OK && crc32 == CHECK_CRC32);
}

TEST(accel_is_held_to_the_mounts)
{
	struct pair pair = make_pair();
	uint32_t crc32;

	accel_start(&pair.accel, ACCEL_COPY, pair.source + 8, pair.source, 8);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_WRITE_FAILED && pair.from[1] == 1);
	accel_start(&pair.accel, ACCEL_CHECKSUM, pair.destination, 0, 8);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_READ_FAILED);
	accel_start(&pair.accel, 3, pair.source, 0, 8);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_INVALID);

	CHECK(!morsel_unmap(pair.domain, pair.source));
	accel_start(&pair.accel, ACCEL_CHECKSUM, pair.source + 8, 0, 8);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_READ_FAILED);
}

TEST(accel_outlives_a_driver_that_dies_mid_copy)
{
	pid_t child = must_fork();
	struct pair pair;
	uint32_t crc32;

	if (!child) {
		pair = make_pair();
		accel_start(&pair.accel, ACCEL_COPY, pair.source, pair.destination, 2 * MIB);
		raise(SIGKILL);
	}
	CHECK(outcome(child) == SIGKILL);

	pair = make_pair();
	accel_wait(&pair.accel, &crc32);
	accel_start(&pair.accel, ACCEL_COPY, pair.source, pair.destination, 2 * MIB);
	CHECK(accel_wait(&pair.accel, &crc32) == ACCEL_OK && !memcmp(pair.from, pair.to, 2 * MIB));
}
