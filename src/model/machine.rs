//! A machine's record. Its serde form is part of `current.yml`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::*;
use crate::wire::{BootId, Digest, KubeVersion};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineRecord {
    pub pool: PoolName,
    /// A control plane whose pool has left the orb stays in another until it is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_pool: Option<PoolName>,
    pub role: Role,
    pub provider: ProviderName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Zone>,
    /// What the provider creates it from. `None` for a static host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// Of its provider, when it was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// Like `ssh`, known once the machine exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// Its other node address, in a dual-stack cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<Ipv6Addr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh: Option<SshEndpoint>,
    pub stage: Stage,
    /// When it was named, until its Node is first Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arriving: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removal: Option<RemovalCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    /// When a closed window first kept it waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// What requests still ask of this machine.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub errands: BTreeMap<RequestId, Errand>,
}

impl MachineRecord {
    pub fn named(name: &PoolName, pool: &Pool, zone: Option<Zone>) -> Self {
        Self {
            pool: name.clone(),
            former_pool: None,
            role: pool.role,
            provider: pool.provider.clone(),
            zone,
            image: pool.machine.as_ref().map(|template| template.image.clone()),
            size: pool.machine.as_ref().and_then(|template| template.size.clone()),
            user_data: pool.machine.as_ref().and_then(MachineTemplate::user_data_digest),
            provider_id: None,
            home: None,
            address: None,
            ipv6: None,
            ssh: None,
            stage: Stage::Named,
            arriving: None,
            removal: None,
            disruption: None,
            queued: None,
            setback: None,
            errands: BTreeMap::new(),
        }
    }

    pub fn claimed(host: &StaticHost, pool: &Pool) -> Self {
        Self {
            address: Some(host.address),
            ssh: Some(host.ssh.clone()),
            ..Self::named(&host.pool, pool, host.zone.clone())
        }
    }

    pub fn is_static(&self) -> bool {
        self.image.is_none()
    }

    pub fn is_joined_control_plane(&self) -> bool {
        self.role == Role::ControlPlane && self.stage == Stage::Joined
    }

    /// Whether it has joined and been Ready.
    pub fn has_arrived(&self) -> bool {
        self.stage == Stage::Joined && self.arriving.is_none()
    }

    /// Whether it is marked to make way for a new machine, with nothing wrong with it.
    pub fn is_rolled(&self) -> bool {
        use RemovalCause::*;
        matches!(self.removal, Some(Outdated | Replaced | Rebuild))
    }

    /// Whether its removal is past the point at which a mark can lapse.
    pub fn is_going(&self) -> bool {
        self.stage == Stage::Leaving || self.proof() == Some(&Proof::Gone)
    }

    /// Whether it has joined, and is to be kept in shape.
    pub fn is_member(&self) -> bool {
        self.stage == Stage::Joined && !self.is_going()
    }

    /// Whether its pool would make it from something else today.
    pub fn is_off_template(&self, pool: &Pool) -> bool {
        let differs = |template: &MachineTemplate| {
            let is_in_a_zone = self.zone.as_ref().is_some_and(|it| template.zones.contains(it));
            self.image.as_ref() != Some(&template.image)
                || self.size != template.size
                || self.user_data != template.user_data_digest()
                || !(is_in_a_zone || template.zones.is_empty())
        };
        self.former_pool.is_some() || pool.machine.as_ref().is_some_and(differs)
    }

    /// Whether it is marked because it no longer works.
    pub fn is_lost(&self) -> bool {
        use RemovalCause::*;
        matches!(self.removal, Some(Failed | Forgotten | Vanished))
    }

    /// Whether clients reach the API at this very machine's address.
    pub fn is_endpoint_of(&self, cluster: &ClusterRecord) -> bool {
        let endpoint = cluster.endpoint.as_ref().and_then(|it| it.parse::<SocketAddr>().ok());
        endpoint.is_some_and(|endpoint| Some(endpoint.ip()) == self.address)
    }

    pub fn proof(&self) -> Option<&Proof> {
        self.disruption.as_ref().map(|disruption| &disruption.until)
    }

    pub fn errands_to(&self, wanted: Errand) -> impl Iterator<Item = &RequestId> {
        self.errands.iter().filter(move |(_, errand)| **errand == wanted).map(|(id, _)| id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// May be created, prepared and, if it is a worker, joined.
    Named,
    /// A control plane whose turn it is to join.
    Joining,
    Joined,
    /// Drained, with no way back.
    Leaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RemovalCause {
    Surplus,
    /// The inventory no longer has the host in this pool.
    Unlisted,
    /// The provider no longer has the machine.
    Vanished,
    Forgotten,
    /// Repair gave up on it.
    Failed,
    /// It is not what its pool would make today, and cannot be changed in place.
    Outdated,
    /// A `replace` request named it.
    Replaced,
    /// A static host that starts afresh, and so is its own substitute.
    Rebuild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Errand {
    Reboot,
    UpgradePackages,
    Replace,
    Rejoin,
    Forget,
}

/// A drain that was given up at its deadline. It stays on show until one goes through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub cause: String,
    pub retry: Timestamp,
}

/// Holds one unit of the pool's budget, from before the cordon until the proof is observed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disruption {
    pub since: Timestamp,
    #[serde(flatten)]
    pub until: Proof,
}

/// A fresh read alone is no proof: a rebooting Node stays Ready for most of a minute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "until", rename_all = "camelCase")]
pub enum Proof {
    ReadyAfterBoot {
        not: BootId,
        requests: BTreeSet<RequestId>,
    },
    ReadyAfterPackages {
        requests: BTreeSet<RequestId>,
    },
    /// This and the next two are of the machine's own API server.
    ServingAt {
        version: KubeVersion,
    },
    ServingWith {
        components: Digest,
        etcd: Digest,
    },
    /// With certificates that outlast those that expire then, in Unix time.
    ServingPast {
        expiry: i64,
    },
    ReadyAt {
        version: KubeVersion,
        settings: Digest,
        /// Otherwise nothing on the Node shows that it is the new kubelet that is Ready.
        upgrade: bool,
    },
    ReadyWith {
        runtime: Digest,
        /// A file that changes may restart one of its static pods.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        interrupts: bool,
    },
    Gone,
}

impl Proof {
    /// Pods outlive a restart of the runtime or of a static pod.
    pub fn drains(&self) -> bool {
        !self.is_of_static_pods() && !matches!(self, Self::ReadyWith { .. })
    }

    pub fn is_of_static_pods(&self) -> bool {
        matches!(self, Self::ServingAt { .. } | Self::ServingWith { .. } | Self::ServingPast { .. })
    }

    /// Whether the machine stops answering for a while, and so leaves the load balancers.
    pub fn interrupts(&self) -> bool {
        !matches!(self, Self::ReadyWith { interrupts: false, .. })
    }

    /// The requests whose errands it completes.
    pub fn requests(&self) -> impl Iterator<Item = &RequestId> {
        let requests = match self {
            Self::ReadyAfterBoot { requests, .. } | Self::ReadyAfterPackages { requests } => {
                Some(requests)
            }
            _ => None,
        };
        requests.into_iter().flatten()
    }
}
