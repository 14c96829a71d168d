//! The kernel's route map: an entry for each service and instance that has a session in the kernel.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use slab::Slab;
use tnsgate_control::proxy::Place;
use tnsgate_loader::{Route, SharedArray};

pub struct RouteMap {
    array: SharedArray<Route>,
    slots: RefCell<Slab<()>>,
    entries: RefCell<HashMap<Place, Weak<RouteEntry>>>,
}

/// Its slot is free again once the last session that has used it ends.
pub struct RouteEntry {
    map: Rc<RouteMap>,
    place: Place,
    pub(super) slot: usize,
}

impl RouteMap {
    pub fn new(array: SharedArray<Route>) -> Rc<Self> {
        Rc::new(Self { array, slots: RefCell::default(), entries: RefCell::default() })
    }

    /// `None` when the map is full.
    pub fn entry(self: &Rc<Self>, place: Place) -> Option<Rc<RouteEntry>> {
        let (mut slots, mut entries) = (self.slots.borrow_mut(), self.entries.borrow_mut());
        if let Some(entry) = entries.get(&place).and_then(Weak::upgrade) {
            return Some(entry);
        }
        self.array.get(slots.vacant_key())?.reset();
        let entry =
            Rc::new(RouteEntry { map: self.clone(), place: place.clone(), slot: slots.insert(()) });
        entries.insert(place, Rc::downgrade(&entry));
        Some(entry)
    }
}

impl RouteEntry {
    /// No cut is ever taken back.
    pub fn mirror(&self, may_use_kernel: bool, cut_before: Option<Duration>) {
        let route = &self.map.array[self.slot];
        route.user_only.set(!may_use_kernel);
        route
            .cut_before
            .set(route.cut_before.get().max(cut_before.unwrap_or_default().as_nanos() as u64));
    }

    pub fn redirected(&self) -> u64 {
        self.map.array[self.slot].redirected.get()
    }
}

impl Drop for RouteEntry {
    fn drop(&mut self) {
        self.map.slots.borrow_mut().remove(self.slot);
        self.map.entries.borrow_mut().remove(&self.place);
    }
}
