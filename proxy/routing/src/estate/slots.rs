//! Cardinality, among databases or among one database's instances: each preferred one has a slot,
//! and whoever takes a slot over keeps it.

use super::memory::Moves;
use crate::config::Lists;

pub struct Slots<'l> {
    lists: &'l Lists,
    /// In the order of the preferred list.
    pub holders: Vec<usize>,
}

impl<'l> Slots<'l> {
    /// Moves that the lists no longer allow are forgotten.
    pub fn recall<'k>(
        lists: &'l Lists,
        moves: Option<&Moves>,
        key: impl Fn(usize) -> &'k str,
    ) -> Self {
        let mut slots = Self { lists, holders: lists.preferred.clone() };
        let Some(moves) = moves.filter(|moves| !moves.is_empty()) else { return slots };
        for holder in &mut slots.holders {
            let stand_in = moves.get(key(*holder));
            *holder = stand_in
                .and_then(|name| lists.all().find(|index| key(*index) == name))
                .unwrap_or(*holder);
        }
        // A stand-in that has been made preferred goes to its own slot.
        while let Some(slot) = (0..slots.holders.len()).find(|slot| slots.is_doubled_guest(*slot)) {
            slots.holders[slot] = lists.preferred[slot];
        }
        slots
    }

    fn is_doubled_guest(&self, slot: usize) -> bool {
        let holder = self.holders[slot];
        holder != self.lists.preferred[slot]
            && self.holders.iter().filter(|other| **other == holder).count() > 1
    }

    pub fn moves<'k>(&self, key: impl Fn(usize) -> &'k str) -> Moves {
        let pairs = self.lists.preferred.iter().zip(&self.holders);
        let moved = pairs.filter(|(preferred, holder)| preferred != holder);
        moved.map(|(preferred, holder)| (key(*preferred).into(), key(*holder).into())).collect()
    }

    pub fn lists(&self) -> &'l Lists {
        self.lists
    }

    pub fn holds(&self, index: usize) -> bool {
        self.holders.contains(&index)
    }

    /// The best one without a slot: preferred before available, and then the nearest. One with no
    /// `distance` will not do.
    pub fn spare(&self, distance: impl Fn(usize) -> Option<u8>) -> Option<usize> {
        let idle = self.lists.all().enumerate().filter(|(_, index)| !self.holds(*index));
        let ranked = idle.filter_map(|(position, index)| {
            Some(((position >= self.lists.preferred.len(), distance(index)?), index))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, index)| index)
    }

    /// Gives the slot of each holder that has `failed` to a spare, and returns those pairs.
    pub fn fill(
        &mut self,
        failed: impl Fn(usize) -> bool,
        distance: impl Fn(usize, usize) -> Option<u8>,
    ) -> Vec<(usize, usize)> {
        let mut moved = Vec::new();
        // Without available ones, every one already holds a slot.
        for slot in (0..self.holders.len()).filter(|_| !self.lists.available.is_empty()) {
            let holder = self.holders[slot];
            if let Some(spare) =
                failed(holder).then(|| self.spare(|spare| distance(holder, spare))).flatten()
            {
                self.holders[slot] = spare;
                moved.push((holder, spare));
            }
        }
        moved
    }

    pub fn replace(&mut self, from: usize, to: usize) {
        self.holders.iter_mut().filter(|holder| **holder == from).for_each(|holder| *holder = to);
    }
}
