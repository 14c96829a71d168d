//! Which sessions the cuts of a table reach.

use std::time::Duration;

use foldhash::HashMap;

use crate::feed::Cut;

/// By the service's name in lower case.
#[derive(Debug, Default)]
pub struct Cuts(HashMap<Option<String>, Vec<Cut>>);

impl Cuts {
    pub fn new<'c>(cuts: impl IntoIterator<Item = &'c Cut>) -> Self {
        let mut by_service: HashMap<_, Vec<_>> = HashMap::default();
        for cut in cuts {
            by_service
                .entry(cut.service.as_ref().map(|name| name.to_ascii_lowercase()))
                .or_default()
                .push(cut.clone());
        }
        Self(by_service)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one that reaches the youngest sessions there. Where a redirect has hidden the instance,
    /// only a cut of the whole database does.
    pub fn widest(
        &self,
        service: Option<&str>,
        database: &str,
        instance: Option<&str>,
    ) -> Option<&Cut> {
        let own = service.and_then(|name| self.0.get(&Some(name.to_ascii_lowercase())));
        let all = own.into_iter().chain(self.0.get(&None)).flatten();
        all.filter(|cut| cut.scope.covers(database, instance))
            .max_by_key(|cut| cut.before.unwrap_or(Duration::MAX))
    }
}
