//! Host names to addresses. The system resolver blocks, so it runs on threads of its own.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tnsgate_routing::HostPort;
use tokio::sync::{Semaphore, oneshot};

/// How long an answer is believed before it is asked for again.
pub const REFRESH: Duration = Duration::from_secs(30);
const MAX_LOOKUPS: usize = 32;
const MAX_CACHED: usize = 16_384;
const MAX_ADDRESSES: usize = 8;

#[derive(Clone)]
pub struct Resolver {
    cache: Arc<Mutex<Cache>>,
    lookups: Arc<Semaphore>,
}

type Cache = HashMap<String, (Vec<IpAddr>, Instant)>;

impl Default for Resolver {
    fn default() -> Self {
        Self { cache: Arc::default(), lookups: Semaphore::new(MAX_LOOKUPS).into() }
    }
}

impl Resolver {
    /// Waits only for a name never seen. An old answer serves while a new one is fetched.
    pub async fn cached(&self, address: &HostPort) -> io::Result<Vec<SocketAddr>> {
        let known = self.cache().get_mut(&address.host).map(|(ips, asked)| {
            let stale = asked.elapsed() > REFRESH;
            if stale {
                *asked = Instant::now();
            }
            (with_port(ips, address.port), stale)
        });
        let Some((addresses, stale)) = known else { return self.fresh(address).await };
        if stale {
            let (resolver, address) = (self.clone(), address.clone());
            tokio::task::spawn_local(async move { resolver.fresh(&address).await });
        }
        Ok(addresses)
    }

    pub async fn fresh(&self, address: &HostPort) -> io::Result<Vec<SocketAddr>> {
        if let Some(literal) = address.literal() {
            return Ok(vec![literal]);
        }
        let permit = self.lookups.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (resolver, host, (answer, answered)) =
            (self.clone(), address.host.clone(), oneshot::channel());
        // Not the runtime's pool, whose shutdown would wait for a hung lookup.
        std::thread::Builder::new().name("resolve".into()).spawn(move || {
            let _ = answer.send(resolver.look_up(host));
            drop(permit);
        })?;
        Ok(with_port(&answered.await.map_err(io::Error::other)??, address.port))
    }

    fn look_up(&self, host: String) -> io::Result<Vec<IpAddr>> {
        let ips: Vec<_> = (host.as_str(), 0)
            .to_socket_addrs()?
            .map(|address| address.ip())
            .take(MAX_ADDRESSES)
            .collect();
        let mut cache = self.cache();
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(host, (ips.clone(), Instant::now()));
        Ok(ips)
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn with_port(ips: &[IpAddr], port: u16) -> Vec<SocketAddr> {
    ips.iter().map(|ip| SocketAddr::new(*ip, port)).collect()
}
