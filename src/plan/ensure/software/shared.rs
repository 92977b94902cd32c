//! The settings that lie in the cluster: kubeadm's own ConfigMaps, and the add-ons.

use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine};
use crate::render::kubeadm;
use crate::wire::{Digest, KubeVersion, SharedPart, Task};

pub fn run(draft: &mut Draft, cluster: &ClusterRecord) -> Flow {
    share(draft, cluster, SharedKind::Settings)?;
    // In the middle of a hop, kube-proxy would get ahead of some API server.
    match cluster.upgrade {
        Some(_) => Ok(()),
        None => share(draft, cluster, SharedKind::Addons),
    }
}

/// Records that the settings have to be written, whatever was written before.
pub fn decide(draft: &mut Draft, kind: SharedKind) -> Halt {
    let shared =
        Shared { digest: draft.orb.shared_settings(kind), pending: Some(draft.records.serial) };
    draft.record(Change::Share(kind, shared))
}

pub fn is_pending(draft: &Draft, kind: SharedKind) -> bool {
    let shared = draft.records.cluster.as_ref().and_then(|cluster| cluster.shared.get(&kind));
    shared.is_some_and(|shared| shared.pending.is_some())
}

fn share(draft: &mut Draft, cluster: &ClusterRecord, kind: SharedKind) -> Flow {
    let digest = draft.orb.shared_settings(kind);
    let Some(shared) = cluster.shared.get(&kind).filter(|shared| shared.digest == digest) else {
        if kind == SharedKind::Addons {
            draft.await_window()?;
        }
        return Err(decide(draft, kind));
    };
    if shared.pending.is_none() {
        return Ok(());
    }
    let receipt = Digest::of_json(&(kind, shared));
    let control_planes = draft.machines_where(MachineRecord::is_joined_control_plane);
    let has_receipt = |it: &Machine| {
        it.host.as_ref().is_ok_and(|it| it.kubernetes.shared.as_ref() == Some(&receipt))
    };
    if control_planes.iter().any(|it| has_receipt(it)) {
        return Err(draft.record(Change::Share(kind, Shared { digest, pending: None })));
    }
    // An upgrade, or an earlier write, would race with this one.
    if control_planes.iter().any(|machine| machine.busy) {
        return Err(Halt::InMotion);
    }

    // The ConfigMap names the release that the other control planes are to upgrade to.
    let has_hopped = |to: &KubeVersion| control_planes.iter().any(|it| configured(it) == Some(*to));
    let version = cluster.upgrade.map(|hop| hop.to).filter(has_hopped).unwrap_or(cluster.floor());
    let writer = control_planes.iter().find(|machine| configured(machine) == Some(version));
    // The only one that had hopped may be gone, and the others cannot follow without the settings.
    let is_hopping = cluster.upgrade.is_some_and(|hop| hop.proven);
    let stand_in = || control_planes.iter().find(|it| is_hopping && configured(it).is_some());
    let writer = writer.or_else(stand_in);
    let Some((writer, pool)) = writer.and_then(|it| Some((it, it.spec?))) else {
        return Err(Reason::SettingsNotShared.into());
    };
    // Add-ons restart at once, so their images have to be there. A stand-in needs the programs.
    if kind == SharedKind::Addons || configured(writer) != Some(version) {
        draft.stage(writer, pool, version)?;
    }
    let part = match kind {
        SharedKind::Settings => SharedPart::Settings,
        SharedKind::Addons => SharedPart::Addons(kubeadm::addons(draft.orb)),
    };
    let config = draft.control_plane(writer, pool, version)?.config;
    Err(draft.act(Action::run(&writer.name, Task::Share { version, config, part, receipt })))
}

pub fn configured(machine: &Machine) -> Option<KubeVersion> {
    machine.host.as_ref().ok()?.kubernetes.configured
}
