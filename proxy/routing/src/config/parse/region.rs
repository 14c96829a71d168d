//! The regions that the file names, and the `[regions.NAME]` sections.

use super::{Reader, subsection};
use crate::config::source::{Item, Result, Section};
use crate::config::{Finding, MAX_REGIONS, Region};

impl Reader {
    pub(super) fn regions(&mut self, top: &Section) -> Result<()> {
        let sections = top.optional("regions", Item::entries)?.unwrap_or_default();
        let headed = sections.iter().map(|item| item.key_as_name().map(str::to_ascii_lowercase));
        let config = &mut self.config;
        let named =
            config.databases.iter().flat_map(|database| &database.region).chain(&config.region);
        for name in named.cloned().map(Ok).chain(headed) {
            config.regions.insert(name?, Region::default());
        }
        if config.regions.len() > MAX_REGIONS {
            return Err(Finding {
                line: None,
                message: format!("the file names more than {MAX_REGIONS} regions"),
            });
        }
        for item in sections {
            let section = subsection(item, &["buddy", "weights"])?;
            let weight = |entry: Item| {
                Ok((self.known_region(entry, entry.key_as_name()?)?, entry.number(0..=1_000_000)?))
            };
            let weights = section.optional("weights", Item::entries)?.unwrap_or_default();
            let region = Region {
                buddy: section.optional("buddy", |item| self.known_region(item, item.name()?))?,
                weights: weights.into_iter().map(weight).collect::<Result<_>>()?,
            };
            self.config.regions.insert(item.key_as_name()?.to_ascii_lowercase(), region);
        }
        Ok(())
    }

    fn known_region(&self, item: Item, name: &str) -> Result<String> {
        let regions = &self.config.regions;
        Some(name.to_ascii_lowercase())
            .filter(|name| regions.contains_key(name))
            .ok_or_else(|| item.unknown("region", name, regions.keys().map(String::as_str)))
    }
}
