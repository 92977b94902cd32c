use super::*;
use crate::wire::Membership;

fn with_more(pool: &str) -> Scene {
    Scene::after(BALANCED, &format!("pools.{pool}.nodes"), "5")
}

#[test]
fn init_waits_for_a_pause_to_end_and_for_the_endpoint() {
    Scene::new(METAL).holds_back("Initializing", |it| it.set("pools.control.paused", "true"));
    Scene::new(METAL).holds_back("initialize the cluster on cp-a", |it| it.spoil_balancer("cp-b"));
    let in_cloud = Scene::new(include_str!("../sim/orbs/cloud.yml"));
    in_cloud.holds_back("initialize the cluster", |it| {
        let estate = it.run.world.estate(&"cloud".parse().unwrap()).unwrap();
        estate.balancers.values_mut().for_each(|balancer| balancer.spec.backends.clear());
    });
}

#[test]
fn a_join_waits_for_a_hop_for_the_shared_settings_and_for_the_endpoint() {
    let step = "join web-3";
    with_more("web").holds_back(step, |it| {
        it.cluster().upgrade = Some(Hop { to: "1.33.4".parse().unwrap(), proven: true });
    });
    with_more("web").holds_back(step, |it| {
        it.cluster().shared.values_mut().for_each(|it| it.pending = Some(1))
    });
    with_more("web").holds_back(step, |it| it.spoil_balancer("control-1"));
}

#[test]
fn another_hosts_node_is_neither_joined_over_nor_deleted() {
    with_more("web").holds_back("join web-3", |it| it.add_node("web-3", "web-1"));
}

#[test]
fn a_control_plane_that_cannot_join_yet_does_not_take_the_turn() {
    let step = "control-4 Advance(Joining)";
    with_more("control").holds_back(step, |it| it.fail("join control-4"));
    with_more("control").holds_back(step, |it| it.set("pools.control.paused", "true"));
    with_more("control").holds_back(step, |it| {
        for sponsor in ["control-1", "control-2", "control-3"] {
            it.facts(sponsor).kubernetes.ca_hash = None;
        }
    });
}

#[test]
fn a_join_is_over_only_once_the_node_is_seen_and_a_control_plane_serves() {
    with_more("web").holds_back("web-3 Advance(Joined)", |it| {
        it.run.world.seen.cluster = Err(Doubt::Failed("no answer".into()));
    });
    with_more("control")
        .holds_back("control-4 Advance(Joined)", |it| it.stop_api_server("control-4"));
}

#[test]
fn a_turn_that_was_given_back_and_taken_again_counts_only_once_both_have_landed() {
    with_more("control").holds_back("join control-4", |it| {
        it.record("control-4").stage = Stage::Named;
        it.in_flight = Some(it.run.records.clone());
        it.record("control-4").stage = Stage::Joining;
    });
}

#[test]
fn a_failed_join_is_not_reset_while_etcd_still_lists_its_member() {
    let mut scene = with_more("control");
    scene.approach("control-4 Advance(Joined)");
    scene.facts("control-4").kubernetes.membership = Membership::Partial;
    let steps = steps_of(&scene.plan());
    assert!(!steps.contains(&"reset control-4".into()), "{steps:#?}");
    scene.approach("take control-4 out of etcd");
}
