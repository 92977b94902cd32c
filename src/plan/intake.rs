//! Brings the records up to date with what was observed, before any step decides.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Draft, Work, proof, succession};
use crate::model::*;
use crate::wire::Claim;

pub fn run(draft: &mut Draft) {
    if let Some(rejection) = &draft.records.revision.rejected {
        draft.wait(None, Reason::RevisionRejected(rejection.commit.clone()));
    }
    compare_serials(draft);
    describe_pending_cluster(draft);
    for change in succession::moves(draft.orb, &draft.records) {
        draft.record(change);
    }
    locate_machines(draft);
    pin_host_keys(draft);
    locate_in_ipv6(draft);
    list_prunable_plugins(draft);
    proof::end_disruptions_with_proof(draft);
    proof::call_off_those_not_pushed(draft);
    note_arrivals(draft);
    dequeue_those_done(draft);
}

fn note_arrivals(draft: &mut Draft) {
    for machine in draft.machines_where(|it| it.stage == Stage::Joined && it.arriving.is_some()) {
        if machine.is_ready() {
            draft.update(&machine.name, MachineChange::Arrive);
        }
    }
}

fn dequeue_those_done(draft: &mut Draft) {
    for machine in draft.machines_where(|it| it.queued.is_some() || it.setback.is_some()) {
        let is_idle = machine.removal.is_none() && machine.disruption.is_none();
        let has_work = Work::ALL.into_iter().any(|work| draft.is_due(&machine, work));
        if is_idle && machine.is_in_sight() && !has_work {
            draft.update(&machine.name, MachineChange::Dequeue);
        }
    }
}

fn compare_serials(draft: &mut Draft) {
    let records = &draft.records;
    let claims = draft.world.hosts.values().flatten().filter_map(|host| host.facts.claim.as_ref());
    let is_newer = |claim: &&Claim| match records.newer_serial_seen {
        Some(known) => claim.serial > known,
        // Our serial also rises with each push that fails.
        None => claim.serial > records.serial || claim.epoch > records.owner.epoch,
    };
    let newer = claims.filter(|claim| claim.orb == *records.orb).filter(is_newer);
    if let Some(serial) = newer.map(|claim| claim.serial).max() {
        draft.record(Change::NoteNewerSerial(serial));
    }
}

/// Until an init is recorded, the cluster is whatever the orb says.
fn describe_pending_cluster(draft: &mut Draft) {
    let records = &draft.records;
    let is_open = records.cluster.as_ref().is_none_or(|cluster| match &cluster.bootstrap {
        Bootstrap::Pending => true,
        // A record goes only after its machine was reset, destroyed or vouched dead.
        Bootstrap::Initializing { machine } => !records.machines.contains_key(machine),
        Bootstrap::Established { .. } => false,
    });
    let pending = ClusterRecord::pending(draft.orb);
    if is_open
        && draft.snapshot.goal == Goal::Reconcile
        && records.cluster.as_ref() != Some(&pending)
    {
        draft.record(Change::DescribeCluster(pending));
    }
}

fn locate_machines(draft: &mut Draft) {
    for (name, record) in &draft.snapshot.intended.machines {
        let found = match draft.orb.static_host(&record.provider, name) {
            Some(host) => Some((host.address, host.ssh.clone(), host.zone.clone(), None)),
            None => match draft.world.instance(&record.provider, name) {
                Seen::Present(it) if record.address.is_none() => {
                    let place = it.address.zip(it.ssh());
                    place.map(|(address, ssh)| (address, ssh, record.zone.clone(), Some(it)))
                }
                Seen::Present(_) | Seen::Absent | Seen::Unknown(_) => None,
            },
        };
        if let Some((address, ssh, zone, instance)) = found
            && (record.ssh.as_ref() != Some(&ssh) || record.zone != zone)
        {
            let provider_id = instance.and_then(|it| it.provider_id.clone());
            draft.update(name, MachineChange::Locate { address, ssh, zone, provider_id });
            if let Some(key) = instance.and_then(|it| it.host_key.clone()) {
                draft.record(Change::Pin(name.clone(), key));
            }
        }
    }
}

/// A node's IPv6 address is one of the interface with its IPv4 address, and is fixed by its join.
fn locate_in_ipv6(draft: &mut Draft) {
    if !draft.orb.cluster.network.is_dual_stack() {
        return;
    }
    for machine in draft.machines_where(|record| record.stage == Stage::Named) {
        let Some((facts, ipv4)) = machine.host.as_ref().ok().zip(machine.address) else { continue };
        let beside =
            facts.addresses.iter().filter(|(_, it)| facts.addresses.get(&ipv4) == Some(it));
        let candidates: Vec<_> = beside
            .filter_map(|(address, _)| if let IpAddr::V6(it) = address { Some(*it) } else { None })
            .collect();
        let is_kept = machine.ipv6.is_some_and(|address| candidates.contains(&address));
        if let Some(first) = candidates.first().filter(|_| !is_kept) {
            draft.update(&machine.name, MachineChange::LocateIpv6(*first));
        }
    }
}

fn pin_host_keys(draft: &mut Draft) {
    let (orb, world) = (draft.orb, draft.world);
    for (_, host) in orb.inventory() {
        if let Some(declared) = &host.host_key
            && draft.records.host_keys.get(&host.name) != Some(declared)
        {
            draft.record(Change::Pin(host.name.clone(), declared.clone()));
        }
    }
    let is_listed =
        |name: &MachineName| orb.providers.keys().any(|it| orb.static_host(it, name).is_some());
    let is_known =
        |name: &MachineName| draft.records.machines.contains_key(name) || is_listed(name);
    let pins = &draft.records.host_keys;
    let new = world.hosts.iter().filter(|(name, _)| !pins.contains_key(name) && is_known(name));
    let new =
        new.filter_map(|(name, it)| Some(Change::Pin(name.clone(), it.as_ref().ok()?.key.clone())));
    let gone = pins.keys().filter(|name| !is_known(name)).cloned().map(Change::Unpin);
    for change in new.chain(gone).collect::<Vec<_>>() {
        draft.record(change);
    }
}

/// The cluster learns of `prune: false` only from an apply, which a pause or a failure holds up.
fn list_prunable_plugins(draft: &mut Draft) {
    let (plugins, earlier) = (&draft.orb.plugins, &draft.records.prunable_plugins);
    let mut dropped: BTreeSet<_> = match &draft.world.cluster {
        Ok(cluster) => cluster.plugins.keys().collect(),
        Err(_) => earlier.iter().collect(),
    };
    dropped.retain(|name| !plugins.iter().any(|plugin| plugin.name == **name));
    // That is what a file looks like that was cut short.
    let is_sweeping = dropped.len() > 1 || plugins.iter().all(|it| it.policy.is_network);
    dropped.retain(|name| earlier.contains(*name) && !is_sweeping);

    let listed = plugins.iter().filter(|it| it.policy.goes_with_its_entry()).map(|it| &it.name);
    let prunable: BTreeSet<_> = listed.chain(dropped).cloned().collect();
    if prunable != *earlier {
        draft.record(Change::ListPrunable(prunable));
    }
}
