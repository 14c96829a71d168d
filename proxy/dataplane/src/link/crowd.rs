//! How many of a thread's sessions have something to send at once. A crowd shares one wake-up and
//! one system call, and so changes which way of sending is the cheapest.

use std::cell::Cell;

/// From here on user space is cheaper than the sockmap, which wakes a thread for every segment.
const BUSY_CROWD: u32 = 6;
/// Sends for which one such crowd is remembered.
const MEMORY: u32 = 512;
/// After this many sends without company, only one in so many waits to look for any.
const LOOK_EVERY: u32 = 16;

thread_local! {
    static WAITING: Cell<u32> = const { Cell::new(0) };
    /// Since `WAITING` was last 0.
    static JOINED: Cell<u32> = const { Cell::new(0) };
    static ALONE_FOR: Cell<u32> = const { Cell::new(0) };
    static BUSY_FOR: Cell<u32> = const { Cell::new(0) };
}

pub fn is_busy() -> bool {
    BUSY_FOR.get() > 0
}

/// A send that waits for the others of its turn.
pub(super) struct Place(());

impl Place {
    /// `None` if there are probably no others.
    pub fn take() -> Option<Self> {
        let waiting = WAITING.get();
        let (joined, alone_for) = if waiting == 0 {
            (1, ALONE_FOR.get().wrapping_add(1))
        } else {
            (JOINED.get().saturating_add(1), 0)
        };
        JOINED.set(joined);
        ALONE_FOR.set(alone_for);
        BUSY_FOR.set(if joined >= BUSY_CROWD { MEMORY } else { BUSY_FOR.get().saturating_sub(1) });
        // At uneven intervals, or in a steady crowd the look could always fall to the last of a
        // turn.
        let looks = alone_for.wrapping_mul(0x9e37_79b9) < u32::MAX / LOOK_EVERY;
        (alone_for < LOOK_EVERY || looks).then(|| {
            WAITING.set(waiting + 1);
            Self(())
        })
    }

    pub fn crowd(&self) -> u32 {
        JOINED.get()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        WAITING.set(WAITING.get() - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_is_counted_whole_and_forgotten_after_enough_lone_sends() {
        let mut places: Vec<_> = (0..BUSY_CROWD).map(|_| Place::take().unwrap()).collect();
        while let Some(place) = places.pop() {
            assert_eq!(place.crowd(), BUSY_CROWD);
        }
        for _ in 0..MEMORY {
            assert!(is_busy());
            assert!(Place::take().is_none_or(|place| place.crowd() == 1));
        }
        assert!(!is_busy());
    }

    #[test]
    fn lone_sends_seldom_wait_yet_a_new_crowd_is_found() {
        let waited = (0..1000).filter(|_| Place::take().is_some()).count();
        assert!(waited < 100, "{waited}");
        for size in BUSY_CROWD..=4 * LOOK_EVERY {
            (0..MEMORY + size).for_each(|_| drop(Place::take()));
            assert!(!is_busy());
            (0..8).for_each(|_| drop(Vec::from_iter((0..size).map(|_| Place::take()))));
            assert!(is_busy(), "{size}");
        }
    }
}
