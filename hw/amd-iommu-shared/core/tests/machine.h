/*
 * A little RAM and an IOMMU, for tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_MACHINE_H
#define TESTS_MACHINE_H

#include "../device/inspect.h"
#include "../device/markers.h"
#include "../trace/tracer.h"

#define RAM_PAGES       32
#define RAM_SIZE        (RAM_PAGES * AVI_PAGE_SIZE)
#define PAGE(n)         ((uint64_t)(n) << AVI_PAGE_SHIFT)

/*
 * machine_new() maps address 0 to DATA for each of these. The host tables map
 * the whole of RAM to itself, and the guest tables have PASIDs 0 and 1.
 */
enum { HOST_DEVICE = 1, GUEST_DEVICE, NESTED_DEVICE };

#define DEVICE_TABLE    PAGE(1)
#define COMMANDS        PAGE(2)
#define EVENTS          PAGE(3)
#define PAGE_REQUESTS   PAGE(4)
#define INTERRUPTS      PAGE(5)
#define HOST_TABLE(level)   PAGE(5 + (level))   /* levels 1 to 3 */
#define GCR3_TABLE(level)   PAGE(8 + (level))   /* levels 1 and 2 */
#define GUEST_TABLE(level)  PAGE(10 + (level))  /* levels 1 to 4 */
#define MARKER          PAGE(15)
#define DATA            PAGE(16)
#define FIRST_MADE_UP_PAGE  512

typedef struct Checks Checks;
typedef struct Machine Machine;
struct Machine {
    AviIommu *iommu;
    AviTracer *tracer;          /* NULL until machine_observe() */
    /* Further observers, for the tests that are outside the model */
    Checks *checks;
    void (*attach_checks)(Machine *machine);
    void (*free_checks)(Checks *checks);
    bool keeps_moving;          /* so each step below ends in machine_move() */
    uint64_t ram[RAM_SIZE / sizeof(uint64_t)];
    uint64_t now;
    uint64_t answer_time;       /* of each device, to an ATS invalidation */
    uint16_t foreign_device;    /* behind another IOMMU, unless 0 */

    GArray *records;            /* kept only if a test sets this */

    /*
     * If set, the pages from FIRST_MADE_UP_PAGE on read as host directories
     * with so many tables each, so that a test can have more than RAM holds.
     */
    unsigned fan_out_beyond_ram;
    uint64_t reads;
    /* Stands for a CPU that writes between the IOMMU's read and its update. */
    void (*before_swap)(Machine *machine, uint64_t address);
    /* And for one that writes amid a read, of which it can spoil @words */
    void (*after_read)(Machine *machine, uint64_t address, uint64_t *words);
};

/* With no @config, the full profile */
Machine *machine_new(const AviConfig *config);
/* Attaches the tracer. */
void machine_observe(Machine *machine, const AviTraceOptions *options);
/* Saves the IOMMU and its observers, and goes on with new ones from that. */
void machine_move(Machine *machine);
void machine_end_step(Machine *machine);
void machine_free(Machine *machine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Machine, machine_free)

static inline uint64_t *word_at(Machine *machine, uint64_t address)
{
    return &machine->ram[address % RAM_SIZE / sizeof(uint64_t)];
}

void machine_run_commands(Machine *machine);
void machine_write_register(Machine *machine, uint64_t offset, unsigned size,
                            uint64_t value);
void machine_command(Machine *machine, uint64_t word0, uint64_t word1);

void machine_mark(Machine *machine, uint64_t word0, uint64_t first,
                  uint64_t last);
void machine_wait(Machine *machine, uint64_t nanoseconds);

/* A DMA, with PASID 1 for the devices that have guest tables */
AviOutcome machine_dma(Machine *machine, uint16_t device, uint64_t address,
                       bool write, AviPage *page, AviFault *fault);

#endif
