//! Property tests that repeat exactly and write no files.

use proptest::test_runner::{Config, RngSeed};

pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1521), failure_persistence: None, ..Config::default() }
}
