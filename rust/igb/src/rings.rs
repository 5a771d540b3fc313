// SPDX-License-Identifier: MIT
//! A port's first queue in each direction.
//!
//! A descriptor only ever names a loan that its ring holds, and the ring takes a loan back only
//! once the port has marked that descriptor done. All the `unsafe` here rests on those two.

use std::io::Result;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use morsel::{Arena, Bar, Buffer, Loan};

use crate::control::wait_to;

/// How many frames are moved, and later freed, at a time.
pub const BATCH: usize = 32;
pub const DESCRIPTOR_BYTES: u32 = 16;
const LONGEST_FRAME: u32 = 2048;

const RX_CONTROL: usize = 0x0100;
const TX_CONTROL: usize = 0x0400;
const ENABLE: u32 = 1 << 1;
const RX_TAKE_ALL: u32 = 1 << 3 | 1 << 4 | 1 << 15;
const RX_STRIP_CRC: u32 = 1 << 26;
/// A buffer has 2048 bytes, halved this many times.
const RX_HALVINGS_SHIFT: u32 = 16;

const RX_QUEUE: usize = 0xc000;
const TX_QUEUE: usize = 0xe000;
const QUEUE_LOW: usize = 0x00;
const QUEUE_HIGH: usize = 0x04;
const QUEUE_BYTES: usize = 0x08;
const QUEUE_FORMAT: usize = 0x0c;
const QUEUE_HEAD: usize = 0x10;
const QUEUE_TAIL: usize = 0x18;
const QUEUE_CONTROL: usize = 0x28;
const FORMAT_ADVANCED: u32 = 1 << 25;
const QUEUE_ENABLE: u32 = 1 << 25;

const RX_DONE: u64 = 1 << 0;
const RX_END_OF_FRAME: u64 = 1 << 1;
/// Advanced data that ends its frame, gets a CRC, and is reported when sent
const TX_FRAME: u64 = 3 << 20 | 1 << 29 | 1 << 24 | 1 << 25 | 1 << 27;
const TX_DONE: u64 = 1 << 32;

/// The last one freed is the next one used, so that few are in use at all.
pub type Pool<'a> = Vec<Buffer<'a>>;

struct Ring<'a> {
    bar: Bar<'a>,
    queue: usize,
    /// Two for each descriptor. The port writes its answer over the second.
    words: &'a [AtomicU64],
    mask: usize,
    next: usize,
}

impl<'a> Ring<'a> {
    /// The port must have been reset, so that it is idle and its head and tail are zero.
    fn open(bar: Bar<'a>, queue: usize, arena: &'a Arena, entries: u32) -> Result<Self> {
        assert!(entries.is_power_of_two());
        let shared = arena.buffer(entries * DESCRIPTOR_BYTES)?.share();
        let ring = Self { bar, queue, words: shared.words, mask: entries as usize - 1, next: 0 };

        ring.switch(0)?;
        // SAFETY: The ring is shared for good, and the port owns none of its descriptors yet.
        unsafe {
            bar.write(queue + QUEUE_LOW, shared.iova as u32);
            bar.write(queue + QUEUE_HIGH, (shared.iova >> 32) as u32);
            bar.write(queue + QUEUE_BYTES, entries * DESCRIPTOR_BYTES);
            if queue == RX_QUEUE {
                bar.write(queue + QUEUE_FORMAT, FORMAT_ADVANCED);
            }
        }
        ring.switch(QUEUE_ENABLE)?;
        Ok(ring)
    }

    /// The bit reads back as written once the queue has followed.
    fn switch(&self, state: u32) -> Result<()> {
        let register = self.queue + QUEUE_CONTROL;
        let control = || self.bar.read(register);
        // SAFETY: The queue is empty.
        unsafe { self.bar.write(register, control() & !QUEUE_ENABLE | state) };
        wait_to("switch a queue on or off", || control() & QUEUE_ENABLE == state)
    }

    #[inline]
    fn descriptor(&self, index: usize) -> &'a [AtomicU64] {
        let first = 2 * (index & self.mask);
        // SAFETY: There are `mask` + 1 descriptors.
        unsafe { self.words.get_unchecked(first..first + 2) }
    }

    #[inline]
    fn describe_next(&mut self, loan: &Loan, word: u64) {
        let descriptor = self.descriptor(self.next);
        descriptor[0].store(loan.iova(), Relaxed);
        descriptor[1].store(word, Relaxed);
        self.next = (self.next + 1) & self.mask;
    }

    /// # Safety
    ///
    /// Each descriptor from the head up to `tail` names a loan.
    #[inline]
    unsafe fn hand_over(&self, tail: usize) {
        self.bar.write(self.queue + QUEUE_TAIL, (tail & self.mask) as u32);
    }
}

pub struct Receiver<'a> {
    ring: Ring<'a>,
    /// One for each descriptor
    loans: Vec<Loan<'a>>,
    is_in_long_frame: bool,
    /// Frames dropped, since no buffer holds them
    pub too_long: u64,
}

impl<'a> Receiver<'a> {
    /// `size` is a power of two from 256. No buffer that it is given later may be smaller.
    pub fn open(bar: Bar<'a>, arena: &'a Arena, entries: u32, size: u32) -> Result<Self> {
        let mut ring = Ring::open(bar, RX_QUEUE, arena, entries)?;
        let loans = (0..entries).map(|_| Ok(arena.buffer(size)?.lend()));
        let loans = loans.collect::<Result<Vec<_>>>()?;
        loans.iter().for_each(|loan| ring.describe_next(loan, 0));

        let halvings = (LONGEST_FRAME / size.min(LONGEST_FRAME)).trailing_zeros();
        let control = ENABLE | RX_TAKE_ALL | RX_STRIP_CRC | halvings << RX_HALVINGS_SHIFT;
        // SAFETY: Every descriptor names a loan, of at least the size that the port is told.
        unsafe {
            ring.hand_over(ring.mask);
            bar.write(RX_CONTROL, control);
        }
        Ok(Self { ring, loans, is_in_long_frame: false, too_long: 0 })
    }

    /// Gives `take` at most `most` frames, and returns how many.
    #[inline]
    pub fn receive(
        &mut self,
        pool: &mut Pool<'a>,
        most: usize,
        mut take: impl FnMut(Buffer<'a>),
    ) -> usize {
        let (ring, mut taken) = (&mut self.ring, 0);
        let first = ring.next;

        for _ in 0..most {
            let word = ring.descriptor(ring.next)[1].load(Acquire);
            if word & RX_DONE == 0 {
                break;
            }

            let loan = &mut self.loans[ring.next];
            if word & RX_END_OF_FRAME == 0 || self.is_in_long_frame {
                self.is_in_long_frame = word & RX_END_OF_FRAME == 0;
                self.too_long += u64::from(!self.is_in_long_frame);
                ring.describe_next(loan, 0);
            } else if let Some(fresh) = pool.pop() {
                // SAFETY: Its descriptor was done.
                let mut frame = unsafe { loan.exchange(fresh) };
                ring.describe_next(loan, 0);
                frame.set_len((word >> 32 & 0xffff) as u32);
                take(frame);
                taken += 1;
            } else {
                break;
            }
        }

        if ring.next != first {
            // SAFETY: Every descriptor names a loan.
            unsafe { ring.hand_over(ring.next.wrapping_sub(1)) };
        }
        taken
    }
}

pub struct Sender<'a> {
    ring: Ring<'a>,
    /// One for each descriptor; present from `oldest` up to `ring.next`
    loans: Box<[Option<Loan<'a>>]>,
    /// A multiple of BATCH
    oldest: usize,
}

impl<'a> Sender<'a> {
    pub fn open(bar: Bar<'a>, arena: &'a Arena, entries: u32) -> Result<Self> {
        let ring = Ring::open(bar, TX_QUEUE, arena, entries)?;
        // SAFETY: The queue is empty.
        unsafe { bar.write(TX_CONTROL, bar.read(TX_CONTROL) | ENABLE) };
        Ok(Self { ring, loans: (0..entries).map(|_| None).collect(), oldest: 0 })
    }

    #[inline]
    fn in_flight(&self) -> usize {
        self.ring.next.wrapping_sub(self.oldest) & self.ring.mask
    }

    /// How many more frames it would take. It frees what has been sent, a batch at a time.
    #[inline]
    pub fn room(&mut self, pool: &mut Pool<'a>) -> usize {
        while self.in_flight() >= BATCH
            && self.ring.descriptor(self.oldest + BATCH - 1)[1].load(Acquire) & TX_DONE != 0
        {
            let sent = self.loans[self.oldest..][..BATCH].iter_mut();
            // SAFETY: All are in flight. The port sends in order, and the last of them is done.
            pool.extend(sent.map(|loan| unsafe { loan.take().unwrap_unchecked().reclaim() }));
            self.oldest = (self.oldest + BATCH) & self.ring.mask;
        }
        self.ring.mask - self.in_flight()
    }

    /// There must be room. The port learns of it at the next `flush`.
    #[inline]
    pub fn push(&mut self, frame: Buffer<'a>) {
        let (index, length, loan) = (self.ring.next, frame.len() as u64, frame.lend());
        self.ring.describe_next(&loan, TX_FRAME | length | length << 46);
        self.loans[index] = Some(loan);
        assert!(self.ring.next != self.oldest);
    }

    #[inline]
    pub fn flush(&self) {
        // SAFETY: `push` has described a loan in each.
        unsafe { self.ring.hand_over(self.ring.next) };
    }

    pub fn has_sent_all(&self) -> bool {
        self.ring.bar.read(TX_QUEUE + QUEUE_HEAD) as usize == self.ring.next
    }
}
