//! Admits a task and hands it to the part that carries it out.

use anyhow::{Result, ensure};

use super::host::{boot, files};
use super::kubernetes::{self, adopt, binaries, certificates, control_plane};
use super::kubernetes::{kubeadm, kubelet, reset, restore, stage};
use super::state::State;
use super::{apply, claim, lock, rewrite, trial, upkeep};
use crate::wire::{Claim, HostSpec, Membership, Section, Task};

pub const REBOOT: &str = "reboot";

/// What the facts call the task while it runs.
pub fn name(task: &Task) -> &'static str {
    match task {
        Task::Apply { .. } | Task::Mend { .. } => "apply",
        Task::Trial(_) => trial::NAME,
        Task::Stage { .. } => "stage",
        Task::Init { .. } => "init",
        Task::Join { .. } => "join",
        Task::UpgradeControlPlane { .. } => "control plane upgrade",
        Task::Share { .. } => "cluster settings",
        Task::ConfigureControlPlane { .. } => "control plane settings",
        Task::UpgradeKubelet { .. } => "kubelet upgrade",
        Task::RenewCertificates { .. } | Task::BootstrapKubelet { .. } => "certificate renewal",
        Task::UpgradePackages { .. } => "package upgrade",
        Task::Reboot { .. } => REBOOT,
        Task::Adopt { .. } => "adoption",
        Task::Restore { .. } => "restore",
        Task::Shelve | Task::Reset => "reset",
        Task::Claim => "take-over",
        Task::Release => "release",
    }
}

pub fn carry_out(claim: Claim, task: Task) -> Result<()> {
    let _lock = lock::take(name(&task))?;
    let state = &mut State::load()?;
    let membership = kubernetes::membership(state)?;
    let standing = match &task {
        Task::Adopt { setup, ca_hash, .. } if membership == Membership::Foreign => {
            adopt::check(setup, ca_hash).map(|()| Membership::Member)?
        }
        _ => membership,
    };
    state.claim = Some(claim::admit(state.claim.as_ref(), claim, standing)?);
    state.save()?;
    require_free(&task)?;
    task.needs().map_or(Ok(()), |needed| require(membership, needed))?;

    match task {
        Task::Apply { section, spec } => apply::apply(state, section, &spec),
        Task::Mend { section, files } => apply::mend(state, section, &files),
        Task::Trial(step) => trial::step(state, step),
        Task::Stage { version, url, images } => stage::stage(state, version, &url, &images),
        Task::Init { setup, config } => kubeadm::init(state, &setup, &config),
        Task::Join { setup, config, pki } => kubeadm::join(state, &setup, &config, &pki),
        Task::Share { version, config, part, receipt } => {
            kubeadm::share(state, (version, &config), &part, receipt)
        }
        Task::UpgradeControlPlane { setup, plane, first } => {
            control_plane::upgrade(state, &setup, &plane, first)
        }
        Task::ConfigureControlPlane { setup, plane } => {
            control_plane::configure(state, &setup, &plane)
        }
        Task::UpgradeKubelet { setup } => kubelet::upgrade(state, &setup),
        Task::RenewCertificates { plane } => certificates::renew(state, &plane),
        Task::BootstrapKubelet { kubeconfig } => kubelet::bootstrap(&kubeconfig),
        Task::UpgradePackages { receipt } => upkeep::upgrade_packages(state, receipt),
        Task::Reboot { boot } => boot::end(&boot),
        Task::Adopt { setup, url, .. } => adopt::adopt(state, &setup, &url),
        Task::Shelve => restore::shelve(state),
        Task::Restore { setup, config, address, pki } => {
            restore::restore(state, &setup, (&config, address), &pki)
        }
        Task::Claim => Ok(()),
        Task::Reset => reset::reset(state),
        Task::Release => release(state),
    }
}

/// Spares a job for a task that runs no program, and whose unfinished part would only be drift.
/// False if it is another kind, and nothing was done.
pub fn carry_out_if_brief(claim: &Claim, task: &Task) -> Result<bool> {
    let Task::Apply { section: section @ Section::System, spec } = task else { return Ok(false) };
    let _lock = lock::take(name(task))?;
    let mut state = State::load()?;
    let membership = kubernetes::membership(&state)?;
    let Some(last) = state.sections.get_mut(section) else { return Ok(false) };
    let Some(changed) = rewrite::sufficient_files(last, spec) else { return Ok(false) };
    state.claim = Some(claim::admit(state.claim.as_ref(), claim.clone(), membership)?);
    require_free(task)?;
    changed.iter().try_for_each(files::write)?;
    last.spec = spec.clone();
    state.save().map(|()| true)
}

/// These two go on after their jobs have ended.
fn require_free(task: &Task) -> Result<()> {
    ensure!(name(task) == REBOOT || !boot::is_ending()?, "the host is busy with {REBOOT}");
    ensure!(name(task) == trial::NAME || !trial::is_on()?, "the host is busy with {}", trial::NAME);
    Ok(())
}

fn require(membership: Membership, needed: Membership) -> Result<()> {
    let actually = match membership {
        Membership::Empty => "is in no cluster",
        Membership::Foreign => "holds Kubernetes state that Orbkeeper did not make",
        Membership::Partial => "needs a reset after an unfinished init, join or reset",
        Membership::Member => "is a member of a cluster",
    };
    ensure!(membership == needed, "refused: the host {actually}");
    Ok(())
}

fn release(state: &mut State) -> Result<()> {
    // In reverse, so that the firewall goes last.
    for section in state.sections.keys().rev().copied().collect::<Vec<_>>() {
        apply::apply(state, section, &HostSpec::default())?;
    }
    adopt::undo()?;
    binaries::remove_all(state)?;
    State::erase()
}
