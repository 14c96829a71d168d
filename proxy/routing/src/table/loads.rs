//! The loads reported for one service. They lie side by side, because a selection reads them all.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::{ArcSwapOption, Guard};

use crate::Candidate;
use crate::report::Load;

/// By rising instance number. Only one thread may write.
#[derive(Debug, Default)]
pub struct ServiceLoads(ArcSwapOption<Vec<Slot>>);

#[derive(Debug, Default)]
struct Slot {
    number: u32,
    /// It holds while this is its instance's count of reports.
    report: AtomicU32,
    /// The bits of an `f32`, as is the next.
    goodness: AtomicU32,
    step: AtomicU32,
    /// Connections sent there since the report.
    sent: AtomicU32,
}

pub struct Snapshot(Guard<Option<Arc<Vec<Slot>>>>);

impl ServiceLoads {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.load())
    }

    /// As part of the instance's latest report.
    pub fn set(&self, candidate: &Candidate, load: Load) {
        let old = self.snapshot();
        if let Err(at) = old.position(candidate) {
            let mut slots: Vec<_> = old.slots().iter().map(Slot::copy).collect();
            slots.insert(at, Slot { number: candidate.number, ..Slot::default() });
            self.0.store(Some(slots.into()));
        }
        let new = self.snapshot();
        let Ok(at) = new.position(candidate) else { return };
        let slot = &new.slots()[at];
        slot.goodness.store(load.goodness.to_bits(), Relaxed);
        slot.step.store(if load.delta > 0.0 { load.delta } else { 1.0 }.to_bits(), Relaxed);
        slot.sent.store(0, Relaxed);
        slot.report.store(candidate.instance.reports.load(Relaxed), Relaxed);
    }
}

impl Snapshot {
    /// The load with what has been sent there since, and the rise for one more connection.
    pub fn of(&self, candidate: &Candidate) -> Option<(f32, f32)> {
        let slot = self.current(candidate)?;
        let [goodness, step] =
            [&slot.goodness, &slot.step].map(|bits| f32::from_bits(bits.load(Relaxed)));
        Some((goodness + step * slot.sent.load(Relaxed) as f32, step))
    }

    pub fn note_sent(&self, candidate: &Candidate) {
        if let Some(slot) = self.current(candidate) {
            slot.sent.fetch_add(1, Relaxed);
        }
    }

    fn current(&self, candidate: &Candidate) -> Option<&Slot> {
        let slot = &self.slots()[self.position(candidate).ok()?];
        (slot.report.load(Relaxed) == candidate.instance.reports.load(Relaxed)).then_some(slot)
    }

    fn position(&self, candidate: &Candidate) -> Result<usize, usize> {
        self.slots().binary_search_by_key(&candidate.number, |slot| slot.number)
    }

    fn slots(&self) -> &[Slot] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl Slot {
    fn copy(&self) -> Self {
        let [report, goodness, step, sent] = [&self.report, &self.goodness, &self.step, &self.sent]
            .map(|field| field.load(Relaxed).into());
        Self { number: self.number, report, goodness, step, sent }
    }
}
