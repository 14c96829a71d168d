//! Why a SQL probe learnt nothing, and what that says about the instance.

use std::fmt;

use tnsgate_routing::report::Reading;

/// Starting, stopping, mounted, or with no instance running.
const CLOSED: &[u32] =
    &[1014, 1033, 1034, 1089, 1090, 1092, 1109, 1507, 12526, 12527, 12528, 27101];
/// Killed, logged off, over a profile's limit, or cut off.
const SESSION_LOST: &[u32] =
    &[28, 31, 603, 1012, 1041, 2392, 2393, 2396, 2399, 3113, 3114, 3135, 12537, 12570, 16456];
const UNKNOWN_SERVICE: &[u32] = &[12505, 12514];
const UNKNOWN_INSTANCE: u32 = 12521;

#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    /// An ORA number from the database or its listener, and the text that goes with it.
    Oracle(u32, String),
    Silent,
    Other(String),
}

/// Which names in its request a logon has shown to be spelt right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Known {
    Nothing,
    Service,
    Instance,
}

impl Fault {
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::Other(crate::probe::printable(&cause.to_string()))
    }

    pub fn refused(code: u32) -> Self {
        let meaning = match code {
            UNKNOWN_INSTANCE => "the listener knows no INSTANCE_NAME like this instance's name",
            _ if UNKNOWN_SERVICE.contains(&code) => {
                "the listener does not know the probe's service"
            }
            _ => "the listener refused the probe",
        };
        Self::Oracle(code, format!("ORA-{code:05}: {meaning}"))
    }

    pub fn says_closed(&self) -> bool {
        matches!(self, Self::Oracle(code, _) if CLOSED.contains(code))
    }

    pub fn ends_session(&self) -> bool {
        !matches!(self, Self::Oracle(code, _) if !SESSION_LOST.contains(code)) || self.says_closed()
    }

    /// `Closed` stops new connections, so a misspelt name must never lead to it.
    pub fn reading(&self, known: Known) -> Reading {
        let is_closed = match self {
            Self::Oracle(UNKNOWN_INSTANCE, _) => known == Known::Instance,
            Self::Oracle(code, _) if UNKNOWN_SERVICE.contains(code) => known >= Known::Service,
            _ => self.says_closed(),
        };
        if is_closed {
            Reading::Closed(self.to_string())
        } else {
            Reading::Failed(self.to_string())
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oracle(_, text) | Self::Other(text) => f.write_str(text),
            Self::Silent => f.write_str("no answer"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certain_evidence_closes() {
        let closes =
            |code, known| matches!(Fault::refused(code).reading(known), Reading::Closed(_));
        assert!(closes(1033, Known::Nothing) && closes(12528, Known::Nothing));
        assert!(!closes(12514, Known::Nothing) && closes(12514, Known::Service));
        assert!(!closes(12521, Known::Service) && closes(12521, Known::Instance));
        assert!([1017, 28001, 12516, 3113, 942].iter().all(|code| !closes(*code, Known::Instance)));
    }
}
