/*
 * A checked guest that flushes one page and then all. Its trace goes to stdout.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <stdio.h>
#include "checked.h"

int main(void)
{
    const uint64_t flush = avi_put(AVI_CMD0_OPCODE,
                                   AVI_INVALIDATE_IOMMU_PAGES) |
                           avi_put(AVI_PAGES0_DOMAIN, HOST_DEVICE);
    const AviTraceOptions options = { .check = true };
    g_autoptr(Machine) machine = machine_new(NULL);
    g_autoptr(GBytes) header = NULL;
    AviConfig config;
    AviFault fault;
    AviPage page;

    machine_observe(machine, &options);
    machine_check(machine, (Setup) { 0 });
    machine->records = g_array_new(false, false, sizeof(AviRecord));
    machine_dma(machine, HOST_DEVICE, 0, false, &page, &fault);
    machine_command(machine, flush, PAGE(1));
    machine_command(machine, flush, AVI_BITS(62, 12) | AVI_CMD1_SIZE);
    g_array_append_val(machine->records, (AviRecord) { AVI_RECORD_END });

    avi_config_init(&config, "full");
    header = avi_trace_header(&config, &options, false);
    fwrite(g_bytes_get_data(header, NULL), g_bytes_get_size(header), 1, stdout);
    for (unsigned i = 0; i < machine->records->len; i++) {
        uint8_t bytes[AVI_RECORD_SIZE];

        avi_encode_record(&g_array_index(machine->records, AviRecord, i),
                          bytes);
        fwrite(bytes, sizeof(bytes), 1, stdout);
    }
    return 0;
}
