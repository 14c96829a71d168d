//! A field in shared memory that has one writer.

use core::sync::atomic::AtomicU64;

/// The BPF target has atomics of no other width.
#[repr(transparent)]
#[derive(Debug, Default)]
pub struct Word(AtomicU64);

impl Word {
    #[inline(always)]
    pub fn add(&self, amount: impl Into<u64>) {
        self.set(self.get().wrapping_add(amount.into()));
    }
}

#[cfg(not(target_arch = "bpf"))]
impl Word {
    pub fn get(&self) -> u64 {
        self.0.load(core::sync::atomic::Ordering::Acquire)
    }

    pub fn set(&self, value: impl Into<u64>) {
        self.0.store(value.into(), core::sync::atomic::Ordering::Release);
    }
}

/// Atomic loads and stores need Linux 6.15 here. An aligned plain access cannot tear either.
#[cfg(target_arch = "bpf")]
#[expect(unsafe_code, reason = "memory shared with user space")]
impl Word {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        // SAFETY: the pointer comes from a reference.
        unsafe { self.0.as_ptr().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: impl Into<u64>) {
        // SAFETY: the pointer comes from a reference to a cell.
        unsafe { self.0.as_ptr().write_volatile(value.into()) }
    }
}
