//! Actions: typed, repeatable, and each with a deadline.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::wire::{CredentialsRequest, HostSpec, Section, Setup, SharedPart, Task};

/// Nested by who carries it out. A new sysctl or file is data, not a variant.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Host(MachineName, HostAction),
    Node(MachineName, NodeAction),
    Instance(MachineName, ProviderName, InstanceAction),
    Provider(ProviderName, ProviderAction),
    Etcd(EtcdAction),
    Plugin(PluginName, PluginAction),
}

#[derive(Clone, Debug, PartialEq)]
pub enum HostAction {
    Run(Task),
    /// The executor adds what no plan may hold: a fresh token and, from a control plane's
    /// sponsor, the shared keys.
    Join {
        setup: Setup,
        config: Value,
        sponsor: Option<MachineName>,
        /// Have to be open before anything is changed.
        paths: Vec<Path>,
    },
    /// Applies the firewall once new connections have worked under its rules: one over SSH, and
    /// one along each path that worked before.
    TryFirewall {
        spec: HostSpec,
        paths: Vec<Path>,
        /// The revision under which a failure is reported.
        revision: CommitId,
    },
    /// The executor sends the snapshot ahead, and adds the backup's keys.
    Restore {
        request: RequestId,
        setup: Setup,
        config: String,
        address: IpAddr,
    },
    /// The executor has the sponsor issue the kubelet's stopgap credentials.
    BootstrapKubelet {
        sponsor: MachineName,
        request: CredentialsRequest,
    },
}

/// A TCP connection that the cluster needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub from: MachineName,
    pub to: SocketAddr,
    /// Such as `etcd on cp-a`.
    pub service: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeAction {
    /// Leaves a cordon that is already there as someone else's.
    Cordon,
    /// Lifts only our own cordon.
    Uncordon,
    /// Asks once for each pod. Fails if one is refused.
    Evict {
        pods: Vec<Pod>,
        grace_seconds: Option<u32>,
    },
    Decorate(Decor),
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InstanceAction {
    Create(MachineOrder),
    Destroy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProviderAction {
    Balance(BalancerName, BalancerSpec),
    RemoveBalancer(BalancerName),
    Sweep,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EtcdAction {
    MoveLeader { from: MachineName, to: MemberId },
    RemoveMember { machine: MachineName, id: MemberId },
    Snapshot,
}

/// What an action occupies. Each subject has one action at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Machine(MachineName),
    Balancer(BalancerName),
    /// Its remnants.
    Provider(ProviderName),
    Etcd,
    Plugin(PluginName),
}

/// Something that is read as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Host(MachineName),
    Provider(ProviderName),
    Cluster,
    ControlPlane,
}

impl Action {
    pub fn run(machine: &MachineName, task: Task) -> Self {
        Self::Host(machine.clone(), HostAction::Run(task))
    }

    pub fn machine(&self) -> Option<&MachineName> {
        match self {
            Self::Host(name, _) | Self::Node(name, _) | Self::Instance(name, ..) => Some(name),
            Self::Etcd(EtcdAction::MoveLeader { from, .. }) => Some(from),
            Self::Etcd(EtcdAction::RemoveMember { machine, .. }) => Some(machine),
            Self::Etcd(EtcdAction::Snapshot) | Self::Provider(..) | Self::Plugin(..) => None,
        }
    }

    /// The section of a host that it makes true.
    pub fn section(&self) -> Option<Section> {
        match self {
            Self::Host(_, HostAction::TryFirewall { .. }) => Some(Section::Firewall),
            Self::Host(_, HostAction::Run(Task::Apply { section, .. }))
            | Self::Host(_, HostAction::Run(Task::Mend { section, .. })) => Some(*section),
            _ => None,
        }
    }

    pub fn subject(&self) -> Subject {
        match self {
            Self::Host(name, _) | Self::Node(name, _) | Self::Instance(name, ..) => {
                Subject::Machine(name.clone())
            }
            Self::Provider(provider, ProviderAction::Sweep) => Subject::Provider(provider.clone()),
            Self::Provider(
                _,
                ProviderAction::Balance(name, _) | ProviderAction::RemoveBalancer(name),
            ) => Subject::Balancer(name.clone()),
            Self::Etcd(_) => Subject::Etcd,
            Self::Plugin(name, _) => Subject::Plugin(name.clone()),
        }
    }

    /// What is unknown from the moment the action ends until it has been read again.
    pub fn touches(&self) -> Vec<Source> {
        match self {
            Self::Host(name, HostAction::Run(Task::Stage { .. } | Task::Claim)) => {
                vec![Source::Host(name.clone())]
            }
            Self::Host(name, _) if self.section().is_some() => vec![Source::Host(name.clone())],
            Self::Host(name, _) => {
                vec![Source::Host(name.clone()), Source::Cluster, Source::ControlPlane]
            }
            Self::Node(..) | Self::Plugin(..) => vec![Source::Cluster],
            Self::Instance(_, provider, _) | Self::Provider(provider, _) => {
                vec![Source::Provider(provider.clone())]
            }
            Self::Etcd(_) => vec![Source::ControlPlane],
        }
    }

    /// Whether it only keeps a member of the cluster in shape, and so needs no record.
    pub fn is_in_place(&self) -> bool {
        self.section().is_some()
            || matches!(
                self,
                Self::Host(_, HostAction::Run(Task::RenewCertificates { .. } | Task::Claim))
                    | Self::Host(_, HostAction::BootstrapKubelet { .. })
                    | Self::Node(_, NodeAction::Uncordon | NodeAction::Decorate(_))
                    | Self::Etcd(EtcdAction::Snapshot)
                    | Self::Plugin(_, PluginAction::Repair(..))
            )
    }

    pub fn deadline(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Host(..) => 40 * 60,
            Self::Plugin(..) => 15 * 60,
            Self::Instance(..) | Self::Provider(..) => 20 * 60,
            Self::Etcd(EtcdAction::Snapshot) => 30 * 60,
            Self::Node(..) | Self::Etcd(_) => 60,
        })
    }

    /// The longest pause between attempts. An eviction's refusal is routine, and cheap to ask.
    pub fn longest_backoff(&self) -> Duration {
        Duration::from_secs(match self {
            Self::Node(_, NodeAction::Evict { .. }) => 4,
            Self::Etcd(EtcdAction::Snapshot) => 2 * 60,
            Self::Node(..) | Self::Provider(..) | Self::Etcd(_) | Self::Plugin(..) => 30,
            Self::Host(..) | Self::Instance(..) => 5 * 60,
        })
    }
}

/// Also identifies the action across retries, so it names no detail that may vary between them.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name, HostAction::Run(task)) => match task {
                Task::Apply { section, .. } => write!(f, "apply the {section} on {name}"),
                Task::Mend { section, .. } => write!(f, "keep up the {section} on {name}"),
                Task::Trial(_) => write!(f, "try the firewall on {name}"),
                Task::Stage { version, .. } => write!(f, "stage Kubernetes {version} on {name}"),
                Task::Init { .. } => write!(f, "initialize the cluster on {name}"),
                Task::Join { .. } => write!(f, "join {name}"),
                Task::Share { part: SharedPart::Settings, .. } => {
                    write!(f, "update kubeadm's settings from {name}")
                }
                Task::Share { part: SharedPart::Addons(_), .. } => {
                    write!(f, "update the add-ons from {name}")
                }
                Task::UpgradeControlPlane { setup, .. } => {
                    write!(f, "upgrade the API server of {name} to {}", setup.version)
                }
                Task::ConfigureControlPlane { .. } => {
                    write!(f, "reconfigure the control plane of {name}")
                }
                Task::UpgradeKubelet { setup } => {
                    write!(f, "update the kubelet of {name} ({})", setup.kubelet)
                }
                Task::RenewCertificates { .. } => write!(f, "renew the certificates of {name}"),
                Task::BootstrapKubelet { .. } => write!(f, "recertify the kubelet of {name}"),
                Task::UpgradePackages { .. } => write!(f, "upgrade the packages of {name}"),
                Task::Reboot { .. } => write!(f, "reboot {name}"),
                Task::Adopt { .. } => write!(f, "adopt {name}"),
                Task::Shelve => write!(f, "stop the control plane of {name}"),
                Task::Restore { .. } => write!(f, "restore etcd on {name}"),
                Task::Claim => write!(f, "tell {name} of the take-over"),
                Task::Reset => write!(f, "reset {name}"),
                Task::Release => write!(f, "clean and release {name}"),
            },
            Self::Host(name, HostAction::TryFirewall { .. }) => {
                write!(f, "apply the {} on {name}", Section::Firewall)
            }
            Self::Host(name, HostAction::Restore { .. }) => write!(f, "restore etcd on {name}"),
            Self::Host(name, HostAction::Join { .. }) => write!(f, "join {name}"),
            Self::Host(name, HostAction::BootstrapKubelet { .. }) => {
                write!(f, "recertify the kubelet of {name}")
            }
            Self::Node(name, action) => match action {
                NodeAction::Cordon => write!(f, "cordon {name}"),
                NodeAction::Uncordon => write!(f, "uncordon {name}"),
                NodeAction::Evict { .. } => write!(f, "drain {name}"),
                NodeAction::Decorate(_) => write!(f, "set the labels and taints of {name}"),
                NodeAction::Delete => write!(f, "delete the Node of {name}"),
            },
            Self::Instance(name, _, InstanceAction::Create(_)) => write!(f, "create {name}"),
            Self::Instance(name, _, InstanceAction::Destroy) => write!(f, "destroy {name}"),
            Self::Provider(provider, action) => match action {
                ProviderAction::Balance(name, _) => write!(f, "set up load balancer {name}"),
                ProviderAction::RemoveBalancer(name) => write!(f, "remove load balancer {name}"),
                ProviderAction::Sweep => {
                    write!(f, "remove what is left over at provider {provider}")
                }
            },
            Self::Etcd(action) => match action {
                EtcdAction::MoveLeader { from, .. } => write!(f, "move etcd's leader off {from}"),
                EtcdAction::RemoveMember { machine, .. } => write!(f, "take {machine} out of etcd"),
                EtcdAction::Snapshot => write!(f, "take an etcd snapshot"),
            },
            Self::Plugin(name, action) => write!(f, "{} plugin {name}", action.verb()),
        }
    }
}
