//! Every reason to wait, and what each means for the orb.

mod words;

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;

use super::*;
use crate::wire::{EtcdVersion, KubeVersion, Section};

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    RevisionRejected(CommitId),
    RecordsBehind,
    Destroyed,
    Restoring(String),
    BackupMissing(String),
    PoolPaused(PoolName),
    PausedOnBastion,
    ShrinkUnconfirmed {
        leaving: usize,
        sizes: BTreeMap<PoolName, usize>,
    },
    UnknownTarget {
        request: RequestId,
        name: String,
    },
    IsEndpoint(RequestId, MachineName),
    NoWayBack {
        wanted: KubeVersion,
        running: KubeVersion,
    },
    NeedsCgroupV2(KubeVersion),
    NeedsContainerd2(KubeVersion),
    NeedsEtcd {
        running: EtcdVersion,
        first: EtcdVersion,
        wanted: EtcdVersion,
    },
    RolledBack(MachineName, String),

    Unreachable(Doubt),
    Unfit(String),
    Wiped,
    NotReady,
    NodeMissing,
    NotServing,
    VoterDown,
    ApiUnknown(Doubt),
    EtcdUnknown(Doubt),
    ProviderUnknown(ProviderName, Doubt),
    Stray,
    Job(String),
    Failed {
        action: String,
        error: String,
    },

    NoSpare {
        pool: PoolName,
        missing: usize,
        quarantined: Vec<MachineName>,
    },
    NotKnownEmpty {
        host: MachineName,
        obstacle: String,
    },
    WouldLockOut(IpAddr),
    RulesCondemned(MachineName, String),
    NoWitness,
    Canary(MachineName),
    Lagging(Section, MachineName),
    NoEndpointYet,
    EndpointMoved {
        from: String,
        to: String,
    },
    NotEstablished,
    HopUnderWay(KubeVersion),
    NotPreparedFor(KubeVersion, MachineName),
    Substitute(PoolName),
    /// With the first few of the machines that are out.
    Budget {
        pool: PoolName,
        limit: usize,
        unavailable: Vec<MachineName>,
    },
    NoBudget(PoolName),
    Rolling(PoolName),
    Window(Timestamp),
    ZoneTurn(Zone),
    PoolsFirst(PoolName, MachineName),
    SettingsNotShared,
    TooManyUnwell {
        pool: PoolName,
        limit: usize,
    },
    SubstitutesFail(PoolName),
    RepairBackoff(Timestamp),
    ControlPlaneTurn(MachineName),
    Quorum(String),
    OnlyApiServer,
    EvictionRefused(String),
    UnmanagedPod(Pod),
    EmptyDir(Pod),
    DrainGivenUp(String),
    PodsTerminating(Pod),
    Proof(Proof),
    NeedsForget(Doubt),
    Dependency {
        plugin: PluginName,
        on: PluginName,
    },
    PluginUnhealthy {
        plugin: PluginName,
        ailment: String,
    },
    PluginsDropped(Vec<PluginName>),
    UninstallWaits {
        plugin: PluginName,
        on: PluginName,
    },
}

impl Reason {
    pub fn of(action: &Action, failure: &Failure) -> Self {
        let error = failure.error.clone();
        match action {
            Action::Node(_, NodeAction::Evict { .. }) => Self::EvictionRefused(error),
            _ => Self::Failed { action: action.to_string(), error },
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed { .. } | Self::EvictionRefused(_))
    }

    pub fn holds_up_a_drain(&self) -> bool {
        matches!(
            self,
            Self::EvictionRefused(_)
                | Self::UnmanagedPod(_)
                | Self::EmptyDir(_)
                | Self::PodsTerminating(_)
        )
    }

    /// Reported once, however many machines it holds up.
    pub fn is_cluster_wide(&self) -> bool {
        matches!(
            self,
            Self::RevisionRejected(_)
                | Self::PoolPaused(_)
                | Self::ApiUnknown(_)
                | Self::EtcdUnknown(_)
                | Self::ProviderUnknown(..)
                | Self::NotKnownEmpty { .. }
                | Self::NotEstablished
                | Self::NotPreparedFor(..)
                | Self::HopUnderWay(_)
                | Self::RolledBack(..)
                | Self::RulesCondemned(..)
                | Self::NoBudget(_)
                | Self::Rolling(_)
                | Self::Window(_)
                | Self::PoolsFirst(..)
                | Self::SettingsNotShared
                | Self::TooManyUnwell { .. }
                | Self::SubstitutesFail(_)
        )
    }

    pub fn outlook(&self) -> Outlook {
        use Reason::*;
        match self {
            RevisionRejected(_)
            | RecordsBehind
            | BackupMissing(_)
            | ShrinkUnconfirmed { .. }
            | UnknownTarget { .. }
            | IsEndpoint(..)
            | NoWayBack { .. }
            | NeedsCgroupV2(_)
            | NeedsContainerd2(_)
            | NeedsEtcd { .. }
            | RolledBack(..)
            | RulesCondemned(..)
            | NoBudget(_)
            | SubstitutesFail(_)
            | DrainGivenUp(_)
            | Unreachable(Doubt::KeyChanged(_))
            | Unfit(_)
            | Wiped
            | Stray
            | EndpointMoved { .. }
            | PluginsDropped(_)
            | WouldLockOut(_) => Outlook::NeedsPerson,
            Unreachable(_)
            | NotReady
            | NodeMissing
            | NotServing
            | VoterDown
            | ApiUnknown(_)
            | EtcdUnknown(_)
            | ProviderUnknown(..)
            | TooManyUnwell { .. }
            | PluginUnhealthy { .. }
            | RepairBackoff(_) => Outlook::Ailing,
            Failed { .. }
            | NoSpare { .. }
            | NotKnownEmpty { .. }
            | NoWitness
            | Canary(_)
            | Quorum(_)
            | OnlyApiServer
            | EvictionRefused(_)
            | UnmanagedPod(_)
            | EmptyDir(_)
            | PodsTerminating(_)
            | Proof(_)
            | NeedsForget(_) => Outlook::Soon,
            Job(_)
            | Restoring(_)
            | Lagging(..)
            | NoEndpointYet
            | NotEstablished
            | HopUnderWay(_)
            | NotPreparedFor(..)
            | Substitute(_)
            | Budget { .. }
            | Rolling(_)
            | Window(_)
            | ZoneTurn(_)
            | PoolsFirst(..)
            | SettingsNotShared
            | ControlPlaneTurn(_)
            | UninstallWaits { .. }
            | Dependency { .. } => Outlook::Queued,
            PoolPaused(_) | PausedOnBastion | Destroyed => Outlook::Paused,
        }
    }

    /// The first read of something new is a moment away, and not worth a report.
    pub fn is_fleeting(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(Doubt::NotReadYet)
                | Self::NeedsForget(Doubt::NotReadYet)
                | Self::ApiUnknown(Doubt::NotReadYet)
                | Self::EtcdUnknown(Doubt::NotReadYet)
                | Self::ProviderUnknown(_, Doubt::NotReadYet)
        )
    }
}
