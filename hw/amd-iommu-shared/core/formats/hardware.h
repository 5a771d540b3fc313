/*
 * AMD-Vi hardware layouts
 *
 * Data: only constants. Each field is a mask for avi_get() and avi_put(),
 * within one quadword. The digit in a name such as AVI_DTE1_DOMAIN says which
 * quadword of the structure. MBZ masks have the bits that must be zero.
 *
 * Invariants: quadwords are little-endian in guest RAM, and AviHost converts
 * them. The masks apply to the converted values.
 *
 * Locks: none, since nothing here has state.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef AVI_FORMATS_H
#define AVI_FORMATS_H

#include <stdbool.h>
#include <stdint.h>

#define AVI_BIT(n)          (UINT64_C(1) << (n))
#define AVI_BITS(high, low) \
    ((UINT64_MAX >> (63 - (high))) & (UINT64_MAX << (low)))

static inline uint64_t avi_get(uint64_t word, uint64_t field)
{
    return (word & field) >> __builtin_ctzll(field);
}

static inline uint64_t avi_put(uint64_t field, uint64_t value)
{
    return (value << __builtin_ctzll(field)) & field;
}

/* The offsets within a block of 2^@shift bytes; @shift may be 64. */
static inline uint64_t avi_offset_mask(unsigned shift)
{
    return shift < 64 ? AVI_BIT(shift) - 1 : UINT64_MAX;
}

/*
 * Level-7 pages and invalidation ranges give their size as a run of ones from
 * bit 12 up: if bit k ends it, the size is 2^(k+1).
 */
static inline unsigned avi_encoded_shift(uint64_t address)
{
    return __builtin_ctzll((~address & AVI_BITS(63, 12)) | AVI_BIT(63)) + 1;
}

#define AVI_PAGE_SHIFT  12
#define AVI_PAGE_SIZE   AVI_BIT(AVI_PAGE_SHIFT)
#define AVI_INDEX_BITS  9
#define AVI_ADDRESS     AVI_BITS(51, 12)    /* in registers and entries */

/* An entry of a level @level table spans 2^result bytes. */
static inline unsigned avi_level_shift(unsigned level)
{
    return AVI_PAGE_SHIFT + AVI_INDEX_BITS * (level - 1);
}

static inline unsigned avi_shift_level(unsigned shift)
{
    return (shift - AVI_PAGE_SHIFT) / AVI_INDEX_BITS + 1;
}

static inline uint64_t avi_entry_address(uint64_t table, uint64_t index)
{
    return table + (index & avi_offset_mask(AVI_INDEX_BITS)) * sizeof(uint64_t);
}

/* Bus addresses that are not memory */
#define AVI_INTERRUPT_FIRST UINT64_C(0xfee00000)
#define AVI_INTERRUPT_LAST  UINT64_C(0xfeefffff)
#define AVI_HT_FIRST        UINT64_C(0xfd00000000)
#define AVI_HT_LAST         UINT64_C(0xffffffffff)
/* An interrupt as events name it. Bits 23:2 are as in a 32-bit entry. */
#define AVI_HT_INTERRUPT    UINT64_C(0xfffffffdf8000000)

/* PCI capability */
#define AVI_CAP_SIZE            0x18
#define AVI_CAP_HEADER          0x00
#define AVI_CAP_HEADER_TYPE     AVI_BITS(18, 16)
#define AVI_CAP_HEADER_REVISION AVI_BITS(23, 19)
#define AVI_CAP_HEADER_IOTLB    AVI_BIT(24)
#define AVI_CAP_HEADER_NPCACHE  AVI_BIT(26)
#define AVI_CAP_HEADER_EFR      AVI_BIT(27)
#define AVI_CAP_HEADER_EXT      AVI_BIT(28)
#define AVI_CAP_BASE            0x04
#define AVI_CAP_BASE_ENABLE     AVI_BIT(0)
#define AVI_CAP_MISC            0x10
#define AVI_CAP_MISC_GVA_SIZE   AVI_BITS(7, 5)
#define AVI_CAP_MISC_PA_SIZE    AVI_BITS(14, 8)
#define AVI_CAP_MISC_VA_SIZE    AVI_BITS(21, 15)

/* Registers */
#define AVI_MMIO_SIZE           0x4000
#define AVI_MMIO_SIZE_WITH_PC   0x80000

#define AVI_REG_DEVICE_TABLE    0x0000
#define AVI_REG_COMMAND_BASE    0x0008
#define AVI_REG_EVENT_BASE      0x0010
#define AVI_REG_CONTROL         0x0018
#define AVI_REG_EXCLUSION_BASE  0x0020
#define AVI_REG_EXCLUSION_LIMIT 0x0028
#define AVI_REG_EFR             0x0030
#define AVI_REG_PPR_BASE        0x0038
#define AVI_REG_HW_ERROR_0      0x0040
#define AVI_REG_HW_ERROR_1      0x0048
#define AVI_REG_HW_ERROR_STATUS 0x0050
#define AVI_REG_GA_BASE         0x00e0
#define AVI_REG_GA_TAIL_COPY    0x00e8
#define AVI_REG_XT_EVENT        0x0170
#define AVI_REG_XT_PPR          0x0178
#define AVI_REG_XT_GA           0x0180
#define AVI_REG_EFR2            0x01a0
#define AVI_REG_COMMAND_HEAD    0x2000
#define AVI_REG_COMMAND_TAIL    0x2008
#define AVI_REG_EVENT_HEAD      0x2010
#define AVI_REG_EVENT_TAIL      0x2018
#define AVI_REG_STATUS          0x2020
#define AVI_REG_PPR_HEAD        0x2030
#define AVI_REG_PPR_TAIL        0x2038
#define AVI_REG_GA_HEAD         0x2040
#define AVI_REG_GA_TAIL         0x2048
#define AVI_REG_PC_CONFIG       0x4000
#define AVI_REG_PC_FIRST        0x40000

#define AVI_DEVICE_TABLE_PAGES  AVI_BITS(8, 0)      /* minus one */

#define AVI_RING_ENTRY_SIZE     16
#define AVI_RING_ORDER          AVI_BITS(59, 56)
#define AVI_RING_MIN_ORDER      8
#define AVI_RING_MAX_ENTRIES    (1u << 15)
#define AVI_RING_OFFSET         AVI_BITS(18, 4)
#define AVI_GA_OFFSET           AVI_BITS(18, 3)     /* its entries are halves */
#define AVI_GA_TAIL_ADDRESS     AVI_BITS(51, 3)

#define AVI_EXCLUSION_ENABLE    AVI_BIT(0)
#define AVI_EXCLUSION_ALLOW     AVI_BIT(1)

#define AVI_HW_ERROR_VALID      AVI_BIT(0)
#define AVI_HW_ERROR_OVERFLOW   AVI_BIT(1)

#define AVI_XT_LOGICAL          AVI_BIT(2)
#define AVI_XT_DEST_LOW         AVI_BITS(31, 8)
#define AVI_XT_VECTOR           AVI_BITS(39, 32)
#define AVI_XT_ARBITRATED       AVI_BIT(40)
#define AVI_XT_DEST_HIGH        AVI_BITS(63, 56)

#define AVI_CONTROL_IOMMU_EN        AVI_BIT(0)
#define AVI_CONTROL_EVENT_LOG_EN    AVI_BIT(2)
#define AVI_CONTROL_EVENT_INT_EN    AVI_BIT(3)
#define AVI_CONTROL_WAIT_INT_EN     AVI_BIT(4)
#define AVI_CONTROL_INV_TIMEOUT     AVI_BITS(7, 5)  /* 10^(n-1) ms, or none */
#define AVI_CONTROL_COHERENT        AVI_BIT(10)
#define AVI_CONTROL_COMMAND_EN      AVI_BIT(12)
#define AVI_CONTROL_BASIC           AVI_BITS(12, 0)
#define AVI_CONTROL_PPR_LOG_EN      AVI_BIT(13)
#define AVI_CONTROL_PPR_INT_EN      AVI_BIT(14)
#define AVI_CONTROL_PPR_EN          AVI_BIT(15)
#define AVI_CONTROL_GT_EN           AVI_BIT(16)
#define AVI_CONTROL_GA_EN           AVI_BIT(17)
#define AVI_CONTROL_GAM_EN          AVI_BITS(27, 25)
#define AVI_CONTROL_GA_LOG_EN       AVI_BIT(28)
#define AVI_CONTROL_GA_INT_EN       AVI_BIT(29)
#define AVI_CONTROL_PRIV_ABORT      AVI_BITS(38, 37)
#define AVI_CONTROL_BLOCK_STOP_MARK AVI_BIT(41)     /* no device sends one */
#define AVI_CONTROL_INT_2K          AVI_BITS(44, 43)
#define AVI_CONTROL_EPH_EN          AVI_BIT(45)
#define AVI_CONTROL_GD_UPDATE_DIS   AVI_BIT(48)
#define AVI_CONTROL_XT_EN           AVI_BIT(50)
#define AVI_CONTROL_INTCAP_XT_EN    AVI_BIT(51)
#define AVI_CONTROL_GA_UPDATE_DIS   AVI_BIT(54)
#define AVI_CONTROL_GCR3_TRP        AVI_BIT(58)
#define AVI_CONTROL_IRT_CACHE_DIS   AVI_BIT(59)

#define AVI_STATUS_EVENT_OVERFLOW   AVI_BIT(0)
#define AVI_STATUS_EVENT_INT        AVI_BIT(1)
#define AVI_STATUS_WAIT_INT         AVI_BIT(2)
#define AVI_STATUS_EVENT_RUN        AVI_BIT(3)
#define AVI_STATUS_COMMAND_RUN      AVI_BIT(4)
#define AVI_STATUS_PPR_OVERFLOW     AVI_BIT(5)
#define AVI_STATUS_PPR_INT          AVI_BIT(6)
#define AVI_STATUS_PPR_RUN          AVI_BIT(7)
#define AVI_STATUS_GA_RUN           AVI_BIT(8)
#define AVI_STATUS_GA_OVERFLOW      AVI_BIT(9)
#define AVI_STATUS_GA_INT           AVI_BIT(10)

#define AVI_EFR_PREF    AVI_BIT(0)
#define AVI_EFR_PPR     AVI_BIT(1)
#define AVI_EFR_XT      AVI_BIT(2)
#define AVI_EFR_NX      AVI_BIT(3)
#define AVI_EFR_GT      AVI_BIT(4)
#define AVI_EFR_IA      AVI_BIT(6)
#define AVI_EFR_GA      AVI_BIT(7)
#define AVI_EFR_HE      AVI_BIT(8)
#define AVI_EFR_PC      AVI_BIT(9)
#define AVI_EFR_HATS    AVI_BITS(11, 10)    /* host levels minus 4 */
#define AVI_EFR_GATS    AVI_BITS(13, 12)    /* guest levels minus 4 */
#define AVI_EFR_GLX     AVI_BITS(15, 14)    /* GCR3 levels minus 1 */
#define AVI_EFR_GAM     AVI_BIT(21)
#define AVI_EFR_PASMAX  AVI_BITS(36, 32)    /* PASID bits minus 1 */
#define AVI_EFR_US      AVI_BIT(37)
#define AVI_EFR_GIO     AVI_BIT(48)
#define AVI_EFR_HA      AVI_BIT(49)
#define AVI_EFR_EPH     AVI_BIT(50)
#define AVI_EFR_HD      AVI_BIT(52)
#define AVI_EFR_GD_DIS  AVI_BIT(53)
#define AVI_EFR_GA_DIS  AVI_BIT(61)

#define AVI_EFR2_GCR3_TRP   AVI_BIT(3)
#define AVI_EFR2_INT_2K     AVI_BIT(8)
#define AVI_EFR2_HT_IGNORE  AVI_BIT(11)

#define AVI_BASE_LEVELS 4   /* what 0 means in HATS, GATS and a DTE */
#define AVI_PASID_BITS  20

/* Performance counters */
#define AVI_PC_CONFIG_COUNTERS  AVI_BITS(10, 7)
#define AVI_PC_CONFIG_BANKS     AVI_BITS(17, 12)
#define AVI_PC_OFFSET_REGISTER  AVI_BITS(7, 3)
#define AVI_PC_OFFSET_COUNTER   AVI_BITS(11, 8)
#define AVI_PC_OFFSET_BANK      AVI_BITS(17, 12)
#define AVI_PC_COUNT            AVI_BITS(47, 0)
#define AVI_PC_SOURCE           AVI_BITS(7, 0)
#define AVI_PC_MATCH_VALUE      AVI_BITS(19, 0)
#define AVI_PC_MATCH_ENABLE     AVI_BIT(31)
#define AVI_PC_MATCH_MASK       AVI_BITS(51, 32)

/* Device table entry */
#define AVI_DTE_WORDS           4
#define AVI_DTE0_V              AVI_BIT(0)
#define AVI_DTE0_TV             AVI_BIT(1)
#define AVI_DTE0_HAD            AVI_BITS(8, 7)
#define AVI_DTE0_MODE           AVI_BITS(11, 9)
#define AVI_DTE0_PPR            AVI_BIT(52)
#define AVI_DTE0_GPRP           AVI_BIT(53)
#define AVI_DTE0_GIOV           AVI_BIT(54)
#define AVI_DTE0_GV             AVI_BIT(55)
#define AVI_DTE0_GLX            AVI_BITS(57, 56)
#define AVI_DTE0_GCR3_14_12     AVI_BITS(60, 58)
#define AVI_DTE0_IR             AVI_BIT(61)
#define AVI_DTE0_IW             AVI_BIT(62)
#define AVI_DTE0_MBZ            (AVI_BITS(6, 2) | AVI_BIT(63))
#define AVI_DTE1_DOMAIN         AVI_BITS(15, 0)
#define AVI_DTE1_GCR3_30_15     AVI_BITS(31, 16)
#define AVI_DTE1_IOTLB          AVI_BIT(32)
#define AVI_DTE1_SE             AVI_BIT(33)
#define AVI_DTE1_SA             AVI_BIT(34)
#define AVI_DTE1_IO_CONTROL     AVI_BITS(36, 35)
#define AVI_DTE1_EX             AVI_BIT(39)
#define AVI_DTE1_GCR3_51_31     AVI_BITS(63, 43)
#define AVI_DTE2_IV             AVI_BIT(0)
#define AVI_DTE2_INT_ORDER      AVI_BITS(4, 1)
#define AVI_DTE2_IG             AVI_BIT(5)
#define AVI_DTE2_INT_TABLE      AVI_BITS(51, 6)
#define AVI_DTE2_GUEST_MODE     AVI_BITS(55, 54)
#define AVI_DTE2_INIT_PASS      AVI_BIT(56)
#define AVI_DTE2_EXTINT_PASS    AVI_BIT(57)
#define AVI_DTE2_NMI_PASS       AVI_BIT(58)
#define AVI_DTE2_INT_CONTROL    AVI_BITS(61, 60)
/* These include the fields of features that the model lacks. */
#define AVI_DTE1_MBZ            AVI_BIT(42)
#define AVI_DTE2_MBZ            (AVI_BITS(53, 52) | AVI_BIT(59))
#define AVI_DTE3_MBZ            UINT64_MAX

enum { AVI_HAD_NONE, AVI_HAD_ACCESSED, AVI_HAD_RESERVED, AVI_HAD_DIRTY };
enum { AVI_INT_ABORT, AVI_INT_PASS, AVI_INT_REMAP, AVI_INT_RESERVED };

#define AVI_GLX_RESERVED        3
#define AVI_IO_CONTROL_RESERVED 3
#define AVI_INT_MAX_ORDER       11

static inline uint64_t avi_gcr3_table(const uint64_t dte[2])
{
    return avi_get(dte[0], AVI_DTE0_GCR3_14_12) << 12 |
           avi_get(dte[1], AVI_DTE1_GCR3_30_15) << 15 |
           avi_get(dte[1], AVI_DTE1_GCR3_51_31) << 31;
}

/* An interrupt message's address and data, and an interrupt table entry */
#define AVI_MSI_ADDRESS_LOGICAL AVI_BIT(2)
#define AVI_MSI_ADDRESS_DEST    AVI_BITS(19, 12)
#define AVI_MSI_INDEX           AVI_BITS(10, 0)
#define AVI_MSI_VECTOR          AVI_BITS(7, 0)
#define AVI_MSI_TYPE            AVI_BITS(10, 8)
#define AVI_MSI_LEVEL           AVI_BIT(15)

enum {
    AVI_MSI_FIXED,
    AVI_MSI_ARBITRATED,
    AVI_MSI_SMI,
    AVI_MSI_NMI = 4,
    AVI_MSI_INIT,
    AVI_MSI_EXTINT = 7,
};

#define AVI_IRTE0_REMAP_EN      AVI_BIT(0)
#define AVI_IRTE0_SUPPRESS      AVI_BIT(1)
#define AVI_IRTE0_TYPE          AVI_BITS(4, 2)
#define AVI_IRTE0_REQUEST_EOI   AVI_BIT(5)
#define AVI_IRTE0_LOGICAL       AVI_BIT(6)
#define AVI_IRTE0_GUEST_MODE    AVI_BIT(7)
#define AVI_IRTE0_DEST          AVI_BITS(15, 8)
#define AVI_IRTE0_VECTOR        AVI_BITS(23, 16)    /* 32-bit entries */
#define AVI_IRTE0_XT_DEST_LOW   AVI_BITS(31, 8)
#define AVI_IRTE1_VECTOR        AVI_BITS(7, 0)
#define AVI_IRTE1_XT_DEST_HIGH  AVI_BITS(63, 56)

/* A 128-bit entry in guest mode has these too. */
#define AVI_IRTE0_WANTS_LOG     AVI_BIT(2)
#define AVI_IRTE0_IS_RUNNING    AVI_BIT(6)
#define AVI_IRTE0_TAG           AVI_BITS(63, 32)
#define AVI_IRTE1_APIC_PAGE     AVI_ADDRESS
/* Hardware reads these anew for each interrupt. */
#define AVI_IRTE0_UNCACHED \
    (AVI_IRTE0_WANTS_LOG | AVI_IRTE0_IS_RUNNING | AVI_IRTE0_XT_DEST_LOW | \
     AVI_IRTE0_TAG)
#define AVI_IRTE1_UNCACHED      AVI_IRTE1_XT_DEST_HIGH

/* In a virtual APIC's page: a 32-bit register of requests in each 16 bytes */
#define AVI_APIC_REQUESTS       0x200

/* An entry of the guest virtual APIC's log */
#define AVI_GA_TAG              AVI_BITS(31, 0)
#define AVI_GA_DEVICE           AVI_BITS(47, 32)
#define AVI_GA_CODE             AVI_BITS(63, 60)
#define AVI_GA_NOT_RUNNING      1

/* Bits that host and guest entries have in common */
#define AVI_ENTRY_PRESENT       AVI_BIT(0)
#define AVI_ENTRY_ACCESSED      AVI_BIT(5)
#define AVI_ENTRY_DIRTY         AVI_BIT(6)

/* Host (v1) table entry */
#define AVI_HOST_NEXT_LEVEL     AVI_BITS(11, 9)
#define AVI_HOST_UNTRANSLATED   AVI_BIT(59)
#define AVI_HOST_COHERENT       AVI_BIT(60)
#define AVI_HOST_IR             AVI_BIT(61)
#define AVI_HOST_IW             AVI_BIT(62)
#define AVI_HOST_DIRECTORY_MBZ  AVI_BITS(60, 52)
#define AVI_HOST_LEAF_MBZ       AVI_BITS(58, 52)
#define AVI_HOST_SIZED_LEAF     7   /* a NextLevel */
#define AVI_HOST_MAX_LEVELS     6

/* Guest (v2) table entry, which is the CPU's */
#define AVI_GUEST_WRITE         AVI_BIT(1)
#define AVI_GUEST_USER          AVI_BIT(2)
#define AVI_GUEST_LARGE         AVI_BIT(7)
#define AVI_GUEST_LARGE_PAT     AVI_BIT(12)
#define AVI_GUEST_KEY           AVI_BITS(62, 59)
#define AVI_GUEST_NX            AVI_BIT(63)
#define AVI_GUEST_TOP_MBZ       AVI_BITS(8, 7)      /* levels 4 and 5 */
#define AVI_GUEST_MAX_LEVELS    5

static inline bool avi_guest_is_leaf(uint64_t entry, unsigned level)
{
    return level == 1 || (level <= 3 && (entry & AVI_GUEST_LARGE));
}

static inline uint64_t avi_guest_reserved(uint64_t entry, unsigned level)
{
    if (avi_guest_is_leaf(entry, level)) {
        return avi_offset_mask(avi_level_shift(level)) & AVI_ADDRESS &
               ~AVI_GUEST_LARGE_PAT;
    }
    return level > 3 ? AVI_GUEST_TOP_MBZ : 0;
}

#define AVI_GCR3_MBZ    (AVI_BITS(2, 1) | AVI_BITS(11, 5) | AVI_BITS(63, 52))

/* Commands */
typedef enum AviOpcode {
    AVI_COMPLETION_WAIT = 1,
    AVI_INVALIDATE_DEVTAB_ENTRY,
    AVI_INVALIDATE_IOMMU_PAGES,
    AVI_INVALIDATE_IOTLB_PAGES,
    AVI_INVALIDATE_INTERRUPT_TABLE,
    AVI_PREFETCH_IOMMU_PAGES,
    AVI_COMPLETE_PPR_REQUEST,
    AVI_INVALIDATE_IOMMU_ALL,
} AviOpcode;

#define AVI_CMD0_OPCODE         AVI_BITS(63, 60)
#define AVI_CMD0_DEVICE         AVI_BITS(15, 0)
#define AVI_CMD0_PASID          AVI_BITS(51, 32)    /* prefetch, complete */
#define AVI_CMD1_SIZE           AVI_BIT(0)
#define AVI_CMD1_PDE            AVI_BIT(1)
#define AVI_CMD1_GN             AVI_BIT(2)
#define AVI_CMD1_ADDRESS        AVI_BITS(63, 12)

#define AVI_WAIT0_STORE         AVI_BIT(0)
#define AVI_WAIT0_INTERRUPT     AVI_BIT(1)
#define AVI_WAIT0_FENCE         AVI_BIT(2)
#define AVI_WAIT0_ADDRESS       AVI_BITS(51, 3)
#define AVI_PAGES0_PASID        AVI_BITS(19, 0)
#define AVI_PAGES0_DOMAIN       AVI_BITS(47, 32)
#define AVI_IOTLB0_PASID_15_8   AVI_BITS(23, 16)
#define AVI_IOTLB0_QUEUE        AVI_BITS(47, 24)    /* MaxPend, QueueID */
#define AVI_IOTLB0_PASID_7_0    AVI_BITS(55, 48)
#define AVI_IOTLB0_PASID_19_16  AVI_BITS(59, 56)
#define AVI_PREFETCH0_COUNT     AVI_BITS(31, 24)
#define AVI_PREFETCH1_INVAL     AVI_BIT(4)
#define AVI_COMPLETE1_GROUP     AVI_BITS(40, 32)
#define AVI_COMPLETE1_RESPONSE  AVI_BITS(47, 44)

/* Events; quadword 1 is an address */
typedef enum AviEventCode {
    AVI_ILLEGAL_DEV_TABLE_ENTRY = 1,
    AVI_IO_PAGE_FAULT,
    AVI_DEV_TAB_HARDWARE_ERROR,
    AVI_PAGE_TAB_HARDWARE_ERROR,
    AVI_ILLEGAL_COMMAND_ERROR,
    AVI_COMMAND_HARDWARE_ERROR,
    AVI_IOTLB_INV_TIMEOUT,
    AVI_INVALID_DEVICE_REQUEST,
    AVI_INVALID_PPR_REQUEST,
} AviEventCode;

#define AVI_EVENT0_DEVICE       AVI_BITS(15, 0)
#define AVI_EVENT0_PASID_19_16  AVI_BITS(19, 16)
#define AVI_EVENT0_DOMAIN       AVI_BITS(47, 32)    /* or PASID 15:0 */
#define AVI_EVENT0_FLAGS        AVI_BITS(59, 48)
#define AVI_EVENT0_CODE         AVI_BITS(63, 60)

/* Within AVI_EVENT0_FLAGS, so as Linux prints them */
#define AVI_FLAG_GN             AVI_BIT(0)
#define AVI_FLAG_NX             AVI_BIT(1)
#define AVI_FLAG_US             AVI_BIT(2)
#define AVI_FLAG_I              AVI_BIT(3)
#define AVI_FLAG_PR             AVI_BIT(4)
#define AVI_FLAG_RW             AVI_BIT(5)
#define AVI_FLAG_PE             AVI_BIT(6)
#define AVI_FLAG_RZ             AVI_BIT(7)
#define AVI_FLAG_TR             AVI_BIT(8)
#define AVI_FLAG_TYPE           AVI_BITS(11, 9)
#define AVI_FLAG_REQUEST_US     AVI_BIT(1)          /* INVALID_DEVICE_REQUEST */
#define AVI_FLAG_PPR_GN         AVI_BIT(9)          /* INVALID_PPR_REQUEST */

/* PPR log entry; quadword 1 is a page address */
#define AVI_PPR0_DEVICE         AVI_BITS(15, 0)
#define AVI_PPR0_PASID_15_0     AVI_BITS(31, 16)
#define AVI_PPR0_GROUP          AVI_BITS(40, 32)
#define AVI_PPR0_LAST           AVI_BIT(41)
#define AVI_PPR0_PASID_19_16    AVI_BITS(45, 42)
#define AVI_PPR0_EXECUTE        AVI_BIT(49)
#define AVI_PPR0_READ           AVI_BIT(50)
#define AVI_PPR0_WRITE          AVI_BIT(53)
#define AVI_PPR0_USER           AVI_BIT(54)
#define AVI_PPR0_GN             AVI_BIT(56)
#define AVI_PPR0_CODE           AVI_BITS(63, 60)
#define AVI_PPR_PAGE_REQUEST    1

#endif
