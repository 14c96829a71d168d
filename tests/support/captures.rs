//! The first packets of real drivers: a header line, then a line of hex for each packet.
#![allow(dead_code, reason = "each user reads a part")]

pub struct Capture {
    header: String,
    pub packets: Vec<Vec<u8>>,
}

impl Capture {
    pub fn parse(file: &str) -> Self {
        let mut lines = file.lines();
        let header = lines.next().unwrap().to_owned();
        Self { header, packets: lines.map(|line| hex::decode(line).unwrap()).collect() }
    }

    pub fn says(&self, words: &str) -> bool {
        self.header.contains(words)
    }

    /// What the header gives as `key=`, unless that is empty.
    pub fn field(&self, key: &str) -> Option<&str> {
        let (_, rest) = self.header.split_once(&format!(" {key}="))?;
        rest.split([';', ' ']).next().filter(|value| !value.is_empty())
    }
}
