//! Simulated clients and databases.

use std::net::SocketAddr;

use serde_json::Value;
use tnsgate_loadgen::{Answer, Client, Database, DatabaseConfig, Failure, Proxy, Target};

use crate::gate::{ANY_PORT, logged};
use crate::packets::description;

pub const SALES: &str = "(SERVICE_NAME=sales)";

pub fn database(name: &str) -> Database {
    database_at(ANY_PORT, name)
}

pub fn database_at(address: SocketAddr, name: &str) -> Database {
    Database::start(address, DatabaseConfig::named(name)).unwrap()
}

pub fn answering(answer: Answer) -> Database {
    Database::start(ANY_PORT, DatabaseConfig { answer, ..DatabaseConfig::named("other") }).unwrap()
}

pub fn connect(address: SocketAddr, connect_data: &str) -> Result<Client, Failure> {
    Client::connect(&Target::descriptor(address, &description(connect_data)))
}

/// The name of the database that answers.
pub fn reach(address: SocketAddr, connect_data: &str) -> Result<String, Failure> {
    let mut client = connect(address, connect_data)?;
    let name = client.database()?;
    client.close().map(|()| name)
}

pub fn reached(name: &str) -> Result<String, Failure> {
    Ok(name.into())
}

pub fn refused(error: u32) -> Result<String, Failure> {
    Err(Failure::Refused(error))
}

/// What each instance tried had to say, from the first log line with that result.
pub fn answers(proxy: &Proxy, result: &str) -> Vec<String> {
    let attempts = logged(proxy, "result", result)["attempts"].take();
    let answer = |attempt: &Value| attempt["answer"].as_str().unwrap().to_owned();
    attempts.as_array().into_iter().flatten().map(answer).collect()
}

/// That field of each instance in the status.
pub fn instances(proxy: &Proxy, field: &str) -> Value {
    let status = proxy.status().unwrap();
    status["instances"].as_array().unwrap().iter().map(|instance| instance[field].clone()).collect()
}
