//! The programs' array of flows, mapped into this process.
#![expect(unsafe_code, reason = "memory shared with the kernel")]

use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, BorrowedFd};

use memmap2::{MmapOptions, MmapRaw};
use tnsgate_abi::Flow;

pub struct Flows(MmapRaw);

impl Flows {
    /// `array` is a mappable BPF array of `len` flows.
    pub fn map(array: BorrowedFd, len: usize) -> io::Result<Self> {
        MmapOptions::new().len(len * size_of::<Flow>()).map_raw(array.as_raw_fd()).map(Self)
    }
}

impl Deref for Flows {
    type Target = [Flow];

    fn deref(&self) -> &[Flow] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`. A flow is all atomics,
        // valid whatever the kernel writes, and a multiple of the array's 8-byte stride.
        unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<Flow>())
        }
    }
}
