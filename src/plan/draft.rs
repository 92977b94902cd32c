//! The plan in the making, and the one gate that every action passes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::fitness::Twins;
use super::roster::Roster;
use super::tally::Tallies;
use super::work::Goals;
use super::{Machine, Plan, Snapshot};
use crate::model::*;
use crate::render::Peer;
use crate::wire::Section;

/// Why a step stops short for one machine.
pub enum Halt {
    /// It acted, recorded, or will have more to go on in a moment.
    InMotion,
    Waiting(Reason),
}

impl From<Reason> for Halt {
    fn from(reason: Reason) -> Self {
        Self::Waiting(reason)
    }
}

/// `Ok` means that this much already holds, so a step reads as a list of `?`.
pub type Flow<T = ()> = Result<T, Halt>;

pub struct Draft<'a> {
    pub orb: &'a Orb,
    pub world: &'a Observations,
    pub snapshot: &'a Snapshot<'a>,
    pub now: Timestamp,
    /// The intended records, with this plan's changes so far.
    pub records: Records,
    pub twins: Twins<'a>,
    pub goals: Goals<'a>,
    pub tallies: Tallies,
    /// The hosts that wait for new firewall rules, and let every machine in under their old ones.
    pub admitting: BTreeSet<MachineName>,
    /// The reachable machines on which a section is not what it should be.
    pub(super) lagging: BTreeMap<Section, BTreeSet<MachineName>>,
    pub(super) roster: Roster<'a>,
    step: Step,
    plan: Plan,
    taken: BTreeSet<Subject>,
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, now: Timestamp) -> Self {
        let mut draft = Self {
            orb: snapshot.orb,
            world: snapshot.world,
            snapshot,
            now,
            records: snapshot.intended.clone(),
            twins: Twins::among(snapshot.world),
            goals: Goals::of(snapshot.orb),
            tallies: Tallies::default(),
            admitting: BTreeSet::new(),
            step: Step::Intake,
            plan: Plan { in_motion: !snapshot.attempts.busy.is_empty(), ..Plan::default() },
            taken: BTreeSet::new(),
            lagging: BTreeMap::new(),
            roster: Roster::default(),
        };
        draft.review_all();
        draft
    }

    pub fn run(&mut self, step: Step, ensure: fn(&mut Draft)) {
        self.step = step;
        ensure(self);
    }

    pub fn note_convergence(&mut self) {
        let Revisions { accepted, converged, .. } = &self.records.revision;
        let at_rest = !self.plan.in_motion && self.plan.waits.is_empty() && !self.orb.paused;
        if let Some(commit) = accepted.clone().filter(|_| at_rest && accepted != converged) {
            self.record(Change::Converge(commit));
        }
    }

    pub fn finish(self) -> Plan {
        self.plan
    }

    /// Takes each of these machines one move further. A busy one is left out altogether, since
    /// nothing that its action touches is known.
    pub fn advance(
        &mut self,
        wanted: impl Fn(&MachineRecord) -> bool,
        mut step: impl FnMut(&mut Self, &Machine<'a>) -> Flow,
    ) {
        for machine in self.lined_up(wanted) {
            let flow = if machine.busy { Err(Halt::InMotion) } else { step(self, &machine) };
            self.conclude(Some(&machine.name), flow);
        }
    }

    pub fn conclude(&mut self, machine: Option<&MachineName>, flow: Flow) {
        match flow {
            Ok(()) => {}
            Err(Halt::InMotion) => self.plan.in_motion = true,
            Err(Halt::Waiting(reason)) => self.wait(machine, reason),
        }
    }

    pub fn wait(&mut self, machine: Option<&MachineName>, reason: Reason) {
        if reason.is_fleeting() {
            self.plan.in_motion = true;
            return;
        }
        let deadline = match reason.holds_up_a_drain() {
            true => machine.and_then(|name| self.drain_deadline(self.records.machines.get(name)?)),
            false => self.deadline_after_window(&reason),
        };
        let machine = machine.filter(|_| !reason.is_cluster_wide()).cloned();
        self.plan.waits.push(Wait { step: self.step, machine, reason, deadline });
    }

    pub fn record(&mut self, change: Change) -> Halt {
        self.records.apply(&change);
        match change.machine() {
            Some(name) => self.review(name),
            None => self.review_all(),
        }
        self.tallies.outdate(change.machine());
        self.plan.changes.push(change);
        self.plan.in_motion = true;
        Halt::InMotion
    }

    pub fn update(&mut self, machine: &MachineName, change: MachineChange) -> Halt {
        self.record(Change::Machine(machine.clone(), change))
    }

    /// Starts the action, unless it is unrecorded, paused, backing off or its subject is busy.
    pub fn act(&mut self, action: Action) -> Halt {
        let machine = action.machine();
        if let Some(record) = machine.and_then(|name| self.records.machines.get(name))
            && let Err(paused) = self.unless_paused(&record.pool)
        {
            return paused;
        }
        if !self.is_licensed(&action) {
            return Halt::InMotion;
        }
        let failure = self.snapshot.attempts.failure_of(&action);
        // The failure stays on show during the retry, so that its wait keeps its age.
        let halt = failure.map_or(Halt::InMotion, |failure| Reason::of(&action, failure).into());
        if failure.is_none_or(|failure| failure.retry_at <= self.now)
            && !self.is_busy(&action.subject())
        {
            self.roster.note_busy(&action.subject());
            self.taken.insert(action.subject());
            self.plan.actions.push(action);
            self.plan.steps.push(self.step);
            self.plan.in_motion = true;
        }
        halt
    }

    pub fn is_busy(&self, subject: &Subject) -> bool {
        let has_job = |name| self.world.host(name).is_ok_and(|host| host.facts.job.is_some());
        self.taken.contains(subject)
            || self.snapshot.attempts.busy.contains(subject)
            || matches!(subject, Subject::Machine(name) if has_job(name))
    }

    pub fn unless_paused(&self, pool: &PoolName) -> Flow {
        let is_paused = self.orb.pools.get(pool).is_some_and(|pool| pool.paused);
        match is_paused && !self.records.destroying {
            true => Err(Reason::PoolPaused(pool.clone()).into()),
            false => Ok(()),
        }
    }

    /// Record, then act: everything that an action rests on has reached the remote.
    fn is_licensed(&self, action: &Action) -> bool {
        let Some(pushed) = self.snapshot.pushed else { return false };
        let name = action.machine();
        let has_pin = |name| {
            self.is_on_remote(|it| it.host_keys.get(name) == self.records.host_keys.get(name))
        };
        if !name.is_none_or(has_pin) {
            return false;
        }
        let record = name.and_then(|name| pushed.machines.get(name));
        let is_settled = name.is_none() || record.is_some_and(|it| it.stage == Stage::Joined);
        if action.is_in_place() && is_settled {
            return true;
        }
        !self.snapshot.pushes_fail && self.is_on_remote(|records| self.agrees_with(records, name))
    }

    /// A record that was changed and changed back matches the last push, but not the next.
    fn is_on_remote(&self, holds: impl Fn(&Records) -> bool) -> bool {
        self.snapshot.pushed.is_some_and(&holds) && self.snapshot.in_flight.is_none_or(&holds)
    }

    fn agrees_with(&self, other: &Records, machine: Option<&MachineName>) -> bool {
        let intended = &self.records;
        machine.is_none_or(|name| other.machines.get(name) == intended.machines.get(name))
            && other.cluster == intended.cluster
            && other.destroying == intended.destroying
            && other.revision.accepted == intended.revision.accepted
    }

    pub fn is_pushed(&self, name: &MachineName) -> bool {
        let record = self.records.machines.get(name);
        record.is_some() && self.is_on_remote(|records| records.machines.get(name) == record)
    }

    /// By name, and from the records alone, so that no allow list shrinks because a host cannot be
    /// seen.
    pub fn peers(&self) -> Vec<Peer> {
        let peer = |(name, record): (&MachineName, &std::sync::Arc<MachineRecord>)| {
            Some(Peer {
                name: name.clone(),
                pool: record.pool.clone(),
                role: record.role,
                address: record.address?,
                ipv6: record.ipv6,
                has_arrived: record.has_arrived(),
                is_marked: record.removal.is_some(),
                withdrawn: record.stage == Stage::Leaving
                    || record.proof().is_some_and(Proof::interrupts),
            })
        };
        self.records.machines.iter().filter_map(peer).collect()
    }
}
