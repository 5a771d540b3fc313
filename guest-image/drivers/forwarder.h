/* SPDX-License-Identifier: MIT */
/* The machine's first two igb ports in one domain, each sending what the other receives. */
#ifndef FORWARDER_H
#define FORWARDER_H

#include "igb.h"

struct forwarder {
	struct morsel_domain *domain;
	struct igb ports[2];
};

/* Fails as libmorsel's functions do, and leaves nothing to close. */
int forwarder_open(struct forwarder *forwarder, const struct igb_config *config);
void forwarder_close(struct forwarder *forwarder);

/*
 * Moves one batch from port @from to the other, with no copy. Returns its size.
 * @batch may be looked at until the next call.
 */
unsigned int forward(struct forwarder *forwarder, int from, struct packet batch[IGB_BATCH]);

#endif
