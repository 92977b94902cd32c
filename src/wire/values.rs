//! Small values that both ends share.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// A SHA-256 sum in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        // Several times quicker than `hex::encode`, and a plan takes thousands of digests.
        let mut text = [b'0'; 64];
        let _ = hex::encode_to_slice(Sha256::digest(bytes), &mut text);
        Self(str::from_utf8(&text).unwrap_or_default().to_owned())
    }

    /// The digest of a value's JSON, which is stable because all our maps are ordered.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).unwrap_or_default())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The kernel's id for one boot of a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(pub String);

/// Text that must stay out of logs.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// A Kubernetes release, shown without the leading `v`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KubeVersion {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

/// etcd and containerd number their releases in the same way.
pub type EtcdVersion = KubeVersion;
pub type ContainerdVersion = KubeVersion;

/// How many minors a kubelet may be behind its API server.
pub const KUBELET_SKEW: u16 = 3;

impl KubeVersion {
    pub fn is_too_far_behind(self, api_server: Self) -> bool {
        api_server.minor.saturating_sub(self.minor) > KUBELET_SKEW
    }

    /// Reads what a running component reports, such as `v1.33.4+build` or `v1.33.4-dirty`.
    pub fn reported(text: &str) -> Option<Self> {
        text.trim().split(['+', '-']).next()?.parse().ok()
    }
}

impl FromStr for KubeVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| {
            let digits_only = part.bytes().all(|byte| byte.is_ascii_digit());
            part.parse().ok().filter(|_| digits_only)
        };
        let bare = text.strip_prefix(['v', 'V']).unwrap_or(text);
        match bare.split('.').map(number).collect::<Vec<_>>()[..] {
            [Some(major), Some(minor), Some(patch)] => Ok(Self { major, minor, patch }),
            [Some(_), Some(_)] => Err(format!(
                "version {text} has no patch number; name a full release, such as {bare}.0"
            )),
            _ => Err(format!("`{text}` is not a Kubernetes version such as 1.33.4")),
        }
    }
}

impl TryFrom<String> for KubeVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<KubeVersion> for String {
    fn from(version: KubeVersion) -> Self {
        version.to_string()
    }
}

impl fmt::Display for KubeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
