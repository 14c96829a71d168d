//! A database that real drivers can log in to.

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};

use tnsgate_loadgen::process::Process;

use crate::tools::python;

pub struct StandIn {
    pub address: SocketAddr,
    _process: Process,
}

impl StandIn {
    pub fn start(name: &str) -> Self {
        let (output, writer) = io::pipe().unwrap();
        let process = Process::spawn(python("standin.py").arg(name).stdout(writer)).unwrap();
        let port = BufReader::new(output).lines().next().expect("the stand-in ended").unwrap();
        Self { address: (Ipv4Addr::LOCALHOST, port.parse().unwrap()).into(), _process: process }
    }
}
