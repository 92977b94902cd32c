//! Upgrades, drains and resets that go wrong, and hosts that the bastion cannot see.

use std::thread::sleep;
use std::time::Duration;

use jiff::{Timestamp, ToSpan};

use super::*;
use crate::harness::{Images, Run, without_a_failed_request};

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn what_goes_wrong_stops_early_and_loses_nothing() -> Result<()> {
    Lab::run(
        "mishaps",
        Images::Default,
        &[
            CREATION,
            ("certificates near their end are renewed", certificates::renewed_ahead_of_time),
            ("expired certificates are renewed over SSH alone", certificates::renewed_once_expired),
            ("a release that cannot be had cordons nothing", a_missing_release_cordons_nothing),
            ("an API server that never starts is rolled back", a_broken_image_is_rolled_back),
            ("a pause on the bastion outlives a restart", a_pause_outlives_a_restart),
            ("a drain that a budget blocks is given up", a_blocked_drain_is_given_up),
            ("a volume that stays mounted keeps its files", a_mounted_volume_keeps_its_files),
            ("hosts out of the bastion's sight are not replaced", unseen_hosts_are_kept),
        ],
    )
}

fn set_version(lab: &Lab, version: &str) -> Result<String> {
    lab.repo.push(&format!("Run {version}"), |orb| orb["cluster"]["kubernetes"] = json!(version))
}

fn expect_no_action(lab: &Lab, action: &str) -> Result<()> {
    let log = lab.daemon.log()?;
    ensure!(!log.contains(&format!("action started: {action}")), "the daemon began to {action}");
    Ok(())
}

fn a_missing_release_cordons_nothing(lab: &Lab) -> Result<()> {
    set_version(lab, "1.33.99")?;
    lab.until_wait("cannot stage Kubernetes 1.33.99")?;
    set_version(lab, "1.32.3")?;
    lab.converge()?;
    expect_no_action(lab, "cordon")
}

fn a_broken_image_is_rolled_back(lab: &Lab) -> Result<()> {
    // A closed window holds the upgrade between its staging and its first step.
    let day = Timestamp::now().checked_add(72.hours())?.strftime("%a").to_string().to_lowercase();
    lab.repo.push("Upgrade in the next window", |orb| {
        orb["cluster"]["kubernetes"] = json!("1.33.4");
        orb["maintenance"] = json!({"windows": [{"days": [day], "from": "01:00", "to": "02:00"}]});
    })?;
    lab.until_wait("the next maintenance window opens")?;
    let registry = format!("{}:5000", address(2));
    machine("control-1").sh(&format!(
        "ctr --namespace k8s.io images tag --force {registry}/kube-scheduler:v1.33.4 {registry}/kube-apiserver:v1.33.4"
    ))?;

    without_a_failed_request(lab, &probes(), || {
        lab.repo.push("Upgrade now", |orb| orb["maintenance"] = json!({}))?;
        lab.until_wait("the control plane of control-1 did not come up and was rolled back")?;
        set_version(lab, "1.32.3")?;
        lab.converge()
    })?;
    expect_no_action(lab, "upgrade the API server of control-2")?;
    let settings =
        lab.kubectl("get configmap kubeadm-config --namespace kube-system --output yaml")?;
    ensure!(settings.contains("kubernetesVersion: v1.32.3"), "kubeadm's settings are: {settings}");
    expect_whole(lab, &CONTROL_PLANES, &WORKERS)
}

fn a_pause_outlives_a_restart(lab: &Lab) -> Result<()> {
    let labelled = || lab.nodes_where(|node| node["metadata"]["labels"]["tier"] == "front");
    lab.daemon.command("pause").text()?;
    lab.daemon.crash_and_restart()?;
    let commit =
        lab.repo.push("Label", |orb| orb["pools"]["web"]["labels"] = json!({"tier": "front"}))?;
    lab.until("the revision is in force, and paused", || {
        let current = lab.repo.current()?;
        Ok(current["revision"]["accepted"] == commit && current["status"] == "paused")
    })?;
    sleep(Duration::from_secs(3));
    expect_names("the labelled nodes", &labelled()?, &[])?;

    lab.daemon.command("resume").text()?;
    lab.converge()?;
    expect_names("the labelled nodes", &labelled()?, &WORKERS)
}

fn a_blocked_drain_is_given_up(lab: &Lab) -> Result<()> {
    let budget = "poddisruptionbudget all-of-dns --namespace kube-system";
    lab.kubectl(&format!("create {budget} --selector app=stubborn --min-available 1"))?;
    let pod =
        json!({"spec": {"nodeName": "web-1", "volumes": [{"name": "scratch", "emptyDir": {}}]}});
    lab.kubectl(&format!(
        "run stubborn --namespace kube-system --labels app=stubborn --image {}:5000/busybox:1 --overrides {pod} -- sleep 1d",
        address(2)
    ))?;
    lab.await_pods()?;
    lab.repo.push("Reboot the workers", |orb| {
        let drain = json!({"timeout": "30s", "deleteUnmanagedPods": true, "deleteEmptyDirData": true, "gracePeriod": "2s"});
        orb["maintenance"] = json!({"drain": drain});
        orb["requests"] = json!([{"id": "kernel", "reboot": {"pools": ["web"]}}]);
    })?;
    let reason = lab.until_wait("its drain ran out of time")?;
    ensure!(reason.contains("kube-system/stubborn") && reason.contains("all-of-dns"), "{reason}");
    lab.until("the other worker is done", || {
        Ok(lab.repo.history()?.contains("finish reboot of web-2"))
    })?;
    ensure!(lab.repo.current()?["status"] == "blocked", "the orb is not blocked");
    ensure!(
        !lab.cordoned_nodes()?.contains("web-1") && machine("web-1").reboots()? == 0,
        "web-1 was not let go"
    );

    lab.kubectl(&format!("delete {budget}"))?;
    lab.repo.push("Try again", |orb| orb["maintenance"]["drain"]["timeout"] = json!("15m"))?;
    lab.converge()?;
    lab.repo.expect_done("kernel")
}

fn a_mounted_volume_keeps_its_files(lab: &Lab) -> Result<()> {
    let (host, volume) = (machine("web-2"), "/var/lib/kubelet/plugins/precious");
    host.sh(&format!(
        "mkdir -p /srv/data {volume}; echo kept >/srv/data/file; mount --bind /srv/data {volume}
         systemd-run --unit busy --working-directory {volume} sleep 1d"
    ))?;
    lab.repo.push_request("fresh", "replace", json!({"machines": ["web-2"]}))?;
    lab.until_wait("cannot be unmounted")?;
    ensure!(host.sh("cat /srv/data/file")? == "kept", "the volume's file is gone");

    host.sh("systemctl stop busy")?;
    lab.converge()?;
    expect_whole(lab, &CONTROL_PLANES, &["web-1", "web-3"])
}

fn unseen_hosts_are_kept(lab: &Lab) -> Result<()> {
    lab.repo.push("Repair quickly", |orb| {
        for pool in ["control", "web"] {
            orb["pools"][pool]["repair"] = json!({"after": "10s"});
        }
    })?;
    lab.converge()?;
    let unseen = ["control-1", "control-2", "web-1", "web-3"].map(machine);
    let actions = lab.daemon.actions_started()?;
    for host in &unseen {
        host.sh("nft 'add table inet fence; add chain inet fence in { type filter hook input priority -20; }; add rule inet fence in tcp dport 22 reject with tcp reset'")?;
    }
    lab.until("four hosts are unreachable", || {
        Ok(lab.repo.current_text()?.matches("Unreachable").count() == 4)
    })?;
    sleep(Duration::from_secs(30));
    ensure!(lab.daemon.actions_started()? == actions, "the daemon acted");

    unseen.iter().try_for_each(|host| host.sh("nft delete table inet fence").map(drop))?;
    lab.repo.push("Repair no more", |orb| {
        for pool in ["control", "web"] {
            orb["pools"][pool]["repair"] = json!({});
        }
    })?;
    lab.converge()
}
