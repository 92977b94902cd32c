//! The daemon is killed before and after each change that it makes, one crash to a run. Every run
//! has to end as the run without a crash does.
//!
//! A plain run tries a sample. `ORBKEEPER_CRASH_POINTS=all` tries each, and a number replays one.

use std::collections::BTreeMap;

use super::harness::{BALANCED, METAL, Sim, in_paused_time};
use super::scenarios::backups::order_restore;
use super::world::Seconds;

/// Odd, so that the sample has points both before and after a change.
const SAMPLE_STEP: usize = 61;
/// For a short while, a job that the dead daemon began is still running. After the longer, it is over.
const DOWNTIMES: [Seconds; 3] = [0, 5, 200];

#[derive(Clone, Copy, Debug)]
enum Work {
    Create,
    Grow,
    Shrink,
    Upgrade,
    Replace,
    Repair,
    Reboot,
    Restore,
}

impl Work {
    async fn begin(self) -> Sim {
        let mut sim = match self {
            Self::Create => return Sim::new(BALANCED),
            Self::Shrink | Self::Reboot => Sim::converged(METAL).await,
            _ => Sim::converged(BALANCED).await,
        };
        sim.world().deploy(3, 1);
        match self {
            Self::Create => {}
            Self::Grow => {
                sim.set("pools.control.nodes", "5");
                sim.set("pools.web.nodes", "3");
            }
            Self::Shrink => {
                sim.set("pools.control.nodes", "1");
                sim.set("pools.web.nodes", "1");
                sim.request("{id: a, confirmShrink: {control: 1, web: 1}}");
            }
            Self::Upgrade => sim.set("cluster.kubernetes", "1.33.4"),
            Self::Replace => sim.request("{id: a, replace: {pools: [control, web]}}"),
            Self::Repair => {
                sim.world().power_off("control-1");
                sim.world().power_off("web-2");
                sim.until("both to be missed", |sim| sim.ready_nodes().len() == 3).await;
                sim.set("pools.control.repair.after", "1m");
                sim.set("pools.web.repair.after", "1m");
            }
            Self::Reboot => sim.request("{id: a, reboot: {pools: [control, web]}}"),
            Self::Restore => {
                sim.set("maintenance.etcdSnapshots", "{every: 6h}");
                sim.converge().await;
                sim.world().vanish("control-1");
                order_restore(&sim, "back");
            }
        }
        sim
    }

    /// `None` if the work is done before that point comes.
    async fn outcome(self, crash_point: Option<usize>) -> Option<Outcome> {
        let mut sim = self.begin().await;
        if let Some(point) = crash_point {
            sim.crash_at(point).await.then_some(())?;
            sim.pass(DOWNTIMES[point / 2 % DOWNTIMES.len()]).await;
            sim.restart();
        }
        sim.finish_all_work().await;
        sim.pass(70).await;
        let outcome = Outcome::of(&sim);
        sim.stays_quiet(60).await;
        Some(outcome)
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// Names are never used twice, so a machine too many would show here even if it is gone again.
    hosts: Vec<String>,
    ready: Vec<String>,
    cordoned: Vec<String>,
    kubelets: Vec<String>,
    members: usize,
    voters: usize,
    reboots: BTreeMap<String, usize>,
}

impl Outcome {
    fn of(sim: &Sim) -> Self {
        let mut reboots = BTreeMap::new();
        for reboot in sim.effects("reboot ") {
            *reboots.entry(reboot).or_default() += 1;
        }
        let members = sim.world().cluster.members.len();
        let voters = sim.world().voters().len();
        Self {
            hosts: sim.hosts(),
            ready: sim.ready_nodes(),
            cordoned: sim.cordoned(),
            kubelets: sim.kubelets(),
            members,
            voters,
            reboots,
        }
    }
}

fn survives_crashes(work: Work) {
    let points = match std::env::var("ORBKEEPER_CRASH_POINTS").as_deref() {
        Err(_) => (work as usize..usize::MAX).step_by(SAMPLE_STEP),
        Ok("all") => (0..usize::MAX).step_by(1),
        Ok(one) => (one.parse().expect("`all` or a number")..usize::MAX).step_by(usize::MAX),
    };
    let run = |point| in_paused_time(format!("{work:?} at {point:?}"), move || work.outcome(point));
    let expected = run(None).flatten().expect("it works without a crash");
    let (mut tried, mut failed) = (0, Vec::new());
    for point in points {
        match run(Some(point)) {
            Some(None) => break,
            Some(Some(outcome)) if outcome == expected => {}
            other => failed.push((point, other.flatten())),
        }
        tried += 1;
        assert!(failed.len() < 5, "{failed:#?} is not {expected:#?}");
    }
    println!("{work:?}: {tried} crash points");
    assert!(tried > 0 && failed.is_empty(), "of {tried} runs, {failed:#?} is not {expected:#?}");
}

#[test]
fn creation_survives_a_crash() {
    survives_crashes(Work::Create);
}

#[test]
fn growth_survives_a_crash() {
    survives_crashes(Work::Grow);
}

#[test]
fn a_shrink_survives_a_crash() {
    survives_crashes(Work::Shrink);
}

#[test]
fn an_upgrade_survives_a_crash() {
    survives_crashes(Work::Upgrade);
}

#[test]
fn a_replacement_survives_a_crash() {
    survives_crashes(Work::Replace);
}

#[test]
fn a_repair_survives_a_crash() {
    survives_crashes(Work::Repair);
}

#[test]
fn a_reboot_survives_a_crash() {
    survives_crashes(Work::Reboot);
}

#[test]
fn a_restore_survives_a_crash() {
    survives_crashes(Work::Restore);
}
