//! Every machine is replaced while clients keep asking, and then two are killed.

use super::*;
use crate::harness::{Images, without_a_failed_request};

const NEW_CONTROL_PLANES: [&str; 3] = ["control-4", "control-5", "control-6"];
const NEW_WORKERS: [&str; 2] = ["web-3", "web-4"];

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn machines_are_replaced_with_no_lost_request_and_repaired() -> Result<()> {
    Lab::run(
        "replacement",
        Images::Default,
        &[
            CREATION,
            ("a new image rolls the workers blue/green", workers_roll_blue_green),
            ("a request replaces all three control planes", control_planes_are_replaced),
            ("with one voter dead, the others are not rebooted", a_dead_voter_holds_up_reboots),
            ("a dead control plane and a dead worker are replaced", the_dead_are_replaced),
        ],
    )
}

fn workers_roll_blue_green(lab: &Lab) -> Result<()> {
    without_a_failed_request(lab, &probes(), || {
        lab.repo.push("Use another image", |orb| {
            orb["pools"]["web"]["machine"] = json!({"image": "orbkeeper/machine:latest"});
            orb["pools"]["web"]["rollout"] = json!({"maxSurge": "100%"});
        })?;
        lab.converge()
    })?;

    expect_whole(lab, &CONTROL_PLANES, &NEW_WORKERS)?;
    expect_names(
        "the nodes with the pool's settings",
        &nodes_with_room_for(lab, "42")?,
        &NEW_WORKERS,
    )?;
    let log = lab.daemon.log()?;
    let (before_evictions, _) =
        log.split_once("action started: drain").context("no pod was moved")?;
    ensure!(
        before_evictions.matches("action done: cordon").count() == 2,
        "a drain began too early"
    );
    let events = lab.kubectl("describe node web-3")?;
    ensure!(events.contains("MachineJoined"), "the Node has no Event of ours: {events}");
    Ok(())
}

fn control_planes_are_replaced(lab: &Lab) -> Result<()> {
    without_a_failed_request(lab, &probes(), || {
        lab.repo.push_request("fresh", "replace", json!({"pools": ["control"]}))?;
        lab.converge()
    })?;

    lab.repo.expect_done("fresh")?;
    expect_flag(&NEW_CONTROL_PLANES, "--event-ttl=3h")?;
    expect_whole(lab, &NEW_CONTROL_PLANES, &NEW_WORKERS)
}

fn a_dead_voter_holds_up_reboots(lab: &Lab) -> Result<()> {
    machine("control-4").kill()?;
    lab.until_wait("unreachable")?;
    lab.repo.push_request("kernel", "reboot", json!({"machines": ["control-5", "control-6"]}))?;
    lab.until_wait("only 1 of 3 voters would be up")?;
    lab.repo.push("Take the reboots back", |orb| orb["requests"] = json!([]))?;
    lab.until("the request is over", || Ok(lab.repo.expect_done("kernel").is_ok()))?;
    expect_names("the cordoned nodes", &lab.cordoned_nodes()?, &[])
}

fn the_dead_are_replaced(lab: &Lab) -> Result<()> {
    lab.repo.push("Repair both pools", |orb| {
        for pool in ["control", "web"] {
            orb["pools"][pool]["repair"] = json!({"after": "30s"});
        }
    })?;
    machine("web-3").kill()?;
    lab.until("the worker is replaced", || Ok(lab.repo.history()?.contains("join web-5")))?;
    lab.converge()?;
    lab.until("the cluster is whole", || Ok(lab.members()?.len() == 5))?;

    expect_whole(lab, &["control-5", "control-6", "control-7"], &["web-4", "web-5"])?;
    let log = lab.daemon.log()?;
    let (before_join, _) = log.split_once("action started: join control-7").context("no join")?;
    ensure!(before_join.contains("action done: take control-4 out of etcd"), "the join came first");
    Ok(())
}
