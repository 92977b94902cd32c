//! Backups, a restore onto new machines, and a bastion that is lost.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Images, Lab, Machine, Run, Running, address, command, docker, expect_names};

const CLUSTER: &str = "restore";

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn a_cluster_outlives_its_control_planes_and_its_bastion() -> Result<()> {
    Lab::run(
        "restore",
        Images::Default,
        &[
            ("three control planes take scheduled backups", create),
            ("all three are destroyed, and restored onto new machines", restore_from_nothing),
            ("a restore in place needs no running daemon", restore_in_place),
            ("a second daemon changes nothing, and takes over without a stir", lose_the_bastion),
        ],
    )
}

fn machine(name: &str) -> Machine {
    Machine::created(CLUSTER, name)
}

fn has_marker(lab: &Lab, name: &str) -> Result<bool> {
    Ok(!lab.kubectl(&format!("get configmap {name} --ignore-not-found"))?.is_empty())
}

fn create(lab: &Lab) -> Result<()> {
    let key = lab.daemon.program().with_file_name("age.key");
    command("age-keygen").arg("-o").arg(&key).text()?;
    lab.daemon.amend_config(|config| {
        (config["ageKey"], config["backups"]) = (json!(key), json!({"path": "backups"}));
    })?;
    lab.repo.push("Describe the cluster", |orb| {
        orb["cluster"]["name"] = json!(CLUSTER);
        orb["cluster"]["endpoint"] = json!({"loadBalancer": "api", "listener": "kubeapi"});
        orb["pools"]["control"]["nodes"] = json!(3);
        orb["pools"]["web"]["nodes"] = json!(1);
        orb["maintenance"] = json!({"etcdSnapshots": {"every": "6h"}});
        let listener = json!({"port": 8443, "to": {"pools": ["control"], "port": 6443}});
        orb["loadBalancers"] =
            json!({"api": {"address": address(100), "pool": "control", "listeners": {"kubeapi": listener}}});
    })?;
    lab.daemon.start()?;
    lab.converge()?;
    lab.await_pods()?;
    ensure!(lab.repo.current()?["lastEtcdSnapshot"].is_string(), "current.yml has no backup");

    lab.kubectl("create configmap before")?;
    let name = lab.daemon.command("etcd snapshot").text()?;
    lab.kubectl("create configmap after")?;
    let listed = lab.daemon.command("etcd list").args(["-o", "json"]).text()?;
    let listed: Vec<Value> = serde_json::from_str(&listed)?;
    ensure!(listed.len() == 2 && listed[1]["name"] == name, "the backups are {listed:?}");
    Ok(())
}

fn restore(lab: &Lab) -> Result<()> {
    let mut restore = lab.daemon.command_within(900, "etcd restore");
    restore.arg("latest").text_given(&format!("{CLUSTER}\n"))?;
    Ok(())
}

fn expect_restored(lab: &Lab) -> Result<()> {
    let control_planes = ["control-4", "control-5", "control-6"];
    lab.until("the Nodes are those of the orb", || {
        expect_names("the members", &lab.members()?, &[&control_planes[..], &["web-1"]].concat())?;
        Ok(true)
    })?;
    ensure!(
        has_marker(lab, "before")? && !has_marker(lab, "after")?,
        "the objects are not the backup's"
    );
    lab.await_pods()?;
    expect_names("etcd's voters", &lab.etcd_voters("control-4")?, &control_planes)
}

fn revision(lab: &Lab) -> Result<u64> {
    let list = lab.kubectl("get --raw /api/v1/namespaces")?;
    let list: Value = serde_json::from_str(&list)?;
    Ok(list["metadata"]["resourceVersion"].as_str().context("no revision")?.parse()?)
}

fn restore_from_nothing(lab: &Lab) -> Result<()> {
    let (workload, before) = (Running::on(&[machine("web-1")])?, revision(lab)?);
    for number in 1..=3 {
        docker(&["rm", "--force", "--volumes", &format!("{CLUSTER}-control-{number}")])?;
    }
    restore(lab)?;
    expect_restored(lab)?;
    ensure!(revision(lab)? > before + 1_000_000, "the revision was not bumped");
    workload.expect_undisturbed()?;

    // The old worker hears from the new API servers.
    lab.kubectl("rollout restart deployment/web")?;
    lab.await_pods()
}

fn restore_in_place(lab: &Lab) -> Result<()> {
    lab.daemon.command("etcd snapshot").text()?;
    lab.kubectl("create configmap after")?;
    let own = "/etc/kubernetes/pki/encryption.yml";
    let control_planes = ["control-4", "control-5", "control-6"].map(machine);
    control_planes.iter().try_for_each(|it| it.sh(&format!("echo key >{own}")).map(drop))?;
    lab.daemon.stop()?;
    restore(lab)?;
    for it in &control_planes {
        ensure!(it.holds(&format!("test -s {own}"))?, "{} has lost {own}", it.name);
    }
    lab.daemon.start()?;
    expect_restored(lab)?;
    let kept = machine("control-5")
        .holds("test -s /var/lib/orbkeeper-agent/before-restore/*/member/snap/db")?;
    ensure!(kept, "the old member's data is gone");
    Ok(())
}

fn lose_the_bastion(lab: &Lab) -> Result<()> {
    lab.until("the orb is at rest", || Ok(lab.repo.current()?["status"] == "converged"))?;
    let everything = Running::on(&["control-4", "control-5", "control-6", "web-1"].map(machine))?;
    let (second, head) = (lab.daemon.another("second")?, lab.repo.head()?);
    second.start()?;
    lab.until("the second daemon stands by", || Ok(second.log()?.contains("standing by")))?;
    second.stop()?;
    ensure!(second.actions_started()? == 0 && lab.repo.head()? == head, "the second daemon acted");

    second.command("take-over").text()?;
    second.start()?;
    lab.until("the first daemon stands by", || Ok(lab.daemon.log()?.contains("standing by")))?;
    let actions = lab.daemon.actions_started()?;
    lab.repo.push("Label", |orb| orb["pools"]["web"]["labels"] = json!({"tier": "front"}))?;
    lab.converge()?;
    let log = second.log()?;
    let told = log.matches("action started: tell").count();
    ensure!(
        (told, second.actions_started()?) == (4, 5),
        "the new owner did other than tell four hosts and label one:\n{log}"
    );
    ensure!(lab.daemon.actions_started()? == actions, "the old owner acted");
    everything.expect_undisturbed()
}
