//! Chooses which machines a pool has too many, and holds a large shrink until someone confirms it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::model::*;
use crate::plan::{Draft, Flow, Machine, Work};

pub fn size_of(draft: &Draft, pool: &PoolName) -> usize {
    draft.orb.pools.get(pool).map_or(0, |pool| pool.nodes)
}

pub fn run(draft: &mut Draft) -> Flow {
    let pools: BTreeSet<_> = draft.records.machines.values().map(|it| it.pool.clone()).collect();
    let mut leavers = Vec::new();
    for pool in &pools {
        leavers.extend(leavers_of(draft, pool)?);
    }

    let confirmations: Vec<_> = (draft.orb.requests.iter())
        .filter(|request| !draft.records.requests.contains_key(&request.id))
        .filter_map(|request| match &request.kind {
            RequestKind::ConfirmShrink(sizes) => Some((&request.id, sizes)),
            _ => None,
        })
        .collect();
    // A node that is being adopted runs pods before it counts as joined.
    let is_adopting = draft.orb.cluster.adopt.is_some();
    let is_working =
        |it: &Machine| it.stage == Stage::Joined || (is_adopting && it.node != Seen::Absent);
    let working: Vec<_> = leavers.iter().filter(|(it, _)| is_working(it)).collect();
    let sizes: BTreeMap<_, _> =
        working.iter().map(|(it, _)| (it.pool.clone(), size_of(draft, &it.pool))).collect();
    let cluster_size =
        draft.records.machines.values().filter(|it| it.stage == Stage::Joined).count();
    let removes_a_pool =
        working.iter().any(|(it, _)| it.former_pool.is_some() || sizes.get(&it.pool) == Some(&0));
    let is_large = removes_a_pool || working.len() > 2.max(cluster_size / 4);
    let is_confirmed =
        |(pool, size)| confirmations.iter().any(|(_, sizes)| sizes.get(pool) == Some(size));
    if is_large && !sizes.iter().all(is_confirmed) {
        return Err(Reason::ShrinkUnconfirmed { leaving: working.len(), sizes }.into());
    }

    let mut held = BTreeSet::new();
    for (machine, cause) in leavers {
        match draft.may_begin_disruption(&machine.pool) {
            Ok(()) => drop(draft.update(&machine.name, MachineChange::Mark(cause))),
            halted => {
                held.insert(machine.pool.clone());
                draft.conclude(None, halted);
            }
        }
    }
    // Needed or not, a confirmation is used up now, so that it cannot allow a later shrink.
    for (id, sizes) in confirmations {
        if !sizes.keys().any(|pool| held.contains(pool)) {
            draft.record(Change::Request(id.clone(), RequestState::Done));
        }
    }
    Ok(())
}

/// The worst first.
pub fn leavers_of<'a>(
    draft: &Draft<'a>,
    pool: &PoolName,
) -> Flow<Vec<(Rc<Machine<'a>>, RemovalCause)>> {
    let members = draft.machines_where(|record| record.pool == *pool && record.removal.is_none());
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        members.into_iter().partition(|machine| draft.orb.still_lists(&machine.name, machine));
    let mut leavers: Vec<_> = unlisted.into_iter().map(|it| (it, RemovalCause::Unlisted)).collect();
    let surplus = listed.len().saturating_sub(size_of(draft, pool));
    if surplus == 0 {
        return Ok(leavers);
    }
    // Among equals: the fullest zone, then the newest name, so web-10 goes before web-9.
    let mut zones: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for machine in listed {
        let rank = (worth(draft, &machine)?, Reverse((machine.name.len(), machine.name.clone())));
        zones.entry(machine.zone.clone()).or_default().insert(rank, machine);
    }
    for _ in 0..surplus {
        let zone = zones.values_mut().filter(|zone| !zone.is_empty()).min_by_key(|zone| {
            zone.first_key_value()
                .map(|((worth, age), _)| (*worth, Reverse(zone.len()), age.clone()))
        });
        let worst = zone.and_then(BTreeMap::pop_first);
        leavers.extend(worst.map(|(_, machine)| (machine, RemovalCause::Surplus)));
    }
    Ok(leavers)
}

/// The weightiest reason to keep it comes first.
fn worth<'a>(draft: &Draft<'a>, machine: &Machine<'a>) -> Flow<[bool; 7]> {
    machine.node_if_any()?;
    let member = machine.member(draft)?.map(|(_, member)| member);
    Ok([
        draft.records.cluster.as_ref().is_some_and(|cluster| machine.is_endpoint_of(cluster)),
        machine.stage == Stage::Joined,
        member.is_some(),
        machine.is_ready() && member.is_none_or(|member| member.healthy),
        machine.host.is_ok(),
        !draft.lacks(machine, Work::Replacement),
        !draft.runs_another_kubelet(machine),
    ])
}
