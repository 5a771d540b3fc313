# SPDX-License-Identifier: GPL-2.0-or-later
"""What Linux and Xen say of AMD-Vi, apart from its events and features."""

import re
from dataclasses import dataclass
from functools import cache

from amdvi_lab.text.pasted import squeezed, wrappable


@dataclass(frozen=True)
class Notice:
    headline: str  # It can name the fields of its message, and {device}.
    cause: str = ""  # empty for a message that every healthy boot may have


# The characters that each variable part of a message can have
FIELDS = {"range": r"\[\]()0-9a-fx, ", "page": "0-9a-fx", "option": r"\w=.,:@+-"}
FIELD = re.compile(rf"\{{({'|'.join(FIELDS)})\}}")

TIME_OUT = Notice(
    "A completion wait did not finish in time, so the flushes before it may not have happened.",
    "the ring has halted on an illegal command, or a device does not answer its ATS invalidation, "
    "as when it is asleep or has left the bus; look for an event nearby",
)
OVERFLOW = Notice(
    "A log of the IOMMU's overflowed, so some events or page requests are missing.",
    "a device faults faster than the driver reads the log",
)
NO_REMAPPING = Notice(
    "Interrupts are not remapped, so VFIO refuses devices.",
    "the firmware's IVRS table leaves out an IOAPIC or gives it a wrong ID; "
    "Linux's ivrs_ioapic= overrides that",
)
XEN_IOAPIC = Notice(
    "Xen found an IOAPIC missing from the IVRS table, or wrong there, and will not use the IOMMU.",
    "a firmware bug; Xen's ivrs_ioapic[ID]= overrides the table",
)
UNSAFE_INTERRUPTS = Notice(
    "VFIO refused {device}, since its interrupts are not remapped.",
    "remapping is off on the command line, or the firmware's IVRS table leaves out an IOAPIC",
)
NO_IOMMU = Notice(
    "The driver could not set up the IOMMU, so DMA is not translated and passthrough cannot work.",
    "it rejected the firmware's IVRS table, or the hardware did not answer; see the lines before",
)
BAD_TABLE = Notice(
    "The firmware's IVRS table is damaged, or has an entry that this driver does not know.",
    "a firmware bug, or a kernel that is older than the machine",
)
UNUSABLE_RANGE = Notice(
    "Xen rejected the IVRS table, since it cannot reserve the page {page} of an IVMD block.",
    "a firmware bug: the block covers memory that the memory map gives as usable RAM",
)
DIFFERENT_FEATURES = Notice(
    "The features in the IVRS table differ from an IOMMU's register, or between IOMMUs.",
    "a firmware bug; Linux goes by the table, and uses only what all IOMMUs have",
)

# By the text that identifies each in a log. If two match at one place, the first one counts.
NOTICES = {
    # At run time
    "Completion-Wait loop timed out": TIME_OUT,
    "completion wait taking too long": TIME_OUT,
    "ComWaitInt bit did not assert": TIME_OUT,
    "Command buffer timeout": Notice(
        "The command ring stayed full, so a command was never queued.", TIME_OUT.cause
    ),
    "log restarting": OVERFLOW,
    "event log overflow": OVERFLOW,
    "Device not attached to domain properly": Notice(
        "There was a fault from {device} while it was attached to no domain.",
        "it did DMA before Linux had set it up, or after it was detached",
    ),
    # VFIO
    "Firmware has requested this device have a 1:1 IOMMU mapping": Notice(
        "Linux refused to hand {device} to VFIO, since it has a range that must stay mapped 1:1.",
        "an IVMD block in the firmware's IVRS table covers the device; its IOMMU group's "
        "reserved_regions shows the range as `direct`",
    ),
    "No interrupt remapping support. Use the module param": UNSAFE_INTERRUPTS,
    "MSI interrupts are not secure": UNSAFE_INTERRUPTS,
    # The command line
    "AMD-Vi: Unknown option - 'on'": Notice(
        "The option amd_iommu=on does nothing, and is harmless.",
        "it is from a guide; Linux has no such option, and uses the IOMMU if firmware enables it",
    ),
    "AMD-Vi: Unknown option - 'pt'": Notice(
        "The option amd_iommu=pt does nothing.", "iommu=pt was meant"
    ),
    "AMD-Vi: Unknown option - '{option}'": Notice(
        "The option amd_iommu={option} is not known, and does nothing.",
        "it is misspelt, or this kernel is too old for it",
    ),
    "Invalid command line: ivrs_": Notice(
        "Linux ignored an ivrs_ option that it could not parse.",
        "the form is as in ivrs_ioapic=4@0000:00:14.0, or in old kernels ivrs_ioapic[4]=00:14.0",
    ),
    # The firmware's table
    "not in IVRS table": NO_REMAPPING,
    "No southbridge IOAPIC found": NO_REMAPPING,
    "Disabling interrupt remapping": NO_REMAPPING,
    "No southbridge IO-APIC found": XEN_IOAPIC,
    "no information for IO-APIC": XEN_IOAPIC,
    "IVHD Error: Invalid IO-APIC": XEN_IOAPIC,
    "IVMD: {range} is not (entirely) in reserved memory": Notice(
        "An IVMD block, for {range}, lies outside reserved memory.",
        "a firmware bug: the IVRS table asks to keep that range mapped for a device, "
        "but the memory map does not reserve it",
    ),
    "IVMD: page at {page} can't be converted": UNUSABLE_RANGE,
    "IVMD: page at {page} couldn't be reserved": UNUSABLE_RANGE,
    "IVRS invalid checksum": BAD_TABLE,
    "IVRS table error": BAD_TABLE,
    "Unsupported IVHD type": BAD_TABLE,
    "Invalid IVHD device type": BAD_TABLE,
    "No ACPI device matched UID": Notice(
        "The IVRS table names an ACPI device by a UID that no device has.",
        "a firmware bug; Linux's ivrs_acpihid= overrides the table",
    ),
    "EFR mismatch": DIFFERENT_FEATURES,
    "Found inconsistent EFR": DIFFERENT_FEATURES,
    # Setting up
    "AMD-Vi: Error initialization": NO_IOMMU,
    "Failed to initialize IOMMU Hardware": NO_IOMMU,
    "AMD-Vi: IOMMU not found": Notice(
        "Xen found no IOMMU.", "it is off in the firmware's settings, so there is no IVRS table"
    ),
    "but we are not in kdump mode": Notice(
        "The IOMMU was already translating when Linux started, and Linux set it up anew.",
        "firmware protects DMA before the boot, or the last kernel left it on for kexec",
    ),
    "Failed to copy DEV table from previous kernel": Notice(
        "Linux did not take over the device table that was in use, so DMA in flight may fault.",
        "this is no crash kernel, or the earlier table has another size or lies above 4 GiB",
    ),
    "Unable to read/write to IOMMU perf counter": Notice(
        "The IOMMU's performance counters failed Linux's test. Translation is not affected.",
        "some Ryzens keep the counters powered down until they are used",
    ),
    # A healthy boot
    "AMD-Vi: Found IOMMU": Notice("Linux found an IOMMU."),
    "global IVHD EFR:0x0,": Notice("The IVRS table has no copy of the features."),
    "AMD-Vi: Interrupt remapping enabled": Notice("Interrupts are remapped, as VFIO needs."),
    "AMD-Vi: X2APIC enabled": Notice("Remapped interrupts can have x2APIC destinations."),
    "AMD-Vi: Virtual APIC enabled": Notice("Interrupts can go straight to a guest's virtual APIC."),
    "IOMMU performance counters supported": Notice("The IOMMU has performance counters."),
    "Lazy IO/TLB flushing enabled": Notice("The DMA API flushes lazily, some time after an unmap."),
    "Using strict mode due to virtualization": Notice(
        "The IOMMU says that it is emulated, so the DMA API flushes at each unmap."
    ),
    "V2 page table enabled": Notice("The DMA API uses guest (v2) page tables."),
    "AMD IOMMUv2 functionality not available": Notice(
        "The module amd_iommu_v2 found no IOMMU with PASIDs. Passthrough does not need them."
    ),
}


@cache
def pattern_for(words: str) -> str:
    """Finds a key of NOTICES in cleaned text, with a group for each of its fields."""
    parts = FIELD.split(words)
    parts[::2] = map(wrappable, parts[::2])
    parts[1::2] = (rf"((?:\n?[{FIELDS[name]}]){{1,48}}?)" for name in parts[1::2])
    return r"\s*".join(parts)


def read_notice(message: str, device: str | None) -> Notice | None:
    """The notice that `message` is, with its headline filled in."""
    for words, notice in NOTICES.items():
        if match := re.fullmatch(pattern_for(words), message):
            fields = dict(zip(FIELD.findall(words), map(squeezed, match.groups()), strict=True))
            fields["device"] = f"device {device}" if device else "a device"
            return Notice(notice.headline.format(**fields), notice.cause)
    return None
