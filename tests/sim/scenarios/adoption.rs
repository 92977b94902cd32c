//! A cluster that somebody else built.

use super::*;

const RESTARTS: [&str; 8] =
    ["init", "join", "reset", "cordon", "configure", "upgrade", "share", "reboot"];

/// Its orb is pushed, and no daemon has seen it.
async fn built_by_hand() -> Sim {
    let mut sim = Sim::converged(METAL).await;
    sim.bastion.kill();
    sim.bastion = sim.another_bastion(2);
    sim.world().disown();
    for key in ["loadBalancers", "firewall"] {
        sim.set(key, "~");
    }
    let endpoint = format!("{{address: '{}:8443'}}", sim.world().cluster.endpoint);
    sim.set("cluster.endpoint", &endpoint);
    sim.set("cluster.network.plugin", "none");
    let text = serde_yaml::to_string(&sim.desired).unwrap();
    let read = |path: &str| Ok(Files::from([(path.to_owned(), text.clone().into())]));
    let settings = crate::desired::load("desired.yml", &read).orb.unwrap().adopted_settings();
    let ca = sim.world().cluster.ca.clone().unwrap();
    sim.set("cluster.adopt", &format!("{{caHash: '{ca}', settings: '{settings}'}}"));
    sim.restart();
    sim
}

#[tokio::test(start_paused = true)]
async fn an_adoption_restarts_only_kubelets_and_the_cluster_can_then_be_upgraded() {
    let mut sim = built_by_hand().await;
    sim.converge().await;
    assert_eq!(sim.effects("adopt").len(), 5);
    assert_eq!(sim.effects_among(&RESTARTS), NOTHING);

    sim.set("cluster.adopt", "~");
    sim.set("cluster.kubernetes", "1.33.4");
    sim.converge().await;
    assert_eq!(sim.kubelets(), ["1.33.4"; 5]);
}

#[tokio::test(start_paused = true)]
async fn settings_that_were_edited_before_the_adoption_are_rolled_out() {
    let mut sim = built_by_hand().await;
    sim.set("cluster.kubeadm.kubeletConfiguration.maxPods", "77");
    sim.converge().await;
    assert!(sim.world().host("web-a").kubelet_config.contains("77"));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_touched_while_a_node_is_out_of_sight_or_the_hash_is_anothers() {
    let mut sim = built_by_hand().await;
    sim.world().host("web-a").is_cut_off = true;
    sim.until_wait("the host is unreachable").await;
    sim.pass(60).await;
    assert_eq!(sim.take_effects(), NOTHING);

    sim.set("cluster.adopt.caHash", &"a".repeat(64));
    sim.pass(20).await;
    sim.world().host("web-a").is_cut_off = false;
    sim.until_wait("another cluster").await;
    sim.pass(60).await;
    assert_eq!(sim.take_effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn backing_out_of_a_stuck_adoption_resets_no_worker() {
    let mut sim = built_by_hand().await;
    ["cp-a", "cp-b", "cp-c"].iter().for_each(|host| sim.fail(&format!("adopt {host}"), 1000));
    sim.pass(120).await;
    sim.set("pools.web.nodes", "0");
    sim.pass(120).await;
    assert_eq!(sim.effects_among(&RESTARTS), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn dropping_workers_that_are_not_adopted_yet_needs_a_confirmation() {
    let mut sim = built_by_hand().await;
    ["web-a", "web-b"].iter().for_each(|host| sim.fail(&format!("adopt {host}"), 1000));
    sim.pass(120).await;
    sim.set("pools.web.nodes", "0");
    sim.until_wait("confirmShrink").await;
    assert_eq!(sim.effects_among(&RESTARTS), NOTHING);
}
