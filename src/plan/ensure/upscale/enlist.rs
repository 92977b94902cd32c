//! Gives a pool the records that it lacks: new names, or spares from its inventory.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use super::adopt;
use crate::model::*;
use crate::plan::{Draft, Flow, Halt, fitness};
use crate::wire::Membership;

pub fn fill(draft: &mut Draft, name: &PoolName, pool: &Pool) -> Flow {
    // Most plans need no tally, which looks at every host.
    if draft.records.staying(name).count() >= pool.nodes {
        return Ok(());
    }
    let tally = draft.tally(name);
    // Beyond the surge, a machine gets its substitute once it has gone. But no blue one goes
    // before the green set is whole, even if the pool has shrunk below their number.
    let deferred =
        if pool.rolls_blue_green() { 0 } else { tally.rolled.saturating_sub(pool.surge()) };
    let missing = pool.nodes.saturating_sub(tally.staying + deferred);
    if missing == 0 {
        return Ok(());
    }
    draft.unless_paused(name)?;
    if draft.snapshot.pushes_fail {
        return Err(Halt::InMotion);
    }
    match &pool.machine {
        Some(template) => {
            let mut crowding = Crowding::of(draft, name);
            for _ in 0..missing {
                let zone = template.zones.iter().min_by_key(|zone| crowding.in_zone(Some(zone)));
                crowding.add(zone);
                name_machine(draft, name, pool, zone);
            }
            Ok(())
        }
        None => claim_spares(draft, name, pool, missing),
    }
}

fn arriving(draft: &Draft, record: MachineRecord) -> Arc<MachineRecord> {
    Arc::new(MachineRecord { arriving: Some(draft.now), ..record })
}

/// How many of a pool's machines stay in each zone.
#[derive(Default)]
struct Crowding(BTreeMap<Option<Zone>, usize>);

impl Crowding {
    fn of(draft: &Draft, pool: &PoolName) -> Self {
        let mut crowding = Self::default();
        draft.records.staying(pool).for_each(|record| crowding.add(record.zone.as_ref()));
        crowding
    }

    fn add(&mut self, zone: Option<&Zone>) {
        *self.0.entry(zone.cloned()).or_default() += 1;
    }

    fn in_zone(&self, zone: Option<&Zone>) -> usize {
        self.0.get(&zone.cloned()).copied().unwrap_or(0)
    }
}

fn name_machine(draft: &mut Draft, name: &PoolName, pool: &Pool, zone: Option<&Zone>) {
    let last = draft.records.last_numbers.get(name).copied().unwrap_or(0);
    // A static host on its way out may have a name of the same shape.
    let is_free =
        |number: &u64| !draft.records.machines.contains_key(&MachineName::numbered(name, *number));
    if let Some(number) = (last..u64::MAX).map(|number| number + 1).find(is_free) {
        let home = draft.orb.providers.get(&pool.provider).and_then(Provider::home);
        let record = MachineRecord { home, ..MachineRecord::named(name, pool, zone.cloned()) };
        let record = arriving(draft, record);
        draft.record(Change::Enlist(MachineName::numbered(name, number), Some(number), record));
    }
}

fn claim_spares(draft: &mut Draft, name: &PoolName, pool: &Pool, mut missing: usize) -> Flow {
    let holders = draft.machines().filter_map(|it| Some((it.address?, it.name.clone()))).collect();
    let (mut usable, mut obstacles) = (BTreeMap::<_, VecDeque<_>>::new(), Vec::new());
    for (place, host) in draft.orb.spares(name, &draft.records).enumerate() {
        match vet(draft, host, pool, &holders) {
            Ok(()) => usable.entry(host.zone.as_ref()).or_default().push_back((place, host)),
            // Choosing before all have answered would favour the quick over the well spread.
            Err(reason) if reason.is_fleeting() => return Err(Halt::InMotion),
            Err(reason) => obstacles.push((host.name.clone(), reason)),
        }
    }
    let mut crowding = Crowding::of(draft, name);
    while missing > 0 {
        let heads = usable.iter().filter_map(|(zone, hosts)| Some((*zone, hosts.front()?.0)));
        let best = heads.min_by_key(|(zone, place)| (crowding.in_zone(*zone), *place));
        let Some((_, host)) = best.and_then(|(zone, _)| usable.get_mut(&zone)?.pop_front()) else {
            break;
        };
        crowding.add(host.zone.as_ref());
        let record = arriving(draft, MachineRecord::claimed(host, pool));
        draft.record(Change::Enlist(host.name.clone(), None, record));
        missing -= 1;
    }
    if missing == 0 {
        return Ok(());
    }
    for (host, reason) in obstacles {
        draft.wait(Some(&host), reason);
    }
    let quarantined = draft
        .orb
        .inventory()
        .map(|(_, host)| host)
        .filter(|host| host.pool == *name && draft.records.quarantined.contains(&host.name));
    let quarantined = quarantined.map(|host| host.name.clone()).collect();
    Err(Reason::NoSpare { pool: name.clone(), missing, quarantined }.into())
}

fn vet(
    draft: &Draft,
    host: &StaticHost,
    pool: &Pool,
    holders: &BTreeMap<IpAddr, MachineName>,
) -> Result<(), Reason> {
    if adopt::is_candidate(draft, host, pool)? {
        return Ok(());
    }
    let facts = fitness::usable_host(draft, &host.name, &MachineRecord::claimed(host, pool))?;
    if let Some(other) = holders.get(&host.address) {
        Err(Reason::Unfit(format!("{other} still has its address")))
    } else if facts.kubernetes.membership != Membership::Empty {
        Err(Reason::Unfit("it still holds Kubernetes state; run `kubeadm reset` on it".into()))
    } else if matches!(draft.world.node(&host.name), Seen::Present(_)) {
        Err(Reason::Unfit("the cluster already has a Node of its name".into()))
    } else {
        Ok(())
    }
}
