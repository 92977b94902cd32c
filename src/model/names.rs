//! Names, each checked once when it is read, so that it is safe in any command or file.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

// A short name lies inline, so that a search among thousands follows no pointers.
macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(SmolStr);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                if ($rule.allows)(&text) {
                    Ok(Self(text.into()))
                } else {
                    Err(format!("{text:?} is not a valid {}: use {}", $what, $rule.advice))
                }
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

struct Rule {
    allows: fn(&str) -> bool,
    advice: &'static str,
}

/// Short enough that `<pool>-<n>` is still a hostname.
const LABEL: Rule = Rule {
    allows: |text| text.len() <= 50 && is_dns_label(text),
    advice: "up to 50 lower-case letters, digits and inner dashes",
};

const HOSTNAME: Rule = Rule {
    allows: |text| text.len() <= 63 && text.split('.').all(is_dns_label),
    advice: "up to 63 lower-case letters, digits, and inner dashes and dots",
};

const WORD: Rule = Rule {
    allows: |text| {
        (1..=100).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    },
    advice: "up to 100 letters, digits, dashes, dots and underscores",
};

const FILE_NAME: Rule = Rule {
    allows: |text| (WORD.allows)(text) && text.starts_with(|c: char| c.is_ascii_alphanumeric()),
    advice: "up to 100 letters, digits, dashes, dots and underscores, with a letter or digit first",
};

const HEX: Rule = Rule {
    allows: |text| text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit()),
    advice: "at least 8 hexadecimal digits",
};

pub fn is_dns_label(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&text.len())
        && text.bytes().all(allowed)
        && !text.starts_with('-')
        && !text.ends_with('-')
}

name!(ClusterName, "cluster name", LABEL);
name!(PoolName, "pool name", LABEL);
name!(ProviderName, "provider name", LABEL);
name!(BalancerName, "load balancer name", LABEL);
name!(ListenerName, "listener name", LABEL);
name!(PluginName, "plugin name", LABEL);
name!(
    /// Also the machine's hostname and the name of its Node.
    MachineName, "machine name", HOSTNAME
);
name!(SecretName, "secret name", FILE_NAME);
name!(Zone, "zone", WORD);
name!(RuleName, "rule name", WORD);
name!(RequestId, "request id", WORD);
name!(CommitId, "commit id", HEX);
name!(
    /// Random, and on every host and instance of one orb.
    OrbId, "orb id", HEX
);
name!(
    /// Random, and kept in one daemon's state directory.
    InstanceId, "instance id", HEX
);

impl MachineName {
    pub fn numbered(pool: &PoolName, number: u64) -> Self {
        Self(format!("{pool}-{number}").into())
    }
}

impl CommitId {
    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

/// An SSH public key as `<algorithm> <base64>`, without a comment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HostKey(Arc<str>);

impl TryFrom<String> for HostKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        use base64::Engine as _;
        let mut words = text.split_whitespace();
        let (algorithm, key) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
        // The decoded key opens with its algorithm's name, after a four-byte length.
        let decoded = base64::engine::general_purpose::STANDARD.decode(key).unwrap_or_default();
        match decoded.get(4..) {
            Some(rest) if rest.starts_with(algorithm.as_bytes()) => {
                Ok(Self(format!("{algorithm} {key}").into()))
            }
            _ => Err("not an SSH public key; copy a line such as `ssh-ed25519 AAAA...` \
                      from /etc/ssh/ssh_host_ed25519_key.pub"
                .into()),
        }
    }
}

impl fmt::Display for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
