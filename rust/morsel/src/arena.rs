// SPDX-License-Identifier: MIT
//! Memory that either this process or its devices have, never both.

use std::cell::Cell;
use std::io::{Error, ErrorKind, Result};
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::AtomicU64;

use crate::domain::{Device, Mapping};
use crate::memory::{Morsel, Mount};
use crate::sys;

const PAGE: usize = 4096;

/// A morsel that is mounted here and mapped for a device, and handed out in pieces.
///
/// Nothing else can mount or evict it. A child of `fork` shares it, and must not use it.
///
/// Dropping it ends every loan that did not come back. A device may still use such an IOVA, so the
/// arena's IOVAs then stay taken, and lead to no other memory, until the domain's last device is
/// closed. The same goes for shared words.
pub struct Arena<'device> {
    mapping: ManuallyDrop<Mapping<'device>>,
    morsel: Morsel,
    mount: Mount,
    size: usize,
    used: Cell<usize>,
    common: Common,
}

/// What all buffers of an arena point at. Drivers copy buffers often, so those stay small.
struct Common {
    /// How many of them are lent or shared.
    loans: Cell<usize>,
    /// What to add to an address in the mount to get its IOVA.
    to_iova: u64,
}

impl<'device> Arena<'device> {
    /// Of `size` zeroed bytes, all present.
    pub fn new(device: &'device Device<'_>, size: usize) -> Result<Self> {
        let morsel = Morsel::holding(size)?;
        morsel.populate(0, size)?;
        let mount = morsel.mount()?;
        let mapping = ManuallyDrop::new(device.map_at_unexposed_iovas(&morsel)?);
        let to_iova = mapping.iova().wrapping_sub(mount.start as u64);
        let common = Common { loans: Cell::new(0), to_iova };
        Ok(Self { mapping, morsel, mount, size, used: Cell::new(0), common })
    }

    /// The next piece. One whose size is a power of two is aligned to that, up to a page.
    pub fn buffer(&self, size: u32) -> Result<Buffer<'_>> {
        let alignment = (size as usize).next_power_of_two().clamp(8, PAGE);
        let offset = (self.used.get() + alignment - 1) & !(alignment - 1);
        let end = offset + size as usize;
        let start = NonNull::new(self.mount.start.wrapping_add(offset))
            .filter(|_| end <= self.size)
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the arena is used up"))?;

        self.used.set(end);
        Ok(Buffer { start, length: size, capacity: size, common: &self.common })
    }
}

impl Drop for Arena<'_> {
    fn drop(&mut self) {
        if self.common.loans.get() == 0 {
            // SAFETY: Nothing uses the mapping after this.
            unsafe { ManuallyDrop::drop(&mut self.mapping) };
        } else {
            // The empty morsel stays mapped. A single page cannot be evicted, and stays with it.
            self.morsel.evict_with(0, self.morsel.size(), sys::FORCE).ok();
        }
    }
}

/// Bytes that only this process uses.
pub struct Buffer<'arena> {
    start: NonNull<u8>,
    length: u32,
    capacity: u32,
    common: &'arena Common,
}

impl<'arena> Buffer<'arena> {
    #[inline]
    fn iova(&self) -> u64 {
        self.common.to_iova.wrapping_add(self.start.as_ptr() as u64)
    }

    /// Keeps the content. Panics beyond the size that the buffer was made with.
    #[inline]
    pub fn set_len(&mut self, length: u32) {
        assert!(length <= self.capacity);
        self.length = length;
    }

    /// Hands all of it to the devices, whatever its length.
    #[inline]
    pub fn lend(self) -> Loan<'arena> {
        self.common.loans.set(self.common.loans.get() + 1);
        Loan(self)
    }

    /// Hands it to both sides for good, as for a ring of descriptors.
    pub fn share(self) -> SharedWords<'arena> {
        let count = self.capacity as usize / 8;
        self.common.loans.set(self.common.loans.get() + 1);
        SharedWords {
            // SAFETY: The bytes were ours alone, and a buffer is aligned to 8 at least.
            words: unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), count) },
            iova: self.iova(),
        }
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: No other buffer has these bytes, and no device has been lent them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.length as usize) }
    }
}

impl DerefMut for Buffer<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: As for `deref`.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.length as usize) }
    }
}

/// A buffer that a device may be reading or writing.
pub struct Loan<'arena>(Buffer<'arena>);

impl<'arena> Loan<'arena> {
    /// Where the device finds it.
    #[inline]
    pub fn iova(&self) -> u64 {
        self.0.iova()
    }

    /// Takes the buffer back.
    ///
    /// # Safety
    ///
    /// No device will touch it again, and this thread has seen that with an acquiring load.
    #[inline]
    pub unsafe fn reclaim(self) -> Buffer<'arena> {
        self.0.common.loans.set(self.0.common.loans.get() - 1);
        self.0
    }

    /// Takes the buffer back, and lends `next` in its place.
    ///
    /// # Safety
    ///
    /// As for `reclaim`.
    #[inline]
    pub unsafe fn exchange(&mut self, next: Buffer<'arena>) -> Buffer<'arena> {
        if ptr::eq(self.0.common, next.common) {
            mem::replace(&mut self.0, next)
        } else {
            // SAFETY: The caller has promised it.
            unsafe { mem::replace(self, next.lend()).reclaim() }
        }
    }
}

/// Words that this process and its devices both use.
#[derive(Clone, Copy)]
pub struct SharedWords<'arena> {
    /// What the device takes for addresses here is up to whoever points it at them.
    pub words: &'arena [AtomicU64],
    /// Of the first.
    pub iova: u64,
}
