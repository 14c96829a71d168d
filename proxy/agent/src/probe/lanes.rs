//! A limit on concurrent work, under which what hangs does not starve what answers.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

/// With work that ends within `T`, at most `width * (T / grace + 2)` run at once.
pub struct Lanes {
    prompt: Semaphore,
    slow: Semaphore,
    grace: Duration,
}

impl Lanes {
    pub fn new(width: usize, grace: Duration) -> Self {
        Self { prompt: Semaphore::new(width), slow: Semaphore::new(width), grace }
    }

    /// Work that hung last time queues with its like. Other work gives up its place when the
    /// grace is over, and runs on.
    pub async fn run<T>(&self, hung_before: bool, work: impl Future<Output = T>) -> T {
        if hung_before {
            let _place = self.slow.acquire().await;
            return work.await;
        }
        let (mut work, place) = (pin!(work), self.prompt.acquire().await);
        let early = timeout(self.grace, &mut work).await;
        drop(place);
        match early {
            Ok(outcome) => outcome,
            Err(_) => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn hung_work_holds_back_only_its_like() {
        let lanes = Lanes::new(1, Duration::from_millis(10));
        let first = tokio::select! {
            biased;
            never = lanes.run(true, pending()) => never,
            never = lanes.run(false, pending()) => never,
            queued = lanes.run(true, async { "slow" }) => queued,
            passed = lanes.run(false, async { "prompt" }) => passed,
        };
        assert_eq!(first, "prompt");
    }
}
