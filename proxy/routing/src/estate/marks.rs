//! Values that hold everywhere, for a database or for an instance. The narrowest one counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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

    /// Whether one value holds throughout `path`.
    pub fn is_uniform(&self, path: &[&str]) -> bool {
        let node = path.iter().try_fold(self, |node, name| node.within.get(*name));
        node.is_none_or(|node| node.within.is_empty())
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
