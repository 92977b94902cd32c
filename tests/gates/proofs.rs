use super::*;

fn upgrading() -> Scene {
    Scene::after(METAL, "cluster.kubernetes", "1.33.4")
}

#[test]
fn no_work_is_proven_on_a_node_that_is_not_ready() {
    for scene in [
        Scene::requested(METAL, "reboot", "web-a"),
        Scene::requested(METAL, "upgradePackages", "web-a"),
        Scene::after(METAL, "pools.web.host.containerd.config", "oom_score = 1"),
        upgrading(),
    ] {
        scene.holds_back("web-a Restore", |it| it.node("web-a").ready = false);
    }
}

#[test]
fn what_is_read_while_an_action_runs_proves_nothing() {
    upgrading().holds_back("web-a Restore", |it| it.keep_busy("web-a"));
}

#[test]
fn an_api_server_is_upgraded_once_kubeadm_has_finished_and_it_serves_the_release_itself() {
    let (step, old) = ("cp-a Restore(ServingAt", "1.32.3".parse().unwrap());
    upgrading().holds_back(step, |it| it.member("cp-a").healthy = false);
    upgrading().holds_back(step, |it| it.facts("cp-a").kubernetes.configured = Some(old));
    upgrading().holds_back(step, |it| {
        it.run.world.seen.control_plane.as_mut().unwrap().serving.insert(name("cp-a"), old);
    });
}

#[test]
fn a_release_that_is_seen_proves_no_later_restart_for_new_settings() {
    let (old, new) = ("1.32.3".parse().ok(), "1.33.4".parse().ok());
    // The Node may lag behind the host, and a task may fail after it has started the new kubelet.
    for (on_host, on_node) in [(new, new), (new, old), (old, new)] {
        let mut scene = Scene::after(METAL, "cluster.kubernetes", "1.33.4");
        scene.approach("web-a Restore");
        scene.facts("web-a").kubernetes.kubelet = on_host;
        (scene.node("web-a").ready, scene.node("web-a").kubelet) = (false, on_node);
        scene.set("pools.web.kubeletConfiguration.maxPods", "56");
        scene.approach("update the kubelet of web-a");
        let proof = scene.record("web-a").proof();
        assert!(matches!(proof, Some(Proof::ReadyAt { upgrade: false, .. })), "{proof:?}");
    }
}
