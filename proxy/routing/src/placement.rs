//! Which databases may carry a service, by the roles and regions that the file declares.

use crate::config::{Config, Database, Locality, Placement, Role};

/// Indexes of databases, in groups. A group takes connections only while those before it cannot.
pub fn tiers(config: &Config, placement: &Placement) -> Vec<Vec<usize>> {
    let mut tiers = vec![Vec::new(); 4];
    for &index in placement
        .databases
        .as_ref()
        .map_or(&config.pools[&placement.pool], |lists| &lists.preferred)
    {
        if let Some(tier) = tier(config, placement, &config.databases[index]) {
            tiers[tier].push(index);
        }
    }
    tiers.retain(|tier| !tier.is_empty());
    tiers
}

/// A replica in another region comes before the primary in this one.
fn tier(config: &Config, placement: &Placement, database: &Database) -> Option<usize> {
    let by_role = match (placement.role, database.role) {
        // What is written there is thrown away when it turns back into a standby.
        (None, Role::SnapshotStandby) => return None,
        (None, _) => 0,
        (Some(wanted), role) if wanted == role => 0,
        (Some(_), Role::Primary) if placement.failover_primary => 2,
        (Some(_), _) => return None,
    };
    if placement.locality == Locality::Anywhere || database.region == config.region {
        return Some(by_role);
    }
    placement.region_failover.then_some(by_role + 1)
}
