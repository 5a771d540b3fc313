// SPDX-License-Identifier: MIT
//! What the crate must do at run time. These run in a guest, one at a time, on QEMU's edu device.

use std::fs;
use std::io::Result;
use std::os::unix::io::AsFd;
use std::os::unix::net::UnixStream;

use morsel::{Arena, Bar, Device, Domain, Morsel};

const EDU: &str = "0000:00:04.0";
const SOURCE: usize = 0x80;
const DESTINATION: usize = 0x88;
const LENGTH: usize = 0x90;
const COMMAND: usize = 0x98;
const RUN: u32 = 1;
const TO_MEMORY: u32 = 2;
const EDU_BUFFER: u32 = 0x40000;

/// Has edu write 64 zeroes to `iova`, which it does 100 ms later.
///
/// # Safety
///
/// No `Buffer` that is not lent may be at `iova`.
unsafe fn start_write(bar: Bar, iova: u64) {
    bar.write(SOURCE, EDU_BUFFER);
    bar.write(DESTINATION, iova as u32);
    bar.write(LENGTH, 64);
    bar.write(COMMAND, RUN | TO_MEMORY);
}

/// Gives `abandon` a device, and then checks that the next arena is out of reach of the IOVA that
/// it returns. The write is started last, which makes it as late as a slow device's.
fn next_arena_is_spared(size: usize, abandon: impl Fn(&Device) -> Result<u64>) -> Result<()> {
    let domain = Domain::open()?;
    let device = domain.open_device(EDU)?;
    let bar = device.bar(0)?;
    let abandoned = abandon(&device)?;

    let arena = Arena::new(&device, size)?;
    let mut buffer = arena.buffer(64)?;
    buffer.fill(0xaa);
    // SAFETY: The device was given that IOVA, and nobody has said that it is done with it.
    unsafe { start_write(bar, abandoned) };
    while bar.read(COMMAND) & RUN != 0 {}
    assert_eq!(*buffer, [0xaa; 64]);
    Ok(())
}

#[test]
fn loan_ends_with_its_arena() -> Result<()> {
    for size in [4096, 8192] {
        next_arena_is_spared(size, |device| {
            Ok(Arena::new(device, size)?.buffer(64)?.lend().iova())
        })?;
    }
    Ok(())
}

#[test]
fn shared_words_end_with_their_arena() -> Result<()> {
    next_arena_is_spared(8192, |device| Ok(Arena::new(device, 8192)?.buffer(64)?.share().iova))
}

#[test]
fn arena_does_not_follow_a_mapping() -> Result<()> {
    next_arena_is_spared(8192, |device| Ok(device.map(&Morsel::new(1)?)?.iova()))
}

#[test]
fn arena_with_a_loan_frees_its_pages() -> Result<()> {
    let domain = Domain::open()?;
    let device = domain.open_device(EDU)?;
    Arena::new(&device, 1 << 20)?.buffer(64)?.lend();
    assert_eq!(fs::read_to_string("/sys/class/misc/morsel/pages")?, "0\n");
    Ok(())
}

#[test]
fn iovas_are_reused_once_every_loan_is_back() -> Result<()> {
    let domain = Domain::open()?;
    let device = domain.open_device(EDU)?;
    let lend_and_reclaim = || -> Result<u64> {
        let arena = Arena::new(&device, 8192)?;
        let loan = arena.buffer(64)?.lend();
        let iova = loan.iova();
        // SAFETY: No device has been told of it.
        unsafe { loan.reclaim() };
        Ok(iova)
    };
    assert_eq!(lend_and_reclaim()?, lend_and_reclaim()?);
    Ok(())
}

#[test]
fn exchange_moves_a_loan_to_the_arena_of_the_next_buffer() -> Result<()> {
    let domain = Domain::open()?;
    let device = domain.open_device(EDU)?;
    let (first, second) = (Arena::new(&device, 8192)?, Arena::new(&device, 8192)?);
    let mut loan = first.buffer(64)?.lend();
    let first_iova = loan.iova();
    // SAFETY: No device has been told of any of them.
    unsafe {
        loan.exchange(first.buffer(64)?);
        assert_eq!(loan.iova(), first_iova + 64);
        loan.exchange(second.buffer(64)?);
    }
    let lost_iova = loan.iova();
    drop((first, second));

    let later = [Arena::new(&device, 8192)?, Arena::new(&device, 8192)?];
    let iovas = [later[0].buffer(64)?.lend().iova(), later[1].buffer(64)?.lend().iova()];
    assert!(iovas.contains(&first_iova) && !iovas.contains(&lost_iova));
    Ok(())
}

#[test]
fn morsel_is_passed_over_any_open_descriptor() -> Result<()> {
    let (near, far) = UnixStream::pair()?;
    Morsel::new(1)?.send(near.as_fd())?;
    let received: Morsel = Morsel::receive(&far)?;
    assert_eq!(received.size(), 2 << 20);
    Ok(())
}
