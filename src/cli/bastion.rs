//! What the commands that run on the bastion share: its configuration, and the real adapters.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::config::Config;
use super::{NOT_CONVERGED, complain, expiry};
use crate::adapters::backups::{Backups, Place};
use crate::adapters::bundles::Bundles;
use crate::adapters::clock::SystemClock;
use crate::adapters::cloud::AllProviders;
use crate::adapters::git::GitRepo;
use crate::adapters::k8s::K8s;
use crate::adapters::signatures::{Keyring, SigningKey};
use crate::adapters::ssh::SshHosts;
use crate::adapters::state_dir::{StateDir, random_id};
use crate::adapters::vault::AgeVault;
use crate::daemon::{self, Health, Ports, Settings};
use crate::model::*;

#[derive(clap::Args)]
pub struct ConfigArg {
    /// The bastion's settings
    #[arg(long, value_name = "FILE", default_value = "/etc/orbkeeper/orbconfig.yml")]
    config: PathBuf,
}

impl ConfigArg {
    pub fn load(&self) -> Result<Config> {
        Config::load(&self.config)
    }
}

pub fn agent_beside_us() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("orbkeeper-agent"))
}

pub fn hosts(config: &Config) -> Result<SshHosts> {
    let agent = config.agent.clone().map_or_else(agent_beside_us, Ok)?;
    SshHosts::new(&config.ssh_key, &agent)
}

pub fn backups(config: &Config, state: &StateDir) -> Result<Backups> {
    let place = config.backups.clone().unwrap_or_else(|| Place::StateDir(state.snapshots()));
    let key = AgeVault { key: config.age_key.clone() };
    Backups::new(place, key, config.backup_recipients.clone(), state.scratch())
}

/// What the daemon last saw land. It may be running.
pub fn recorded(config: &Config) -> Result<Current> {
    let records = daemon::ownership::confirmed(&StateDir::peek(&config.state_dir))?;
    let missing = || format!("{} has no records; has the daemon run?", config.state_dir.display());
    Ok(records.with_context(missing)?.1)
}

/// Those that have joined, with their pinned keys.
pub fn control_planes(records: &Records) -> Vec<ControlPlaneTarget> {
    let target = |(name, record): (&MachineName, &Arc<MachineRecord>)| {
        let (ssh, key) = (record.ssh.clone()?, Some(records.host_keys.get(name)?.clone()));
        let host = HostTarget { name: name.clone(), ssh, key };
        record
            .is_joined_control_plane()
            .then_some(ControlPlaneTarget { host, address: record.address? })
    };
    records.machines.iter().filter_map(target).collect()
}

/// For a command that cannot be undone.
pub fn confirm(cluster: &str, warning: std::fmt::Arguments) -> Result<()> {
    write!(std::io::stderr(), "{warning}\nType its name to go on: ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(answer.trim() == cluster, "that is not the cluster's name; nothing was changed");
    Ok(())
}

/// Holds the state directory's lock.
pub struct Bastion {
    pub ports: Ports,
    pub settings: Settings,
}

impl Bastion {
    pub fn open(config: &Config, goal: Goal) -> Result<Self> {
        let hosts = Arc::new(hosts(config)?);
        let state = StateDir::lock(&config.state_dir)?;
        let hostname = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let settings = Settings {
            goal,
            branch: config.git.branch.clone(),
            poll: config.git.poll,
            fetch_now: Arc::default(),
            instance: state.instance()?,
            bastion: hostname.trim().to_owned(),
            fresh_orb: random_id().parse().map_err(|why| anyhow!("{why}"))?,
        };
        let keyring = Keyring {
            own: config.git.signing_key.as_deref().map(SigningKey::load).transpose()?,
            allowed_signers: config.git.allowed_signers.clone(),
            allowed_pgp_keys: config.git.allowed_pgp_keys.clone(),
            scratch: state.fresh_scratch()?,
        };
        let repo = GitRepo::mirror(&state.mirror(), &config.git.url, &config.git.path)?;
        let vault = Arc::new(AgeVault { key: config.age_key.clone() });
        let ports = Ports {
            repo: Arc::new(repo.signing_with(keyring.own.clone())),
            renderer: Arc::new(Bundles::new(keyring.scratch.clone())),
            notary: Arc::new(keyring),
            kubernetes: Arc::new(K8s::new(hosts.clone(), backups(config, &state)?)),
            providers: Arc::new(AllProviders::new(hosts.public_key(), vault.clone())),
            vault,
            clock: Arc::new(SystemClock),
            store: Arc::new(state),
            hosts,
        };
        Ok(Self { ports, settings })
    }

    /// Runs the daemon until `verdict` has one, a signal comes or the time is up.
    pub async fn run(
        self,
        health: watch::Sender<Health>,
        timeout: Option<Duration>,
        verdict: impl Fn(&Health) -> Option<Result<()>>,
    ) -> Result<Ending> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        let (mut terminate, mut interrupt) =
            (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
        let mut seen = health.subscribe();
        let mut ending = Ok(Ending::Signalled);
        let stop = async {
            let decided = seen.wait_for(|health| verdict(health).is_some());
            ending = tokio::select! {
                Ok(health) = decided => verdict(&health).unwrap_or(Ok(())).map(|()| Ending::Done),
                () = expiry(timeout) => Ok(Ending::TimedOut),
                _ = terminate.recv() => Ok(Ending::Signalled),
                _ = interrupt.recv() => Ok(Ending::Signalled),
            };
        };
        daemon::run(self.ports, self.settings, health.clone(), stop).await?;
        if matches!(ending, Ok(Ending::TimedOut)) {
            explain_timeout(&health.borrow());
        }
        ending
    }
}

pub enum Ending {
    Done,
    Signalled,
    TimedOut,
}

impl Ending {
    /// For a command that was to run to its end.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Done => ExitCode::SUCCESS,
            Self::Signalled | Self::TimedOut => NOT_CONVERGED.into(),
        }
    }
}

fn explain_timeout(health: &Health) {
    complain("the time is up");
    health.problem().into_iter().for_each(complain);
    health.settled.iter().flat_map(|current| &current.report.waits).for_each(complain);
}
