//! What the kernel knows of the proxy's process.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use aya::maps::{HashMap, Map, MapData, MapType};
use tnsgate_loadgen::process::field;

pub fn resident_kb(pid: u32) -> Result<u64> {
    field(&fs::read_to_string(format!("/proc/{pid}/status"))?, "RssAnon:").context("no RssAnon")
}

/// A socket leaves the socket maps by closing, so descriptors account for those.
pub fn flows_in_maps(pid: u32) -> Result<usize> {
    let hashes =
        descriptions(pid)?.filter(|info| field(info, "map_type:") == Some(MapType::Hash as u64));
    let ids: BTreeSet<_> = hashes.filter_map(|info| field(&info, "map_id:")).collect();
    let len = |id: u64| {
        Ok(HashMap::<_, u64, u32>::try_from(Map::HashMap(MapData::from_id(id as u32)?))?
            .keys()
            .count())
    };
    ids.into_iter().map(len).sum()
}

pub fn ring_submissions(pid: u32) -> Result<u64> {
    Ok(descriptions(pid)?.filter_map(|info| field(&info, "SqHead:")).sum())
}

fn descriptions(pid: u32) -> Result<impl Iterator<Item = String>> {
    Ok(fs::read_dir(format!("/proc/{pid}/fdinfo"))?
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok()))
}
