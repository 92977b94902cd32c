//! Firewall: our nftables table on every machine, after the proxy that installing it may need.
//!
//! New rules are tried on each host before they are saved. They go to one machine of the cluster
//! first, then to one of each other pool, and to the rest of a pool once they have lasted there.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use crate::model::*;
use crate::plan::{Draft, Flow, Halt, Machine, Wanted};
use crate::render::{self, Guarded, Peer, Surroundings};
use crate::wire::{FIREWALL_RULES, Facts, HostSpec, Section};

struct Host<'m, 'a> {
    machine: &'m Machine<'a>,
    facts: &'a Facts,
    spec: Rc<Wanted>,
    has_rules: bool,
}

pub fn run(draft: &mut Draft) {
    let (orb, peers) = (draft.orb, draft.peers());
    let machines = draft.machines_where(|record| record.stage != Stage::Leaving);
    keep_the_way_out(draft, &machines, &peers);

    let surroundings = Surroundings::new(orb, &peers, provided_endpoint(draft));
    let mut specs = BTreeMap::new();
    let hosts: Vec<_> = (machines.iter().filter(|machine| machine.spec.is_some()))
        .filter_map(|machine| {
            let facts = *machine.host.as_ref().ok()?;
            let spec = specs.entry(Guarded::of(machine, facts)).or_insert_with_key(|host| {
                let render = |it| render::firewall(orb, it, host, &surroundings);
                Rc::new(Wanted::from(orb.firewall.as_ref().map(render).unwrap_or_default()))
            });
            Some(Host { machine, facts, has_rules: has_rules(facts, spec), spec: spec.clone() })
        })
        .collect();
    let order = Order::of(draft, &machines, &hosts);
    for host in &hosts {
        let flow = keep(draft, host, &order, &surroundings);
        draft.conclude(Some(&host.machine.name), flow);
    }
}

fn keep_the_way_out(draft: &mut Draft, machines: &[Rc<Machine>], peers: &[Peer]) {
    let endpoint = draft.records.cluster.as_ref().and_then(|it| it.endpoint.as_deref());
    let render =
        |pool: &Pool| Wanted::from(render::outbound(draft.orb, &pool.host, endpoint, peers));
    let specs: BTreeMap<_, _> =
        draft.orb.pools.iter().map(|(name, it)| (name, render(it))).collect();
    for machine in machines {
        if let (Some(spec), Ok(facts)) = (specs.get(&machine.pool), &machine.host) {
            let flow = draft.converge((&machine.name, facts), Section::Outbound, spec);
            draft.conclude(Some(&machine.name), flow);
        }
    }
}

fn provided_endpoint(draft: &Draft) -> Option<IpAddr> {
    let provided = draft.orb.provided_endpoint()?;
    let recorded = draft.records.cluster.as_ref().and_then(|it| it.endpoint.as_ref());
    let recorded = recorded.and_then(|endpoint| endpoint.parse::<SocketAddr>().ok());
    recorded.or_else(|| draft.address_of(&provided).ok().flatten()).map(|address| address.ip())
}

fn has_rules(facts: &Facts, spec: &HostSpec) -> bool {
    let applied = facts.sections.get(&Section::Firewall);
    let rules = spec.files.iter().find(|file| file.path == FIREWALL_RULES);
    rules.is_none_or(|rules| applied.is_some_and(|applied| applied.has_file(rules)))
}

fn keep(draft: &mut Draft, host: &Host, order: &Order, surroundings: &Surroundings) -> Flow {
    let Host { machine, facts, spec, .. } = host;
    if host.has_rules {
        return draft.converge((&machine.name, facts), Section::Firewall, spec);
    }
    draft.note_lag(Section::Firewall, &machine.name);
    let halt = order.admits(draft, host).err().unwrap_or_else(|| start_trial(draft, host));
    // Until it has the new rules, the old ones are kept whole and their peers up to date.
    let peers = std::slice::from_ref(&surroundings.peers);
    let mended = draft.mend((&machine.name, facts), Section::Firewall, peers);
    if mended.is_ok() {
        draft.admitting.insert(machine.name.clone());
    }
    draft.conclude(Some(&machine.name), mended);
    Err(halt)
}

fn start_trial(draft: &mut Draft, Host { machine, spec, .. }: &Host) -> Halt {
    let Some(revision) = draft.records.revision.accepted.clone() else { return Halt::InMotion };
    let paths = if machine.stage == Stage::Joined { draft.paths_of(machine) } else { Vec::new() };
    // With quorum, a peer is alive even if none can be asked.
    let has_peers =
        draft.world.etcd().is_ok_and(|it| it.members.iter().filter(|it| !it.learner).count() > 1);
    let is_voter = machine.is_joined_control_plane();
    if is_voter && has_peers && paths.iter().all(|path| path.from != machine.name) {
        return Reason::NoWitness.into();
    }
    let trial = HostAction::TryFirewall { spec: HostSpec::clone(spec), paths, revision };
    draft.act(Action::Host(machine.name.clone(), trial))
}

/// Whose turn it is for new rules.
struct Order<'m> {
    /// Each pool's first machine with the new rules; failing that, the one that is to get them.
    canaries: BTreeMap<&'m PoolName, Canary<'m>>,
    /// The canary whose trial all others wait for.
    first: Option<&'m MachineName>,
    /// A member on which the rules have failed.
    condemned: Option<Reason>,
}

#[derive(Clone, Copy)]
struct Canary<'m> {
    name: &'m MachineName,
    has_rules: bool,
    is_ready: bool,
    has_lasted: bool,
    /// Its trial can go ahead, or is what has silenced it.
    holds_up_other_pools: bool,
}

impl<'m> Order<'m> {
    fn of(draft: &Draft, machines: &'m [Rc<Machine>], hosts: &[Host<'m, '_>]) -> Self {
        let members = || hosts.iter().filter(|host| host.machine.stage == Stage::Joined);
        let mut canaries: BTreeMap<_, Canary> = BTreeMap::new();
        for host @ &Host { machine, has_rules, .. } in members() {
            // None ranks higher, and in a large pool most are like it.
            if canaries.get(&machine.pool).is_some_and(|it| it.is_ready && it.has_lasted) {
                continue;
            }
            let candidate = Canary {
                name: &machine.name,
                has_rules,
                is_ready: machine.is_ready(),
                has_lasted: has_rules && draft.has_lasted(machine, Section::Firewall),
                holds_up_other_pools: draft.unless_paused(&machine.pool).is_ok()
                    && locked_out(draft.orb, host.facts).is_none(),
            };
            let canary = canaries.entry(&machine.pool).or_insert(candidate);
            let rank = |it: &Canary| (it.has_rules, it.is_ready, it.has_lasted);
            if rank(&candidate) > rank(canary) {
                *canary = candidate;
            }
        }
        // An earlier machine that has gone silent may have had its turn, and been cut off by it.
        for silent in machines
            .iter()
            .filter(|it| it.stage == Stage::Joined && it.removal.is_none() && it.host.is_err())
        {
            let mut failures = draft.snapshot.attempts.failures.values();
            let was_tried =
                silent.busy || failures.any(|it| it.machine.as_ref() == Some(&silent.name));
            let is_ahead = |it: &Canary| !it.has_rules && silent.name < *it.name;
            if canaries.get(&silent.pool).is_none_or(is_ahead) {
                let canary = Canary {
                    name: &silent.name,
                    has_rules: false,
                    is_ready: false,
                    has_lasted: false,
                    holds_up_other_pools: was_tried,
                };
                canaries.insert(&silent.pool, canary);
            }
        }
        let due = canaries.values().find(|it| !it.has_rules && it.holds_up_other_pools);
        let condemned = members().find_map(|host| condemnation(draft, host));
        Self { first: due.map(|canary| canary.name), canaries, condemned }
    }

    fn admits(&self, draft: &Draft, host: &Host) -> Flow {
        let machine = host.machine;
        if let Some(bastion) = locked_out(draft.orb, host.facts) {
            return Err(Reason::WouldLockOut(bastion).into());
        }
        if let Some(reason) = self.condemned.clone().or_else(|| condemnation(draft, host)) {
            return Err(reason.into());
        }
        let canary = self.canaries.get(&machine.pool);
        // A machine that is out of service has nothing to lose, and may need the change to recover.
        // But ahead of a Ready one it would become the canary, and prove nothing.
        let is_known_down = machine.node_if_any().is_ok() && !machine.is_ready();
        let may_go_early = is_known_down && canary.is_none_or(|it| it.has_rules || !it.is_ready);
        if machine.stage != Stage::Joined || may_go_early {
            return Ok(());
        }
        // The API may be down for want of these very rules.
        let is_blind = machine.is_control_plane() && machine.node_if_any().is_err();
        let ahead = match canary {
            Some(canary) if *canary.name == machine.name => self.first,
            Some(canary) if !(canary.has_lasted && (canary.is_ready || is_blind)) => {
                Some(canary.name)
            }
            Some(_) | None => None,
        };
        let ahead = ahead.filter(|name| **name != machine.name);
        ahead.map_or(Ok(()), |name| Err(Reason::Canary(name.clone()).into()))
    }
}

/// The bastion's address, if the orb does not let it in.
fn locked_out(orb: &Orb, facts: &Facts) -> Option<IpAddr> {
    let allowed = &orb.firewall.as_ref()?.ssh_from;
    facts.ssh_client.filter(|bastion| !allowed.iter().any(|network| network.contains(bastion)))
}

fn condemnation(draft: &Draft, host: &Host) -> Option<Reason> {
    let rollback = host.facts.firewall_rollback.as_ref()?;
    (draft.records.revision.accepted.as_deref() == Some(&rollback.revision))
        .then(|| Reason::RulesCondemned(host.machine.name.clone(), rollback.cause.clone()))
}
