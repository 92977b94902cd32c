//! Scheduled backups, and restoring a cluster from one.

use super::*;

const CONTROL_PLANES: [&str; 3] = ["control-1", "control-2", "control-3"];

async fn backed_up(orb: &str) -> Sim {
    let mut sim = Sim::converged(orb).await;
    sim.set("maintenance.etcdSnapshots", "{every: 6h}");
    sim.converge().await;
    assert_eq!(sim.take_effects(), ["snapshot"]);
    sim
}

pub fn order_restore(sim: &Sim, request: &str) {
    let (records, keys) = (sim.current().records.clone(), sim.world().keys());
    let order = RestoreOrder {
        request: request.parse().unwrap(),
        backup: "the last".into(),
        series: records.established().unwrap().series().unwrap(),
        epoch: records.owner.epoch,
        expires: sim.now() + jiff::SignedDuration::from_mins(5),
    };
    sim.bastion.order_restore(order, keys);
}

#[tokio::test(start_paused = true)]
async fn snapshots_keep_their_schedule_across_a_restart_and_without_git() {
    let mut sim = Sim::converged(CONTAINERS).await;
    sim.set("maintenance.etcdSnapshots", "{every: 5m}");
    sim.until("the report", |sim| sim.current().report.last_etcd_snapshot.is_some()).await;
    sim.restart();
    sim.pass(120).await;
    assert_eq!(sim.take_effects(), ["snapshot"]);

    sim.world().git.server = Server::RefusingPushes;
    sim.pass(600).await;
    assert_eq!(sim.take_effects(), ["snapshot"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_lost_every_control_plane_comes_back_on_new_ones() {
    let mut sim = backed_up(BALANCED).await;
    sim.set("pools.web.nodes", "3");
    sim.converge().await;
    sim.take_effects();
    CONTROL_PLANES.iter().for_each(|host| sim.world().vanish(host));
    sim.pass(120).await;
    assert_eq!(sim.effects("create"), NOTHING);

    order_restore(&sim, "back");
    sim.finish_all_work().await;
    sim.pass(60).await;

    assert_eq!(sim.world().voters(), ["control-4", "control-5", "control-6"]);
    let current = sim.current();
    assert!(sim.world().cluster.nodes.keys().eq(current.records.machines.keys()));
    assert_eq!(sim.ready_nodes().len(), 6);
    assert_eq!(sim.effects("reset"), ["reset web-3"], "it joined after the backup");
}

#[tokio::test(start_paused = true)]
async fn no_member_is_stopped_until_one_that_is_out_of_sight_is_vouched_dead() {
    let mut sim = backed_up(METAL).await;
    sim.world().power_off("cp-a");
    sim.pass(20).await;
    order_restore(&sim, "back");
    sim.until_wait("add a forget request").await;
    assert_eq!(sim.effects("shelve"), NOTHING);

    sim.request("{id: dead, forget: {machines: [cp-a]}}");
    sim.until_wait("too few usable hosts").await;
    sim.until("two voters", |sim| {
        sim.world().voters() == ["cp-b", "cp-c"] && !sim.bastion.holds_a_backup()
    })
    .await;
    assert_eq!(sim.effects("restore").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_restore_is_tried_again_and_a_finished_one_never() {
    let mut sim = backed_up(CONTAINERS).await;
    sim.fail("restore control-1", 1);
    order_restore(&sim, "back");
    sim.finish_all_work().await;
    let steps = ["shelve", "restore", "reset", "restore"].map(|it| format!("{it} control-1"));
    assert_eq!(sim.effects_among(&["shelve", "restore", "reset"]), steps);

    order_restore(&sim, "back");
    sim.restart();
    sim.pass(70).await;
    sim.stays_quiet(60).await;
}

#[tokio::test(start_paused = true)]
async fn an_order_that_could_not_begin_in_time_or_under_its_owner_never_does() {
    let mut sim = backed_up(METAL).await;
    sim.world().host("cp-a").is_cut_off = true;
    sim.pass(20).await;
    order_restore(&sim, "late");
    sim.until("its expiry", |sim| !sim.bastion.holds_a_backup()).await;
    sim.world().host("cp-a").is_cut_off = false;

    sim.bastion.kill();
    order_restore(&sim, "left-behind");
    sim.bastion.take_over().await;
    sim.restart();
    sim.pass(120).await;
    assert_eq!(sim.effects("shelve"), NOTHING);
    assert!(!sim.bastion.holds_a_backup());
}

#[tokio::test(start_paused = true)]
async fn a_second_order_stops_the_control_plane_that_the_first_has_started() {
    let sim = backed_up(BALANCED).await;
    order_restore(&sim, "first");
    sim.until("the choice", |sim| {
        sim.current().records.restore().is_some_and(|it| it.machine.is_some())
    })
    .await;
    order_restore(&sim, "second");
    sim.finish_all_work().await;
    assert_eq!(sim.world().voters(), CONTROL_PLANES);
}

#[tokio::test(start_paused = true)]
async fn an_order_that_lapses_while_pushes_fail_stops_nothing_once_they_work() {
    for fault in [Server::RefusingPushes, Server::LosingReplies] {
        let sim = backed_up(METAL).await;
        sim.world().git.server = fault;
        order_restore(&sim, "late");
        sim.pass(400).await;
        sim.world().git.server = Server::Working;
        sim.pass(120).await;

        assert_eq!(sim.take_effects(), NOTHING);
        assert_eq!(sim.current().records.restore(), None);
        assert!(!sim.bastion.holds_a_backup());
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_pool_of_control_planes_keeps_a_restore_from_beginning() {
    let mut sim = backed_up(METAL).await;
    sim.set("pools.control.paused", "true");
    sim.pass(20).await;
    order_restore(&sim, "held");
    sim.until("its expiry", |sim| !sim.bastion.holds_a_backup()).await;
    sim.set("pools.control.paused", "false");
    sim.converge().await;
    assert_eq!(sim.effects("shelve"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_bastion_without_the_backup_stops_no_control_plane_until_it_is_ordered_again() {
    let mut sim = backed_up(METAL).await;
    order_restore(&sim, "first");
    assert!(sim.crash_at(1).await);
    assert!(sim.current().records.restore().is_some());
    sim.bastion = sim.another_bastion(2);
    sim.bastion.take_over().await;
    sim.restart();
    sim.until_wait("ordered on another bastion").await;
    sim.pass(60).await;
    assert_eq!(sim.effects("shelve"), NOTHING);

    order_restore(&sim, "second");
    sim.finish_all_work().await;
    assert_eq!(sim.effects("restore").len(), 1);
}
