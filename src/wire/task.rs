//! The changes that the agent can make. Each is safe to repeat.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{BootId, Digest, File, HostSpec, KubeVersion, Membership, Rollback, Secret, Section};

/// Where a pool's own kubelet settings lie, as a kubeadm patch.
pub const PATCH_FOLDER: &str = "/etc/kubernetes/orbkeeper-patches";
/// Where the daemon puts the snapshot that a host is to restore.
pub const SNAPSHOT_FILE: &str = "/var/lib/orbkeeper-agent/restore/etcd.db";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// An empty spec undoes the section and removes it from the facts.
    Apply {
        section: Section,
        spec: HostSpec,
    },
    /// For a section whose next spec has to wait: applies its last one again, with these files in
    /// place of their namesakes.
    Mend {
        section: Section,
        files: Vec<File>,
    },
    Trial(Trial),
    /// Downloads and checks a release's binaries and images, without putting them to use.
    Stage {
        version: KubeVersion,
        /// Has upstream's layout: `<url>/v1.33.4/bin/linux/amd64/kubeadm`, and `.sha256` beside it.
        url: String,
        images: Images,
    },
    /// `kubeadm init`.
    Init {
        setup: Setup,
        config: String,
    },
    /// `kubeadm join`.
    Join {
        setup: Setup,
        /// A JoinConfiguration as JSON, bootstrap token included.
        config: Secret,
        /// What a control plane shares with its peers. Empty for a worker.
        pki: Pki,
    },
    /// Takes over a node that runs these releases under this CA. It restarts nothing.
    Adopt {
        setup: Setup,
        url: String,
        ca_hash: Digest,
    },
    /// Writes settings into the cluster, from a control plane. The facts then show the receipt.
    Share {
        version: KubeVersion,
        config: String,
        part: SharedPart,
        receipt: Digest,
    },
    /// `kubeadm upgrade apply` or `node`. The kubelet's binary stays.
    UpgradeControlPlane {
        setup: Setup,
        plane: ControlPlane,
        first: bool,
    },
    /// Rewrites the static pods for new settings, at the same release.
    ConfigureControlPlane {
        setup: Setup,
        plane: ControlPlane,
    },
    /// Restarts the kubelet at the given release, with the cluster's and its pool's settings.
    UpgradeKubelet {
        setup: Setup,
    },
    /// Renews a control plane's certificates and restarts what has loaded them. It needs no API.
    RenewCertificates {
        plane: ControlPlane,
    },
    /// Gives a kubelet whose certificate has expired a kubeconfig to ask for a new one with.
    BootstrapKubelet {
        kubeconfig: Secret,
    },
    /// The facts then show the receipt.
    UpgradePackages {
        receipt: Digest,
    },
    /// Does nothing if that boot is already over.
    Reboot {
        boot: BootId,
    },
    /// A reset that keeps a copy of etcd's data and of the cluster's keys on the host.
    Shelve,
    /// Makes a one-member etcd of the snapshot at [`SNAPSHOT_FILE`], and runs `kubeadm init` on it.
    Restore {
        setup: Setup,
        config: String,
        address: IpAddr,
        pki: Pki,
    },
    /// Only leaves its claim, as every task does.
    Claim,
    /// Makes the host empty again. It needs no cluster, and leaves etcd's membership alone.
    Reset,
    /// Undoes every section, removes the Kubernetes binaries and drops the claim.
    Release,
}

impl Task {
    /// What the host has to be, or the task is refused.
    pub fn needs(&self) -> Option<Membership> {
        match self {
            Self::Apply { .. }
            | Self::Mend { .. }
            | Self::Trial(_)
            | Self::Stage { .. }
            | Self::Reboot { .. }
            | Self::Shelve
            | Self::Claim
            | Self::Reset => None,
            Self::Adopt { .. } => Some(Membership::Foreign),
            Self::Init { .. } | Self::Join { .. } | Self::Restore { .. } | Self::Release => {
                Some(Membership::Empty)
            }
            Self::Share { .. }
            | Self::UpgradeControlPlane { .. }
            | Self::ConfigureControlPlane { .. }
            | Self::UpgradeKubelet { .. }
            | Self::RenewCertificates { .. }
            | Self::BootstrapKubelet { .. }
            | Self::UpgradePackages { .. } => Some(Membership::Member),
        }
    }
}

/// How long new firewall rules stay in force without being confirmed.
pub const TRIAL_SECONDS: u64 = 60;

/// The steps by which new firewall rules prove themselves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trial {
    /// Loads the ruleset without saving it, after setting the timer that brings the saved one back.
    Begin { packages: Vec<String>, ruleset: String },
    /// Applies the firewall's spec. Refused once the timer has run out.
    Confirm(Box<HostSpec>),
    /// Brings the saved rules back at once.
    Abandon,
    /// The facts then show that the revision's rules are not to be tried again.
    Condemn(Rollback),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Images {
    /// All that this kubeadm configuration needs.
    OfControlPlane(String),
    Named(Vec<String>),
}

/// What kubeadm is to make of one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    /// The release of kubeadm and of the control plane.
    pub version: KubeVersion,
    /// Older in a pool that is held back.
    pub kubelet: KubeVersion,
    /// A JSON merge patch of the cluster's KubeletConfiguration.
    pub kubelet_patch: Option<String>,
    pub settings: Settings,
    /// For upgrades. Init and join have theirs in their configuration.
    pub skip_phases: Vec<String>,
    pub ignore_preflight_errors: Vec<String>,
}

/// The user's settings for each part of a host that restarts on its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings<T = Digest> {
    pub kubelet: T,
    /// The API server, the controller manager and the scheduler.
    pub components: T,
    pub etcd: T,
}

impl Settings {
    pub fn applied(&self) -> Settings<Option<Digest>> {
        let Self { kubelet, components, etcd } = self.clone();
        Settings { kubelet: Some(kubelet), components: Some(components), etcd: Some(etcd) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    /// What `kubeadm init` would be given on this host.
    pub config: String,
    pub api_port: u16,
    /// The revision that asks for the change. A rollback is reported under it.
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SharedPart {
    /// What joins and upgrades read.
    Settings,
    /// By the names of their kubeadm phases.
    Addons(Vec<String>),
}

/// Files under `/etc/kubernetes/pki`, by relative path.
pub type Pki = BTreeMap<String, Secret>;
