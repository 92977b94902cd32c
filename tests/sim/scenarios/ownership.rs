//! One owner at a time, lost records, and the end of a cluster.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_second_daemon_stands_by_until_it_takes_over() {
    let mut sim = Sim::converged(CONTAINERS).await;
    let mut second = sim.another_bastion(2);
    second.start(Goal::Reconcile);
    sim.stays_quiet(60).await;
    assert!(second.health().problem().unwrap().contains("on bastion-1"));

    second.take_over().await;
    sim.set("pools.web.nodes", "3");
    sim.converge().await;
    assert_eq!(sim.effects("create"), ["create web-3"]);
    assert_eq!(sim.current().records.owner.host, "bastion-2");
    assert!(sim.bastion.health().problem().unwrap().contains("on bastion-2"));
}

#[tokio::test(start_paused = true)]
async fn a_new_bastion_carries_on_from_git_alone() {
    let mut sim = Sim::new(METAL);
    sim.until_effect("join cp-").await;
    sim.bastion.kill();
    sim.bastion = sim.another_bastion(2);
    sim.bastion.take_over().await;
    sim.restart();
    sim.converge().await;

    assert_eq!(sim.effects_among(&["init", "join", "reset"]).len(), 5);
}

#[tokio::test(start_paused = true)]
async fn records_that_are_older_than_the_hosts_serial_change_nothing() {
    let mut sim = Sim::converged(CONTAINERS).await;
    let old_tip = sim.world().git.branches["main"].clone();
    sim.set("pools.web.nodes", "3");
    sim.converge().await;
    sim.take_effects();

    sim.bastion.kill();
    sim.world().git.branches.insert("main".into(), old_tip);
    sim.world().forget_pushes();
    sim.bastion = sim.another_bastion(2);
    sim.bastion.take_over().await;
    sim.restart();
    sim.until_wait("a host knows newer records").await;
    sim.set("pools.web.nodes", "1");
    sim.pass(120).await;

    assert_eq!(sim.take_effects(), NOTHING);
    assert_eq!(sim.current().report.status, Status::Blocked);
}

async fn destroyed(sim: &Sim) {
    sim.until("the end", |sim| sim.current().records.cluster.is_none()).await;
}

#[tokio::test(start_paused = true)]
async fn destroy_removes_every_created_machine_and_their_names_stay_spent() {
    let mut sim = Sim::converged(CONTAINERS).await;
    sim.bastion.start(Goal::Destroy);
    destroyed(&sim).await;
    sim.pass(30).await;
    assert_eq!(sim.hosts(), NOTHING);

    sim.restart();
    sim.converge().await;
    assert_eq!(sim.ready_nodes(), ["control-2", "web-3", "web-4"]);
}

#[tokio::test(start_paused = true)]
async fn destroy_cleans_static_hosts_and_survives_a_crash() {
    let mut sim = Sim::converged(METAL).await;
    sim.bastion.start(Goal::Destroy);
    sim.until_effect("reset").await;
    sim.bastion.start(Goal::Destroy);
    destroyed(&sim).await;

    assert!(sim.world().hosts.values().all(|host| host.is_clean()));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_cut_short_does_not_hide_the_state_branch_from_a_new_bastion() {
    let mut sim = Sim::new(CONTAINERS);
    sim.set("state.branch", "state");
    sim.converge().await;
    sim.bastion.kill();
    sim.push("desired.yml", Some("apiVersion: orbkeeper/v1\n"), "Cut the file short");
    let mut second = sim.another_bastion(2);
    second.start(Goal::Reconcile);
    sim.pass(60).await;

    assert!(second.health().problem().unwrap().contains("on bastion-1"));
    assert!(sim.world().git.file("main", "current.yml").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_former_owner_that_cannot_reach_git_learns_from_the_hosts_and_changes_nothing() {
    let sim = Sim::converged(CONTAINERS).await;
    sim.world().git.server = Server::Down;
    sim.world().cluster.nodes.values_mut().for_each(|it| it.node.decor.labels.clear());
    sim.pass(300).await;
    assert_eq!(sim.take_effects().len(), 3, "so far it puts the labels back");

    let mut second = sim.another_bastion(2);
    sim.world().git.server = Server::Working;
    second.take_over().await;
    second.start(Goal::Reconcile);
    sim.until_effect("claim").await;
    sim.world().git.server = Server::Down;
    sim.pass(20).await;
    second.kill();
    assert_eq!(sim.bastion.health().standby, None, "it has not seen git since");

    sim.take_effects();
    sim.world().cluster.nodes.values_mut().for_each(|it| it.node.decor.labels.clear());
    sim.pass(120).await;
    assert_eq!(sim.take_effects(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn one_more_take_over_goes_past_every_lost_epoch_and_minds_no_paused_pool() {
    let mut sim = Sim::converged(CONTAINERS).await;
    sim.set("pools.web.paused", "true");
    sim.converge().await;
    let old_tip = sim.world().git.branches["main"].clone();
    for number in 2..=5 {
        sim.bastion.kill();
        if number == 5 {
            sim.world().git.branches.insert("main".into(), old_tip.clone());
            sim.world().forget_pushes();
        }
        sim.bastion = sim.another_bastion(number);
        sim.bastion.take_over().await;
        sim.restart();
        sim.pass(30).await;
    }
    sim.until_wait("a host knows newer records").await;
    sim.take_effects();

    sim.bastion.kill();
    sim.bastion.take_over().await;
    sim.restart();
    sim.pass(90).await;
    assert_eq!(sim.take_effects(), ["claim control-1"]);
    assert_eq!(sim.current().report.status, Status::Converged);
}
