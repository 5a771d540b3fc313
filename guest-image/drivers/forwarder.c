// SPDX-License-Identifier: MIT
/* Two igb ports, each sending what the other receives. */
#include <sys/param.h>

#include "forwarder.h"

int forwarder_open(struct forwarder *forwarder, const struct igb_config *config)
{
	char address[MORSEL_ADDRESS_SIZE];

	*forwarder = (struct forwarder) { morsel_domain_open() };
	for (int port = 0; port < 2; port++) {
		if (!forwarder->domain ||
		    morsel_find_device(IGB_VENDOR_ID, IGB_DEVICE_ID, port, address) ||
		    igb_open(&forwarder->ports[port], forwarder->domain, address, config)) {
			forwarder_close(forwarder);
			return -1;
		}
	}
	return 0;
}

void forwarder_close(struct forwarder *forwarder)
{
	igb_close(&forwarder->ports[0]);
	igb_close(&forwarder->ports[1]);
	morsel_domain_close(forwarder->domain);
}

/* It takes only what it can pass on: frames for a slow port wait in the other's ring. */
unsigned int forward(struct forwarder *forwarder, int from, struct packet batch[IGB_BATCH])
{
	struct igb *in = &forwarder->ports[from], *out = &forwarder->ports[!from];
	unsigned int room = igb_room(out);

	return igb_send(out, batch, igb_receive(in, batch, MIN(room, IGB_BATCH)));
}
