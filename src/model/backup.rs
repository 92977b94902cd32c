//! Backups of etcd, and restoring from one.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::*;
use crate::wire::Digest;

/// Without a schedule, only the snapshots before risky steps are taken.
pub const USUALLY_KEPT: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SnapshotSchedule {
    pub every: SignedDuration,
    pub keep: usize,
}

/// Whose backups they are. A cluster that is built anew under the same name has others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Series {
    pub cluster: ClusterName,
    pub ca_hash: Digest,
}

impl ClusterRecord {
    pub fn series(&self) -> Option<Series> {
        Some(Series { cluster: self.name.clone(), ca_hash: self.bootstrap.ca_hash()?.clone() })
    }
}

/// What `orbkeeper etcd restore` asks of the daemon. Like any request, it runs once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestoreOrder {
    pub request: RequestId,
    pub backup: String,
    pub series: Series,
    pub epoch: u64,
    /// Unless it has begun by then.
    pub expires: Timestamp,
}

impl RestoreOrder {
    /// One that was left behind must never take a cluster by surprise.
    pub fn may_begin(&self, records: &Records, now: Timestamp) -> bool {
        !records.requests.contains_key(&self.request)
            && records.cluster.as_ref().and_then(ClusterRecord::series).as_ref()
                == Some(&self.series)
            && records.owner.epoch == self.epoch
            && !records.destroying
            && now < self.expires
    }

    pub fn lapsed(self) -> Self {
        Self { expires: Timestamp::UNIX_EPOCH, ..self }
    }

    pub fn is_over(&self, records: &Records, now: Timestamp) -> bool {
        !self.may_begin(records, now)
            && records.restore().is_none_or(|it| it.request != self.request)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    pub request: RequestId,
    pub backup: String,
    /// The one control plane that may run, chosen once all have been seen stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineName>,
}
