//! Rolls: new machines for old, by surge or blue/green.

use super::*;

const IMAGE: &str = "pools.web.machine.image";

fn count(machines: Vec<String>, pool: &str) -> usize {
    machines.iter().filter(|name| name.starts_with(pool)).count()
}

fn in_service(sim: &Sim, pool: &str) -> usize {
    let cordoned = sim.cordoned();
    count(sim.ready_nodes().into_iter().filter(|it| !cordoned.contains(it)).collect(), pool)
}

#[tokio::test(start_paused = true)]
async fn a_new_image_rolls_a_pool_within_its_surge_and_never_below_its_size() {
    let mut sim = Sim::with_web("nodes: 4, rollout: {maxSurge: 50%}").await;
    sim.world().deploy(4, 3);
    sim.set(IMAGE, "next");
    sim.converge_while(|sim| count(sim.hosts(), "web") <= 6 && in_service(sim, "web") >= 4).await;

    assert_eq!(sim.hosts(), ["control-1", "web-5", "web-6", "web-7", "web-8"]);
    assert_eq!(
        sim.effects_among(&["create", "cordon"])[..2].join(" ").matches("create").count(),
        2
    );
    for event in ["MachineMarked web-1", "MachineJoined web-5", "MachineRemoved web-1"] {
        assert!(sim.world().events.contains(&event.into()), "{event}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_surge_a_machine_goes_before_its_substitute_comes() {
    let mut sim = Sim::with_web("nodes: 3, rollout: {maxSurge: 0}").await;
    sim.set(IMAGE, "next");
    sim.converge_while(|sim| count(sim.hosts(), "web") <= 3 && in_service(sim, "web") >= 2).await;

    assert_eq!(sim.hosts(), ["control-1", "web-4", "web-5", "web-6"]);
}

#[tokio::test(start_paused = true)]
async fn blue_green_readies_every_new_machine_at_the_new_release_and_cordons_every_old_one_first() {
    let mut sim = Sim::with_web("nodes: 3, rollout: {maxSurge: 100%}").await;
    sim.world().deploy(3, 2);
    sim.world().faults.delays.insert("stage 1.33.4 web-6".into(), 120);
    sim.desired["cluster"]["kubernetes"] = "1.33.4".into();
    sim.set(IMAGE, "next");
    sim.until_effect("cordon web").await;
    assert_eq!(count(sim.ready_nodes(), "web"), 6);
    sim.until_effect("evict from web").await;
    assert_eq!(sim.cordoned(), ["web-1", "web-2", "web-3"]);
    sim.converge().await;

    assert_eq!(sim.kubelets(), ["1.33.4"; 4]);
    assert_eq!(sim.effects("upgrade kubelet"), ["upgrade kubelet control-1"]);
    assert_eq!(sim.world().cluster.workload.evicted.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn while_no_new_machine_gets_ready_no_old_one_is_touched_and_a_revert_removes_the_new() {
    let mut sim = Sim::with_web("nodes: 3, rollout: {maxSurge: 100%}").await;
    sim.world().faults.duds = ["web-4", "web-5", "web-6"].map(Into::into).into();
    sim.set(IMAGE, "next");
    sim.until_wait("more than 1 of pool web are unwell").await;
    sim.set("pools.web.machine", "~");
    sim.converge().await;

    assert_eq!(sim.hosts(), ["control-1", "web-1", "web-2", "web-3"]);
    assert_eq!(sim.effects_among(&["cordon web-1", "cordon web-2", "cordon web-3"]), NOTHING);
    assert_eq!(sim.effects("create").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_revert_halfway_needs_no_confirmation_and_keeps_the_old_machines() {
    let mut sim = Sim::with_web("nodes: 4, rollout: {maxSurge: 100%}").await;
    sim.world().faults.duds.insert("web-8".into());
    sim.set(IMAGE, "next");
    sim.until("three new machines", |sim| count(sim.ready_nodes(), "web") == 7).await;
    sim.set("pools.web.machine", "~");
    sim.converge().await;

    assert_eq!(sim.hosts(), ["control-1", "web-1", "web-2", "web-3", "web-4"]);
}

#[tokio::test(start_paused = true)]
async fn one_bad_new_machine_is_replaced_and_the_roll_goes_on() {
    let mut sim = Sim::with_web("nodes: 2, rollout: {maxSurge: 100%}").await;
    sim.world().faults.duds.insert("web-3".into());
    sim.set(IMAGE, "next");
    sim.converge_while(|sim| in_service(sim, "web") >= 2).await;

    assert_eq!(sim.hosts(), ["control-1", "web-4", "web-5"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_count_alone_rolls_nothing() {
    let mut sim =
        Sim::with_web("nodes: 2, rollout: {maxSurge: 100%}, machine: {zones: [a, b]}").await;
    sim.set("pools.web.nodes", "3");
    sim.set("pools.web.machine.zones", "[a, b, c]");
    sim.converge().await;

    assert_eq!(sim.effects_among(&["create", "cordon", "destroy"]), ["create web-3"]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_may_have_no_machine_out_is_replaced_for_an_upgrade() {
    let mut sim = Sim::with_web("nodes: 2, rollout: {maxUnavailable: 0}").await;
    sim.set("cluster.kubernetes", "1.33.4");
    sim.converge_while(|sim| in_service(sim, "web") >= 2).await;

    assert_eq!(sim.hosts(), ["control-1", "web-3", "web-4"]);
    assert_eq!(sim.kubelets(), ["1.33.4"; 3]);
}

#[tokio::test(start_paused = true)]
async fn control_planes_are_replaced_one_at_a_time_and_no_voter_leaves_for_a_learner() {
    let mut sim = Sim::converged(BALANCED).await;
    let outage = sim.world().cluster.outage;
    sim.world().faults.delays.insert("join control-4".into(), 300);
    sim.request("{id: fresh, replace: {pools: [control]}}");
    sim.converge_while(|sim| (3..=4).contains(&sim.world().voters().len())).await;

    assert_eq!(sim.world().voters(), ["control-4", "control-5", "control-6"]);
    assert_eq!(sim.world().cluster.outage, outage);
}

#[tokio::test(start_paused = true)]
async fn a_replace_request_that_a_revert_brings_back_does_not_run_again() {
    let mut sim = Sim::converged(CONTAINERS).await;
    sim.request("{id: fresh, replace: {pools: [web]}}");
    sim.converge().await;
    sim.set("requests", "~");
    sim.converge().await;
    sim.request("{id: fresh, replace: {pools: [web]}}");
    sim.converge().await;

    assert_eq!(sim.hosts(), ["control-1", "web-3", "web-4"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_taken_back_stops_where_it_has_not_begun() {
    let mut sim = Sim::converged(CONTAINERS).await;
    sim.request("{id: fresh, replace: {pools: [web]}}");
    sim.until_effect("create").await;
    sim.set("requests", "~");
    sim.converge().await;

    assert_eq!(sim.hosts(), ["control-1", "web-1", "web-2"]);
}

#[tokio::test(start_paused = true)]
async fn the_machine_that_is_the_endpoint_is_not_replaced_on_request() {
    let mut sim = Sim::converged(CONTAINERS).await;
    sim.request("{id: fresh, replace: {pools: [control, web]}}");
    sim.until_wait("request fresh would replace control-1").await;

    assert_eq!(sim.take_effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_static_host_makes_way_for_a_spare_and_is_rebuilt_in_place_without_one() {
    let mut sim = Sim::converged(METAL).await;
    sim.request("{id: fresh, replace: {pools: [control, web]}}");
    sim.converge_while(|sim| in_service(sim, "web") >= 1 && sim.world().voters().len() >= 2).await;

    assert_eq!(sim.ready_nodes(), ["cp-a", "cp-b", "cp-c", "web-b", "web-c"]);
    assert_eq!(sim.current().records.quarantined, [name("web-a")].into());
    assert_eq!(sim.effects("reset").len(), 5);
}

fn with_control_pool_renamed(orb: &str) -> String {
    orb.replace("control-plane", "ROLE").replace("control", "main").replace("ROLE", "control-plane")
}

#[tokio::test(start_paused = true)]
async fn a_renamed_control_pool_moves_its_members_one_at_a_time() {
    let mut sim = Sim::converged(BALANCED).await;
    let outage = sim.world().cluster.outage;
    sim.push("desired.yml", Some(&with_control_pool_renamed(BALANCED)), "Rename the pool");
    sim.converge_while(|sim| (3..=4).contains(&sim.world().voters().len())).await;

    assert_eq!(sim.world().voters(), ["main-1", "main-2", "main-3"]);
    assert_eq!(sim.world().cluster.outage, outage);
}

#[tokio::test(start_paused = true)]
async fn static_control_planes_of_a_renamed_pool_only_change_their_label() {
    let mut sim = Sim::converged(METAL).await;
    sim.push("desired.yml", Some(&with_control_pool_renamed(METAL)), "Rename the pool");
    sim.converge().await;

    assert_eq!(sim.effects_among(&["cordon", "reset", "remove member"]), NOTHING);
    assert_eq!(sim.world().node("cp-a").decor.labels["orbkeeper.io/pool"], "main");
}

#[tokio::test(start_paused = true)]
async fn old_machines_that_are_not_ready_for_a_while_still_wait_for_their_substitutes() {
    let mut sim = Sim::with_web("nodes: 2, rollout: {maxSurge: 100%}").await;
    sim.world().faults.duds = ["web-3", "web-4"].map(Into::into).into();
    sim.set(IMAGE, "next");
    sim.until_effect("join").await;
    sim.world().faults.duds.extend(["web-1", "web-2"].map(Into::into));
    sim.pass(400).await;

    assert_eq!(sim.effects_among(&["cordon", "destroy"]), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_dead_old_machine_does_not_hang_a_roll() {
    let mut sim = Sim::with_web("nodes: 3").await;
    sim.set(IMAGE, "next");
    sim.until_effect("create").await;
    sim.world().power_off("web-3");
    sim.converge().await;

    assert_eq!(sim.hosts(), ["control-1", "web-4", "web-5", "web-6"]);
}

#[tokio::test(start_paused = true)]
async fn a_ready_control_plane_with_a_dead_member_leaves_before_its_substitute_joins() {
    let mut sim = Sim::converged(BALANCED).await;
    sim.world().corrupt_etcd("control-2");
    sim.request("{id: corrupt, replace: {machines: [control-2]}}");
    sim.converge().await;

    assert_eq!(
        sim.effects_among(&["remove", "join"]),
        ["remove member control-2", "join control-4"]
    );
}

#[tokio::test(start_paused = true)]
async fn replacing_every_control_plane_moves_etcds_leader_once() {
    let mut sim = Sim::converged(BALANCED).await;
    sim.request("{id: a, replace: {pools: [control]}}");
    sim.converge().await;
    assert_eq!(sim.effects("move leader"), ["move leader off control-1"]);
}
