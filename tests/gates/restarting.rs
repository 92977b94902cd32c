use super::*;
use crate::sim::host_key;

fn rebooting(machine: &str) -> Scene {
    Scene::requested(METAL, "reboot", machine)
}

fn with_new_etcd_settings() -> Scene {
    let flags = "[{name: quota-backend-bytes, value: '8000000000'}]";
    Scene::after(METAL, "cluster.kubeadm.clusterConfiguration.etcd.local.extraArgs", flags)
}

#[test]
fn no_disruption_is_recorded_in_a_paused_pool_while_pushes_fail_or_during_a_respite() {
    let step = "web-a Disrupt";
    rebooting("web-a").holds_back(step, |it| it.set("pools.web.paused", "true"));
    rebooting("web-a").holds_back(step, |it| it.pushes_fail = true);
    rebooting("web-a").holds_back(step, |it| {
        it.record("web-a").errands.insert("a".parse().unwrap(), Errand::Reboot);
        it.record("web-a").setback = Some(Setback { cause: "a pod".into(), retry: Timestamp::MAX });
    });
}

#[test]
fn a_machine_that_has_not_finished_its_join_is_no_cover() {
    rebooting("web-a").holds_back("web-a Disrupt", |it| {
        it.record("web-c").stage = Stage::Named;
        it.keep_busy("web-c");
    });
}

#[test]
fn a_pool_without_a_budget_says_so() {
    let mut scene = Scene::requested(BALANCED, "reboot", "web-1");
    scene.run.orb.pools.values_mut().for_each(|pool| pool.rollout.max_unavailable = 0);
    assert!(scene.plan().waits.iter().any(|wait| matches!(wait.reason, Reason::NoBudget(_))));
}

#[test]
fn recorded_work_waits_while_pushes_fail_or_its_revision_has_not_landed() {
    rebooting("web-a").holds_back("cordon web-a", |it| it.pushes_fail = true);
    rebooting("web-a").holds_back("cordon web-a", |it| {
        it.pushed = Some(it.run.records.clone());
        it.run.records.revision.accepted = "12345678".parse().ok();
    });
}

#[test]
fn a_reading_under_another_key_than_the_pinned_one_permits_nothing() {
    rebooting("web-a").holds_back("reboot web-a", |it| {
        it.run.records.host_keys.insert(name("web-a"), host_key(9));
    });
}

#[test]
fn packages_are_not_upgraded_under_a_pod_that_is_still_stopping() {
    let mut scene = Scene::requested(METAL, "upgradePackages", "web-a");
    let pod = Pod { terminating: true, ..scene.node("web-a").pods.clone().unwrap().remove(0) };
    scene.holds_back("upgrade the packages of web-a", |it| it.node("web-a").pods = Some(vec![pod]));
}

#[test]
fn quorum_is_judged_anew_just_before_each_kind_of_restart() {
    let mut expiring = Scene::after(METAL, "paused", "false");
    let in_100_days = expiring.run.now.as_second() + 100 * 24 * 3600;
    expiring.facts("cp-a").kubernetes.certificates_expire = Some(in_100_days);
    let upgrading = || Scene::after(METAL, "cluster.kubernetes", "1.33.4");
    for (scene, step) in [
        (rebooting("cp-a"), "reboot cp-a"),
        (Scene::requested(METAL, "upgradePackages", "cp-a"), "upgrade the packages of cp-a"),
        (expiring, "renew the certificates of cp-a"),
        (with_new_etcd_settings(), "reconfigure the control plane of cp-a"),
        (upgrading(), "upgrade the API server of cp-a"),
        (upgrading(), "update the kubelet of cp-a"),
    ] {
        scene.holds_back(step, |it| it.member("cp-b").healthy = false);
    }
}

#[test]
fn a_control_plane_restarts_only_if_etcd_is_known_and_others_take_its_traffic() {
    let step = "reboot cp-a";
    rebooting("cp-a").holds_back(step, |it| it.attempts.busy.extend([Subject::Etcd]));
    rebooting("cp-a").holds_back(step, |it| {
        ["cp-b", "cp-c"].into_iter().for_each(|other| it.stop_api_server(other))
    });
    with_new_etcd_settings()
        .holds_back("reconfigure the control plane of cp-a", |it| it.spoil_balancer("cp-b"));
}

#[test]
fn neither_an_upgrade_nor_new_settings_for_etcd_start_without_a_snapshot() {
    with_new_etcd_settings()
        .holds_back("reconfigure the control plane of cp-a", Scene::fail_snapshots);
    Scene::after(METAL, "cluster.kubernetes", "1.33.4")
        .holds_back("upgrade the API server of cp-a", Scene::fail_snapshots);
}

#[test]
fn a_runtime_is_not_restarted_while_a_push_under_way_lacks_its_disruption_or_its_pin() {
    let step = "apply the container runtime on web-a";
    let edited = || Scene::after(METAL, "pools.web.host.containerd.config", "debug.level = 'warn'");
    edited().holds_back(step, |it| {
        let disruption = it.record("web-a").disruption.take();
        it.in_flight = Some(it.run.records.clone());
        it.record("web-a").disruption = disruption;
    });
    edited().holds_back(step, |it| {
        let in_flight = it.in_flight.insert(it.run.records.clone());
        in_flight.host_keys.insert(name("web-a"), host_key(9));
    });
}

#[test]
fn a_hop_that_loses_its_only_upgraded_control_plane_still_gets_new_settings() {
    let mut scene = Scene::after(METAL, "cluster.kubernetes", "1.33.4");
    scene.approach("cp-b Disrupt");
    scene.cluster().upgrade = Some(Hop { to: "1.33.4".parse().unwrap(), proven: true });
    scene.record("cp-a").disruption = None;
    scene.record("cp-a").stage = Stage::Leaving;
    scene.cluster().shared.values_mut().for_each(|it| it.pending = Some(1));
    scene.approach("update kubeadm's settings from cp-b");
}

#[test]
fn in_an_upgrade_etcds_leadership_goes_to_a_member_that_has_had_its_turn() {
    let mut scene = Scene::after(METAL, "cluster.kubernetes", "1.33.4");
    scene.approach("cp-b Disrupt");
    scene.run.world.etcd().unwrap().members.reverse();
    scene.member("cp-b").leader = true;
    scene.approach("leader");
    let handover = EtcdAction::MoveLeader { from: name("cp-b"), to: scene.member("cp-a").id };
    assert!(scene.plan().actions.contains(&Action::Etcd(handover)));
}
