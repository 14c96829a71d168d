//! Whether a database or PDB is open for what its role does.

use tnsgate_routing::config::Role;

use super::printable;

pub fn role(text: &str) -> Result<Role, String> {
    text.parse().map_err(|_| format!("\"{}\" is no role that serves clients", printable(text)))
}

pub fn is_open(role: Role, open_mode: &str) -> Result<bool, String> {
    match open_mode.trim().to_ascii_lowercase().replace(['_', '-'], " ").as_str() {
        "read write" => Ok(true),
        "read only" | "read only with apply" => {
            Ok(!matches!(role, Role::Primary | Role::SnapshotStandby))
        }
        "mounted" | "migrate" => Ok(false),
        _ => Err(format!("\"{}\" is no open mode", printable(open_mode))),
    }
}
