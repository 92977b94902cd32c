//! One owner: finds the records to start from, and whether they are this daemon's to change.

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::sync::watch;

use super::publish::Publisher;
use super::revision::trust;
use super::{Health, Ports, Settings, revision, set_problem};
use crate::current;
use crate::engine::Start;
use crate::model::*;
use crate::ports::{NewCommit, Push, Slot, Store};

/// The daemon has to leave the orb alone, and retrying will not change that.
#[derive(Debug, thiserror::Error)]
#[error("standing by: {0}")]
pub struct Standby(String);

/// Returns once git answers and the orb is ours.
pub(super) async fn establish(
    ports: &Ports,
    settings: &Settings,
    health: &watch::Sender<Health>,
) -> (Start, Publisher) {
    loop {
        let outcome = try_establish(ports, settings, health).await;
        let problem = |is_standby: bool| {
            let error = outcome.as_ref().err().filter(|error| error.is::<Standby>() == is_standby);
            error.map(|error| format!("{error:#}"))
        };
        set_problem(health, |it| &mut it.standby, problem(true));
        set_problem(health, |it| &mut it.fetch_error, problem(false));
        match outcome {
            Ok(owned) => return owned,
            Err(_) => tokio::time::sleep(settings.poll).await,
        }
    }
}

async fn try_establish(
    ports: &Ports,
    settings: &Settings,
    health: &watch::Sender<Health>,
) -> Result<(Start, Publisher)> {
    let state = StateBranch::find(ports, &settings.branch).await?;
    state.vet(ports).await?;
    let (text, current) = choose(&*ports.store, state.text.as_deref(), &settings.instance)?.unzip();
    let current = current.unwrap_or_else(|| {
        let owner =
            Owner { id: settings.instance.clone(), host: settings.bastion.clone(), epoch: 1 };
        let records = Records::new(settings.fresh_orb.clone(), owner);
        Current {
            records: Records { state_branch: state.declared, ..records },
            report: Report::default(),
        }
    });

    let accepted = current.records.revision.accepted.clone();
    let orb = revision::reading(&ports.repo, |repo| {
        Ok(accepted.and_then(|commit| revision::at(repo, &commit, None).ok()?.revision.orb.ok()))
    });
    let (orb, was_pushed) = (orb.await?, text.is_some());
    let publisher = Publisher::new(ports, settings, health, &current.records, text);
    Ok((Start { goal: settings.goal, current, was_pushed, orb }, publisher))
}

/// The records to go on from, with their text. `None` is a new orb.
fn choose(
    store: &dyn Store,
    remote: Option<&str>,
    us: &InstanceId,
) -> Result<Option<(String, Current)>> {
    let attempted = store.load(Slot::Attempted)?;
    if let Some(landed) = remote.filter(|_| remote == attempted.as_deref()) {
        store.save(Slot::Confirmed, landed)?;
    }
    let ours = confirmed(store)?;
    let theirs = remote.map(|text| current::parse(text).map(|current| (text.to_owned(), current)));
    if let Some(Ok((_, theirs))) = &theirs {
        check_owner(&theirs.records, us, ours.as_ref().map(|(_, ours)| ours.records.owner.epoch))?;
    }
    match (ours, theirs) {
        (Some((_, ours)), Some(Ok((_, theirs))))
            if theirs.records.owner.id == *us && theirs.records.serial > ours.records.serial =>
        {
            bail!(Standby(format!(
                "current.yml has serial {}, and the state directory only {}. If the directory came \
                 from a backup, run `orbkeeper take-over`; if someone edited the file, revert that",
                theirs.records.serial, ours.records.serial
            )))
        }
        (Some(ours), _) => Ok(Some(ours)),
        (None, Some(Ok((text, theirs)))) => {
            store.save(Slot::Confirmed, &text)?;
            Ok(Some((text, theirs)))
        }
        (None, Some(Err(error))) => {
            bail!(Standby(format!(
                "{error:#}; bring back its last good version from git's history"
            )))
        }
        (None, None) => Ok(None),
    }
}

/// The last records that this state directory saw land, with their text.
pub fn confirmed(store: &dyn Store) -> Result<Option<(String, Current)>> {
    let Some(text) = store.load(Slot::Confirmed)? else { return Ok(None) };
    let current = current::parse(&text).context("the state directory's copy is damaged")?;
    Ok(Some((text, current)))
}

/// Another owner counts only with a newer epoch. Anything less is an edit, to be overwritten.
pub(super) fn check_owner(remote: &Records, us: &InstanceId, our_epoch: Option<u64>) -> Result<()> {
    let Owner { id, host, epoch } = &remote.owner;
    if id != us && Some(*epoch) > our_epoch {
        bail!(Standby(format!(
            "the orb belongs to the daemon {id} on {host}; `orbkeeper take-over` moves it here"
        )));
    }
    Ok(())
}

/// Where `current.yml` is, and what it says there.
struct StateBranch {
    declared: Option<String>,
    name: String,
    tip: Option<CommitId>,
    text: Option<String>,
}

impl StateBranch {
    async fn find(ports: &Ports, branch: &str) -> Result<Self> {
        let (repo, store) = (&*ports.repo, &*ports.store);
        let head = revision::fetch_tip(repo, branch).await?;
        let declared = match confirmed(store)? {
            Some((_, current)) => current.records.state_branch,
            None => revision::state_branch(repo, &trust::newest_signed(ports, &head).await?)?,
        };
        let name = declared.clone().unwrap_or_else(|| branch.to_owned());
        let tip = if name == branch { Some(head) } else { repo.fetch(&name).await? };
        let text = revision::current_text(repo, tip.as_ref())?;
        Ok(Self { declared, name, tip, text })
    }

    /// A state directory without records of its own is about to go by these.
    async fn vet(&self, ports: &Ports) -> Result<()> {
        let is_ours = self.text == ports.store.load(Slot::Attempted)?;
        match self.text.as_deref().map(current::parse) {
            Some(Ok(theirs)) if !is_ours && confirmed(&*ports.store)?.is_none() => self
                .verify(ports, &theirs.records)
                .await
                .map_err(|it| Standby(it.to_string()).into()),
            _ => Ok(()),
        }
    }

    async fn verify(&self, ports: &Ports, records: &Records) -> Result<()> {
        let Some(tip) = &self.tip else { return Ok(()) };
        trust::vet_records(ports, tip, records).await.map_err(|why| {
            anyhow!(
                "current.yml cannot be verified: {why:#}. If you have checked its history, run \
                 `orbkeeper take-over --unverified`"
            )
        })
    }
}

/// Makes this state directory the owner, under a new epoch that the agents hold against the old.
/// `unverified` is the operator's word for records that no trusted signature vouches for.
pub async fn take_over(ports: &Ports, settings: &Settings, unverified: bool) -> Result<Owner> {
    let (repo, store) = (&*ports.repo, &*ports.store);
    let state = StateBranch::find(ports, &settings.branch).await?;
    let text = state
        .text
        .as_ref()
        .context("the repository has no current.yml, so there is nothing to take over")?;
    let mut current = current::parse(text)?;
    if !unverified {
        state.verify(ports, &current.records).await?;
    }
    let records = &mut current.records;
    let ours = confirmed(store)?.map(|(_, ours)| ours.records);
    // The operator's word is for the records. It puts no unsigned revision in force.
    if trust::vet_accepted(ports, records).await.is_err() {
        records.revision = ours.as_ref().map(|it| it.revision.clone()).unwrap_or_default();
    }
    let highest =
        |of: fn(&Records) -> u64| of(records).max(ours.as_ref().map_or(0, of)).saturating_add(1);
    // Taking over is the operator's word that these records are the ones to go by.
    let serial = highest(|records| records.serial.max(records.newer_serial_seen.unwrap_or(0)));
    // The hosts may know lost epochs too, and no epoch is above its serial.
    let epoch = highest(|records| records.owner.epoch.max(records.newer_serial_seen.unwrap_or(0)));
    records.owner = Owner { id: settings.instance.clone(), host: settings.bastion.clone(), epoch };
    (records.serial, records.newer_serial_seen) = (serial, None);

    let content = current::to_yaml(&current)?;
    store.save(Slot::Attempted, &content)?;
    let commit = NewCommit {
        branch: &state.name,
        parent: state.tip.as_ref(),
        path: current::FILE,
        content: &content,
        message: &format!("Take over on {}\n", settings.bastion),
    };
    ensure!(repo.push(commit).await? != Push::Raced, "someone pushed meanwhile; try again");
    store.save(Slot::Confirmed, &content)?;
    Ok(current.records.owner)
}
