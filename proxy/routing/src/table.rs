//! The routing table: names to routes. Built whole from the file and swapped whole.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tnsgate_tns::{Request, ora};

use crate::config::{Config, Limits, MAX_NAME_LEN, Mode, NetworkName, Placement, Protocol, Role};
use crate::route::Tiers;
use crate::{Candidate, Endpoint, HostPort, Instance, Route, Selection, placement};

/// Keyed by lower-case name.
type Routes = HashMap<Box<[u8]>, Arc<Route>>;
type Endpoints = HashMap<(HostPort, Protocol), Arc<Endpoint>>;

#[derive(Debug)]
pub struct Table {
    /// Counts from 1 with each reload.
    pub version: u64,
    pub limits: Limits,
    services: Routes,
    sids: Routes,
    /// Every instance, in the file's order.
    instances: Vec<Candidate>,
    endpoints: Endpoints,
    redirect_targets: HashSet<HostPort>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoRoute {
    #[error("the client named no service or SID")]
    Unnamed,
    #[error("unknown service")]
    UnknownService,
    #[error("no database has the role and region that the service needs")]
    Unplaced,
    #[error("no instance has this SID")]
    UnknownSid,
    #[error("several databases have an instance with this SID")]
    AmbiguousSid,
    #[error("the service does not run on an instance of this name")]
    UnknownInstance,
}

impl NoRoute {
    pub fn ora(self) -> u32 {
        match self {
            Self::Unnamed => ora::NO_SERVICE_NAMED,
            Self::UnknownService | Self::Unplaced => ora::UNKNOWN_SERVICE,
            Self::UnknownSid | Self::AmbiguousSid => ora::UNKNOWN_SID,
            Self::UnknownInstance => ora::UNKNOWN_INSTANCE,
        }
    }
}

impl Table {
    /// Session counts, health and resolved addresses carry over from `previous`.
    pub fn build(config: &Config, previous: Option<&Self>) -> Self {
        let mut builder = Builder::new(config, previous);
        let mut placed: HashMap<&Placement, Tiers> = HashMap::default();
        let mut redirected: HashSet<&Placement> = HashSet::default();
        let mut services = Routes::default();
        for service in &config.services {
            let tiers = placed
                .entry(&service.placement)
                .or_insert_with(|| builder.tiers(&service.placement));
            let route = Arc::new(Route::new(
                Some(service.name.clone()),
                service.mode,
                tiers.clone(),
                service.network_name.clone(),
            ));
            services.extend(service.names().map(|name| (name.into_bytes().into(), route.clone())));
            redirected.extend((service.mode == Mode::Redirect).then_some(&service.placement));
        }
        let redirect_targets = redirected
            .into_iter()
            .flat_map(|placement| placed[placement].iter().flatten())
            .map(|candidate| candidate.endpoint.address.clone())
            .collect();
        let (sids, instances) = builder.sids_and_instances();
        Self {
            version: previous.map_or(1, |previous| previous.version + 1),
            limits: config.limits.clone(),
            services,
            sids,
            instances,
            endpoints: builder.endpoints,
            redirect_targets,
        }
    }

    /// `default_service` is the listener's, for clients that name neither service nor SID.
    pub fn select<'r>(
        &'r self,
        request: &Request<'r>,
        default_service: Option<&str>,
    ) -> Result<Selection<'r>, NoRoute> {
        let (routes, name, unknown, empty) =
            match (request.service, request.sid, default_service.map(str::as_bytes)) {
                (Some(service), ..) | (None, None, Some(service)) => {
                    (&self.services, service, NoRoute::UnknownService, NoRoute::Unplaced)
                }
                (None, Some(sid), _) => {
                    (&self.sids, sid, NoRoute::UnknownSid, NoRoute::AmbiguousSid)
                }
                (None, None, None) => return Err(NoRoute::Unnamed),
            };
        let mut room = [0; MAX_NAME_LEN];
        let lower = room.get_mut(..name.len()).ok_or(unknown)?;
        lower.copy_from_slice(name);
        lower.make_ascii_lowercase();
        let route = routes.get(&*lower).ok_or(unknown)?;
        if route.tiers.is_empty() {
            return Err(empty);
        }
        let selection = Selection::new(route, request.instance);
        if selection.is_empty() { Err(NoRoute::UnknownInstance) } else { Ok(selection) }
    }

    pub fn instances(&self) -> &[Candidate] {
        &self.instances
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.endpoints.values()
    }

    /// Whether only a probe can tell how it is: no client is sent to one that is down, and
    /// redirected clients do not report back.
    pub fn needs_probe(&self, endpoint: &Endpoint) -> bool {
        !endpoint.is_up() || self.redirect_targets.contains(&endpoint.address)
    }
}

struct Builder<'c> {
    config: &'c Config,
    previous: Option<&'c Table>,
    /// By database.
    instances: Vec<Vec<Arc<Instance>>>,
    endpoints: Endpoints,
}

impl<'c> Builder<'c> {
    fn new(config: &'c Config, previous: Option<&'c Table>) -> Self {
        let known: HashMap<_, _> = previous
            .iter()
            .flat_map(|table| &table.instances)
            .map(|Candidate { instance, .. }| {
                ((instance.database.as_str(), instance.name.as_str()), instance)
            })
            .collect();
        let instance = |database: &str, name: &str| match known.get(&(database, name)) {
            Some(instance) => Arc::clone(instance),
            None => Arc::new(Instance::new(database, name)),
        };
        let instances = config
            .databases
            .iter()
            .map(|database| {
                database.instances.iter().map(|(name, _)| instance(&database.name, name)).collect()
            })
            .collect();
        Self { config, previous, instances, endpoints: Endpoints::default() }
    }

    fn tiers(&mut self, placement: &Placement) -> Tiers {
        let tiers = placement::tiers(self.config, placement).into_iter();
        tiers
            .map(|tier| {
                tier.into_iter()
                    .flat_map(|database| {
                        self.candidates(database, placement.port, placement.protocol)
                    })
                    .collect()
            })
            .collect()
    }

    fn candidates(
        &mut self,
        database: usize,
        port: Option<u16>,
        protocol: Protocol,
    ) -> Vec<Candidate> {
        let addresses =
            self.config.databases[database].instances.iter().map(|(_, address)| address);
        let candidates = addresses.zip(&self.instances[database]).map(|(address, instance)| {
            let key =
                (HostPort { port: port.unwrap_or(address.port), ..address.clone() }, protocol);
            let endpoint = self.endpoints.entry(key).or_insert_with_key(|key| {
                let known = self.previous.and_then(|table| table.endpoints.get(key)).cloned();
                known.unwrap_or_else(|| Arc::new(Endpoint::new(key.0.clone(), protocol)))
            });
            Candidate {
                instance: instance.clone(),
                endpoint: endpoint.clone(),
                role: self.config.databases[database].role,
            }
        });
        candidates.collect()
    }

    fn sids_and_instances(&mut self) -> (Routes, Vec<Candidate>) {
        let mut named: HashMap<String, Vec<_>> = HashMap::default();
        let mut instances = Vec::new();
        for (index, database) in self.config.databases.iter().enumerate() {
            for candidate in self.candidates(index, None, Protocol::Tns) {
                instances.push(candidate.clone());
                named
                    .entry(candidate.instance.name.to_ascii_lowercase())
                    .or_default()
                    .push((database, candidate));
            }
        }
        let sids = named.into_iter().map(|(sid, mut holders)| {
            // Data Guard gives a standby its primary's SID, and such a client means the primary.
            if holders.len() > 1
                && holders.iter().all(|(database, _)| database.pool == holders[0].0.pool)
            {
                holders.retain(|(database, _)| database.role == Role::Primary);
            }
            let only = holders.pop().filter(|_| holders.is_empty());
            let tiers = only.into_iter().map(|(_, candidate)| vec![candidate]).collect();
            (
                sid.into_bytes().into(),
                Arc::new(Route::new(None, Mode::Relay, tiers, NetworkName::AsSent)),
            )
        });
        (sids.collect(), instances)
    }
}
