use super::*;

const CHOICE: &str = "machine: Some(";

fn restoring(orb: &str) -> Scene {
    let mut scene = Scene::after(orb, "paused", "false");
    scene.restore = Some(RestoreOrder {
        request: "back".parse().unwrap(),
        backup: "the last".into(),
        series: scene.cluster().series().unwrap(),
        epoch: scene.run.records.owner.epoch,
        expires: Timestamp::MAX,
    });
    scene
}

fn is_chosen_despite(orb: &str, obstacle: impl FnOnce(&mut Scene)) -> bool {
    let mut scene = restoring(orb);
    scene.approach(CHOICE);
    let machines = scene.run.records.machines.values_mut();
    for record in machines.filter(|it| it.role == Role::ControlPlane) {
        Arc::make_mut(record).stage = Stage::Named;
    }
    obstacle(&mut scene);
    steps_of(&scene.plan()).iter().any(|it| it.contains(CHOICE))
}

#[test]
fn no_machine_is_chosen_while_another_may_hold_or_start_a_member() {
    assert!(is_chosen_despite(METAL, |_| {}));
    assert!(!is_chosen_despite(METAL, |it| it.keep_busy("cp-b")));
    assert!(!is_chosen_despite(METAL, |it| it.lose_sight_of("cp-b")));
}

#[test]
fn no_machine_is_chosen_in_a_paused_pool_or_where_no_node_would_look_for_it() {
    assert!(is_chosen_despite(CONTAINERS, |_| {}));
    assert!(!is_chosen_despite(CONTAINERS, |it| it.set("pools.control.paused", "true")));
    let elsewhere = Some("192.0.2.99:6443".into());
    assert!(!is_chosen_despite(CONTAINERS, |it| it.cluster().endpoint = elsewhere));
}

#[test]
fn the_restored_control_plane_starts_only_behind_its_endpoint() {
    restoring(METAL).holds_back("restore etcd on cp-a", |it| it.spoil_balancer("cp-b"));
    restoring(include_str!("../sim/orbs/cloud.yml")).holds_back("restore etcd on", |it| {
        let estate = it.run.world.estate(&"cloud".parse().unwrap()).unwrap();
        estate.balancers.values_mut().for_each(|balancer| balancer.spec.backends.clear());
    });
}

#[test]
fn a_restore_is_over_only_once_its_control_plane_serves_and_has_a_node() {
    let end = "Restore(None)";
    restoring(METAL).holds_back(end, |it| it.stop_api_server("cp-a"));
    restoring(METAL).holds_back(end, |it| {
        it.run.world.seen.cluster.as_mut().unwrap().nodes.remove(&name("cp-a"));
    });
}

#[test]
fn a_restore_stops_no_control_plane_while_another_may_run_unseen() {
    restoring(METAL).holds_back("stop the control plane of cp-a", |it| it.lose_sight_of("cp-b"));
}

#[test]
fn a_restore_keeps_the_record_of_a_forgotten_machine_until_it_is_destroyed() {
    let mut scene = restoring(BALANCED);
    scene.approach("stop the control plane");
    scene.lose_sight_of("control-2");
    scene.record("control-2").removal = Some(RemovalCause::Forgotten);
    scene.approach("destroy control-2");
    assert!(!steps_of(&scene.plan()).contains(&"control-2 Drop".into()));
}

#[test]
fn a_finished_restore_that_a_call_off_brings_back_ends_again() {
    let mut scene = restoring(METAL);
    scene.approach("Restore(None)");
    scene.record("cp-a").stage = Stage::Joined;
    assert!(steps_of(&scene.plan()).contains(&"Restore(None)".into()));
}
