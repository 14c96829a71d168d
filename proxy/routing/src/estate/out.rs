//! Why an instance does not serve a service, and what that means for a stand-in.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Out {
    Unlisted,
    /// Available, or preferred and replaced, while the cardinality is met.
    Idle,
    WrongRole,
    Lagging,
    Stopped,
    Disabled,
    Drained,
    Handover,
    Unprobed,
    /// The instance still answers SQL, so its listener may be restarting.
    ListenerAway,
    ListenerDown,
    Closed,
    FanStopped,
    FanFailed,
    NotOffered,
    /// Not offered, and there is a hook to start it.
    Starting,
}

/// In rising order, so that a database is as well as its best instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Absent,
    /// Out on purpose: nothing stands in.
    Held,
    Failed,
    /// Too early to tell.
    Waiting,
    Startable,
    Serving,
}

impl Health {
    pub fn of(out: Option<Out>) -> Self {
        match out {
            None => Self::Serving,
            Some(Out::Starting) => Self::Startable,
            Some(Out::Unprobed | Out::ListenerAway) => Self::Waiting,
            Some(
                Out::WrongRole | Out::Lagging | Out::ListenerDown | Out::Closed | Out::FanFailed,
            ) => Self::Failed,
            Some(Out::Stopped | Out::Disabled | Out::Drained | Out::Handover | Out::FanStopped) => {
                Self::Held
            }
            Some(Out::Unlisted | Out::Idle | Out::NotOffered) => Self::Absent,
        }
    }

    pub fn needs_stand_in(self) -> bool {
        matches!(self, Self::Absent | Self::Failed)
    }

    pub fn can_stand_in(self) -> bool {
        self >= Self::Startable
    }
}

impl Out {
    pub fn is_by_order(self) -> bool {
        matches!(self, Self::Stopped | Self::Disabled | Self::Drained)
    }
}
