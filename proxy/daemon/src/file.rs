//! Reading the configuration file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tnsgate_routing::Config;
use tnsgate_routing::config::{self, Finding, MAX_FILE_SIZE};

pub const DEFAULT_PATH: &str = "/etc/tnsgate/tnsgate.toml";

const MAX_WARNINGS: usize = 20;

pub fn load(path: &Path) -> Result<Config> {
    let mut config = Config::parse(&read(path)?).with_context(|| path.display().to_string())?;
    let named = config.anchor(directory_of(path));
    let missing = named.iter().filter(|file| matches!(file.try_exists(), Ok(false)));
    config.warnings.extend(
        missing.map(|file| Finding {
            line: None,
            message: format!("{} does not exist", file.display()),
        }),
    );
    Ok(config)
}

/// A running proxy can be found even while the rest of its file is being edited and wrong.
pub fn state_dir(path: &Path) -> Result<PathBuf> {
    Ok(directory_of(path)
        .join(config::state_dir(&read(path)?).with_context(|| path.display().to_string())?))
}

pub fn warnings(path: &Path, config: &Config) -> impl Iterator<Item = String> {
    let more = config.warnings.len().saturating_sub(MAX_WARNINGS);
    let first = config.warnings.iter().take(MAX_WARNINGS).map(ToString::to_string);
    let shown = first.chain((more > 0).then(|| format!("and {more} more")));
    shown.map(move |warning| format!("warning: {}: {warning}", path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}; --config names the file", path.display()))?;
    Ok(bytes)
}

/// A relative path means the same wherever the command is run.
fn directory_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
