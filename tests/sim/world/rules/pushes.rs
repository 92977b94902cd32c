//! What must hold of each commit: serials, names, the CA and the pools' budgets.

use std::sync::Arc;

use super::REACTION;
use crate::current;
use crate::model::*;
use crate::ports::NewCommit;
use crate::sim::world::{Seconds, World, seconds};

impl World {
    pub(in crate::sim::world) fn check_push(&mut self, commit: &NewCommit) {
        self.require(commit.path == "current.yml", format_args!("{} is written", commit.path));
        self.require(!commit.content.contains("token."), "a token is committed");
        let current = Arc::new(current::parse(commit.content).expect("current.yml reads back"));
        let Some(earlier) = self.rules.pushed.replace(current.clone()) else { return };
        let (before, after) = (&earlier.records, &current.records);

        if after.owner != before.owner {
            self.rules.last_take_over = Some(self.now);
        }
        self.require(after.serial > before.serial, "the serial does not rise");
        self.require(after.orb == before.orb, "the orb's id changes");
        let ca = |records: &Records| records.cluster.as_ref()?.bootstrap.ca_hash().cloned();
        let keeps_ca = ca(before).is_none() || ca(before) == ca(after) || before.destroying;
        self.require(keeps_ca, "the CA changes");
        let keeps_requests = before.requests.keys().all(|id| after.requests.contains_key(id));
        self.require(keeps_requests, "a request is forgotten");

        for (name, record) in &before.machines {
            if !record.is_static() && !after.machines.contains_key(name) {
                self.require(!self.hosts.contains_key(name), format_args!("{name} is leaked"));
                self.rules.spent_names.insert(name.clone());
            }
        }
        for (name, record) in &after.machines {
            self.require(!self.rules.spent_names.contains(name), format_args!("{name} is reused"));
            let was_disrupted = before.machines.get(name).is_some_and(|it| it.disruption.is_some());
            if let Some(disruption) = record.disruption.as_ref().filter(|_| !was_disrupted) {
                let decided = seconds(disruption.since);
                let is_whole = self.is_whole(&record.pool, decided, &current);
                if !(record.is_rolled() && is_whole) {
                    self.check_budget(name, &record.pool, (decided, is_whole), [before, after]);
                }
            }
        }
    }

    /// Whether the pool has all its machines in service, without those that are disrupted.
    fn is_whole(&self, pool: &PoolName, decided: Seconds, current: &Current) -> bool {
        let was_ready = |name| {
            self.cluster.nodes.get(name).is_some_and(|it| it.last_ready + REACTION >= decided)
        };
        let is_free = |record: &MachineRecord| {
            record.disruption.as_ref().is_none_or(|it| seconds(it.since) > decided)
        };
        let members = current.records.machines.iter().filter(|(_, record)| record.pool == *pool);
        let in_service =
            members.filter(|(name, record)| is_free(record) && was_ready(name)).count();
        current.report.pools.get(pool).is_some_and(|pool| in_service >= pool.desired)
    }

    /// No machine is taken out of service without this record, so the budget is judged here.
    fn check_budget(
        &mut self,
        name: &MachineName,
        pool: &PoolName,
        (decided, is_whole): (Seconds, bool),
        [before, records]: [&Records; 2],
    ) {
        let nodes = &self.cluster.nodes;
        let was_down =
            |name| nodes.get(name).is_none_or(|it| it.last_unready + REACTION >= decided);
        if was_down(name) {
            return;
        }
        let is_out = |other, record: &MachineRecord| {
            let taken = record.disruption.as_ref().map(|it| seconds(it.since));
            // Within one second, one that needed no budget may have been decided on second.
            let was_free = was_down(other) || (record.is_rolled() && is_whole);
            let is_held =
                taken.is_some_and(|taken| taken < decided || (taken == decided && !was_free));
            let is_unwell = nodes.get(other).is_some_and(|it| it.last_ready + REACTION < decided);
            let is_disturbed = self.hosts.get(other).is_some_and(|host| host.is_recovering)
                || nodes.get(other).is_some_and(|it| it.node.cordon_is_ours);
            // A join that this very push records may have been noted after the decision.
            let was_joined = before.machines.get(other).is_some_and(|it| it.stage == Stage::Joined);
            is_held
                || (record.stage == Stage::Joined
                    && was_joined
                    && (is_unwell || (is_disturbed && taken.is_none())))
        };
        let others =
            records.machines.iter().filter(|(other, it)| *other != name && it.pool == *pool);
        let out: Vec<_> =
            others.filter(|(other, it)| is_out(other, it)).map(|(it, _)| it.to_string()).collect();
        let limit = self.budgets.get(&**pool).copied().unwrap_or(1);
        self.require(out.len() < limit, format_args!("{name} is disrupted while {out:?} are out"));
    }
}
