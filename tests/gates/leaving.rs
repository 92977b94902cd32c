use super::*;

fn replacing(machine: &str) -> Scene {
    Scene::requested(BALANCED, "replace", machine)
}

/// Its Node has long been NotReady, in a pool that is repaired.
fn long_down(pool: &str) -> Scene {
    let mut scene = Scene::after(BALANCED, &format!("pools.{pool}.repair.after"), "5m");
    scene.run.world.ages.api = Some(LONG_AGO);
    let node = scene.node(&format!("{pool}-1"));
    (node.ready, node.unready_since) = (false, Some(LONG_AGO));
    scene
}

/// A new machine has long been silent, and has not joined.
fn stillborn() -> Scene {
    let mut scene = Scene::after(BALANCED, "pools.web.repair.after", "5m");
    scene.set("pools.web.nodes", "3");
    scene.approach("join web-3");
    scene.lose_sight_of("web-3");
    scene.record("web-3").arriving = Some(LONG_AGO);
    scene.run.world.ages.api = Some(LONG_AGO);
    scene.run.world.ages.silence.insert(name("web-3"), LONG_AGO);
    scene
}

#[test]
fn repair_spares_a_paused_pool_and_the_machine_that_is_the_endpoint() {
    long_down("web").holds_back("web-1 Mark", |it| it.set("pools.web.paused", "true"));
    long_down("control").holds_back("control-1 Mark", |it| {
        it.cluster().endpoint = it.record("control-1").address.map(|it| format!("{it}:6443"));
    });
}

#[test]
fn a_new_machine_is_not_given_up_during_a_hop_or_if_its_node_is_ready() {
    stillborn().holds_back("web-3 Mark", |it| it.add_node("web-3", "web-1"));
    stillborn().holds_back("web-3 Mark", |it| {
        it.cluster().upgrade = Some(Hop { to: "1.33.4".parse().unwrap(), proven: true });
    });
}

#[test]
fn a_healthy_voter_neither_starts_to_leave_nor_leaves_before_a_dead_one() {
    for step in ["control-1 Disrupt", "take control-1 out of etcd"] {
        replacing("control-1").holds_back(step, |it| it.member("control-2").healthy = false);
    }
}

#[test]
fn a_member_is_removed_in_its_turn_after_a_snapshot_and_not_as_the_leader() {
    let step = "take control-1 out of etcd";
    replacing("control-1").holds_back(step, Scene::fail_snapshots);
    replacing("control-1").holds_back(step, |it| {
        it.member("control-1").leader = true;
        it.fail("move etcd's leader off control-1");
    });
    replacing("control-1").holds_back(step, |it| {
        let until = Proof::ServingPast { expiry: i64::MAX };
        it.record("control-2").disruption = Some(Disruption { since: it.run.now, until });
    });
}

#[test]
fn a_node_stays_while_its_host_may_run_pods_and_a_record_while_its_machine_may_exist() {
    let rebuilding = Scene::requested(METAL, "replace", "web-a");
    rebuilding.holds_back("delete the Node of web-a", |it| it.lose_sight_of("web-a"));
    let mut scene = replacing("web-1");
    scene.approach("destroy web-1");
    scene.fail("destroy web-1");
    assert!(!steps_of(&scene.plan()).contains(&"web-1 Drop".into()));
}

fn just_established(orb: &str) -> Scene {
    let mut scene = Scene::new(orb);
    scene.approach("control-1 Advance(Joined)");
    scene
}

#[test]
fn a_founder_that_is_marked_before_it_counts_as_joined_is_replaced_all_the_same() {
    let mut scene = just_established(BALANCED);
    scene.set("pools.control.machine.image", "another");
    scene.approach("control-1 Drop");
}

#[test]
fn a_shrink_keeps_the_founder_before_it_counts_as_joined() {
    let mut scene = just_established(BALANCED);
    scene.node("control-1").ready = false;
    scene.lose_sight_of("control-1");
    scene.set("pools.control.nodes", "1");
    let steps = steps_of(&scene.plan());
    assert_eq!(steps.iter().filter(|it| it.contains("Mark")).count(), 2);
    assert!(!steps.contains(&"control-1 Mark(Surplus)".into()), "{steps:#?}");
}

#[test]
fn a_pool_that_shrinks_below_its_blue_set_still_gets_a_green_one() {
    let mut scene = Scene::after(BALANCED, "pools.web.rollout.maxSurge", "'100%'");
    scene.set("pools.web.machine.image", "green");
    scene.set("pools.web.nodes", "1");
    for blue in ["web-1", "web-2"] {
        scene.record(blue).removal = Some(RemovalCause::Outdated);
    }
    scene.approach("web-1 Drop");
}
