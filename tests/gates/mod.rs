//! Each test brings the planner to the brink of a step, puts one obstacle in its way, and expects
//! it to hold back. Most checks back each other up, so whole scenarios cannot tell if one is gone.

mod joining;
mod leaving;
mod proofs;
mod restarting;
mod restoring;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Plan, Snapshot, plan};
use crate::desired;
use crate::forecast::Run;
use crate::model::*;
use crate::sim::{BALANCED, CONTAINERS, METAL, set_at};
use crate::wire::{Facts, Section};

const LONG_AGO: Timestamp = Timestamp::UNIX_EPOCH;

struct Scene {
    run: Run,
    desired: serde_yaml::Value,
    /// Unless it is all that is intended.
    pushed: Option<Records>,
    in_flight: Option<Records>,
    pushes_fail: bool,
    restore: Option<RestoreOrder>,
    attempts: Attempts,
}

fn name(text: &str) -> MachineName {
    text.parse().unwrap()
}

fn read(desired: &serde_yaml::Value) -> Orb {
    let text = serde_yaml::to_string(desired).unwrap();
    let file = |path: &str| {
        let content = if path == desired::FILE { &text } else { "age-encryption.org/v1\ntoken" };
        Ok(Files::from([(path.to_owned(), content.into())]))
    };
    desired::load(desired::FILE, &file).orb.unwrap()
}

/// Such as `reboot cp-a` or `cp-a Disrupt(...)`.
fn steps_of(plan: &Plan) -> Vec<String> {
    let change = |change: &Change| match change {
        Change::Machine(name, change) => format!("{name} {change:?}"),
        Change::Drop(name) => format!("{name} Drop"),
        other => format!("{other:?}"),
    };
    plan.actions.iter().map(Action::to_string).chain(plan.changes.iter().map(change)).collect()
}

impl Scene {
    fn new(orb: &str) -> Self {
        let desired = serde_yaml::from_str(orb).unwrap();
        let run = Run::from_nothing(&read(&desired), "2027-01-01T00:00Z".parse().unwrap()).unwrap();
        Self {
            run,
            desired,
            pushed: None,
            in_flight: None,
            pushes_fail: false,
            restore: None,
            attempts: Attempts::default(),
        }
    }

    /// Converged, and then edited.
    fn after(orb: &str, path: &str, yaml: &str) -> Self {
        let mut scene = Self::new(orb);
        scene.run.finish(None).unwrap();
        scene.set(path, yaml);
        scene
    }

    fn requested(orb: &str, what: &str, machine: &str) -> Self {
        Self::after(orb, "requests", &format!("[{{id: a, {what}: {{machines: [{machine}]}}}}]"))
    }

    fn set(&mut self, path: &str, yaml: &str) {
        set_at(&mut self.desired, path, yaml);
        self.run.orb = read(&self.desired);
    }

    fn plan(&self) -> Plan {
        let Run { orb, records, world, now, .. } = &self.run;
        let snapshot = Snapshot {
            orb,
            goal: Goal::Reconcile,
            is_paused: false,
            restore: self.restore.as_ref(),
            pushed: self.pushed.as_ref().or(Some(records)),
            in_flight: self.in_flight.as_ref(),
            intended: records,
            pushes_fail: self.pushes_fail,
            world: &world.seen,
            ages: &world.ages,
            attempts: &self.attempts,
        };
        plan(&snapshot, *now)
    }

    #[track_caller]
    fn approach(&mut self, step: &str) {
        for round in 0..200 {
            let plan = self.plan();
            if steps_of(&plan).iter().any(|it| it.contains(step)) {
                return;
            }
            self.run.take_turn(round, &plan, SignedDuration::from_secs(1)).unwrap();
        }
        panic!("it never comes to {step}: {:?}", self.plan().waits);
    }

    #[track_caller]
    fn holds_back(mut self, step: &str, obstacle: impl FnOnce(&mut Self)) {
        self.approach(step);
        obstacle(&mut self);
        let steps = steps_of(&self.plan());
        assert!(!steps.iter().any(|it| it.contains(step)), "it goes on: {steps:#?}");
    }

    fn record(&mut self, machine: &str) -> &mut MachineRecord {
        Arc::make_mut(self.run.records.machines.get_mut(&name(machine)).unwrap())
    }

    fn cluster(&mut self) -> &mut ClusterRecord {
        self.run.records.cluster.as_mut().unwrap()
    }

    fn facts(&mut self, machine: &str) -> &mut Facts {
        self.run.world.facts(&name(machine)).unwrap()
    }

    fn node(&mut self, machine: &str) -> &mut Node {
        self.run.world.node(&name(machine)).unwrap()
    }

    fn member(&mut self, machine: &str) -> &mut Member {
        let address = self.record(machine).address;
        let mut members = self.run.world.etcd().unwrap().members.iter_mut();
        members.find(|member| member.address == address).unwrap()
    }

    fn add_node(&mut self, node: &str, like: &str) {
        let like = self.node(like).clone();
        self.run.world.seen.cluster.as_mut().unwrap().nodes.insert(name(node), like);
    }

    fn stop_api_server(&mut self, machine: &str) {
        self.run.world.seen.control_plane.as_mut().unwrap().serving.remove(&name(machine));
    }

    fn lose_sight_of(&mut self, machine: &str) {
        self.run.world.seen.hosts.insert(name(machine), Err(Doubt::Failed("no route".into())));
    }

    fn spoil_balancer(&mut self, machine: &str) {
        let applied = self.facts(machine).sections.get_mut(&Section::Balancer).unwrap();
        applied.drift.push("its file was changed".into());
    }

    fn keep_busy(&mut self, machine: &str) {
        self.attempts.busy.insert(Subject::Machine(name(machine)));
    }

    /// It has failed, and its retry is not due.
    fn fail(&mut self, action: &str) {
        let failure =
            Failure { machine: None, error: "it broke".into(), count: 1, retry_at: Timestamp::MAX };
        self.attempts.failures.insert(action.into(), failure);
    }

    fn fail_snapshots(&mut self) {
        self.run.world.etcd().unwrap().last_snapshot = None;
        self.fail("take an etcd snapshot");
    }
}
