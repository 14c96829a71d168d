//! Values that hold everywhere, for a database or for an instance. The narrowest one counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::names::Names;

/// A path is empty, a database's name, or that and an instance's; in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marks<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<T>,
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    within: BTreeMap<String, Marks<T>>,
}

impl<T> Default for Marks<T> {
    fn default() -> Self {
        Self { value: None, within: BTreeMap::new() }
    }
}

impl<T: Copy + PartialEq + Default> Marks<T> {
    pub fn is_empty(&self) -> bool {
        self.value.is_none() && self.within.is_empty()
    }

    pub fn get(&self, path: &[&str]) -> T {
        let (mut node, mut value) = (self, self.value);
        for name in path {
            let Some(next) = node.within.get(*name) else { break };
            (node, value) = (next, next.value.or(value));
        }
        value.unwrap_or_default()
    }

    /// Replaces all that was set within `path`.
    pub fn set(&mut self, path: &[&str], value: T) {
        self.set_under(T::default(), path, value);
    }

    fn set_under(&mut self, inherited: T, path: &[&str], value: T) {
        let Some((name, rest)) = path.split_first() else {
            *self = Self { value: (value != inherited).then_some(value), within: BTreeMap::new() };
            return;
        };
        let child = self.within.entry((*name).into()).or_default();
        child.set_under(self.value.unwrap_or(inherited), rest, value);
        if child.is_empty() {
            self.within.remove(*name);
        }
    }

    /// Drops what was set for databases and instances that the file does not have.
    pub fn keep_known(&mut self, names: &Names) {
        self.within.retain(|database, marks| {
            let Some(database) = names.database(database) else { return false };
            marks.within.retain(|instance, _| names.instance(database, instance).is_some());
            !marks.is_empty()
        });
    }

    /// Whether one value holds throughout `path`.
    pub fn is_uniform(&self, path: &[&str]) -> bool {
        let node = path.iter().try_fold(self, |node, name| node.within.get(*name));
        node.is_none_or(|node| node.within.is_empty())
    }

    /// The value at `path`, and then each that was set below it.
    pub fn entries_within<'m>(&'m self, path: &[&'m str]) -> Vec<(Vec<&'m str>, T)> {
        let below = self
            .entries()
            .into_iter()
            .filter(|(entry, _)| entry.len() > path.len() && entry.starts_with(path));
        [(path.to_vec(), self.get(path))].into_iter().chain(below).collect()
    }

    /// Each value that was set, the widest first.
    pub fn entries(&self) -> Vec<(Vec<&str>, T)> {
        let mut entries = Vec::from_iter(self.value.map(|value| (Vec::new(), value)));
        for (name, child) in &self.within {
            let below = child.entries().into_iter();
            entries
                .extend(below.map(|(path, value)| ([&[name.as_str()], &path[..]].concat(), value)));
        }
        entries
    }
}

pub fn borrowed(path: &[String]) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}
