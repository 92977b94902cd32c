//! A cluster that was built by hand, with its own load balancer and its kubelets from packages.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::by_hand;
use crate::harness::{Images, Lab, Machine, Run, address, command, expect_names};

const NODES: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
const NUMBERS: [u8; 5] = [11, 12, 13, 21, 22];
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn a_cluster_is_adopted_with_no_pod_restarted_and_then_upgraded() -> Result<()> {
    Lab::run(
        "adoption",
        Images::Default,
        &[
            ("kubeadm builds a cluster by hand", build_by_hand),
            ("adopt writes a paused orb, and changes nothing", describe),
            ("unpausing restarts no pod", unpause),
            ("a push upgrades all but a pool that is held back", upgrade_the_control_plane),
            ("the pool follows, with its kubelet's own flags", upgrade_the_rest),
        ],
    )
}

fn build_by_hand(lab: &Lab) -> Result<()> {
    for (name, number) in NODES.into_iter().zip(NUMBERS) {
        lab.boot(name, number, "", "machine")?;
        let script = by_hand::preparation(include_str!("adoption/prepare"));
        Machine::bare(name)
            .sh(&format!("bash -s {} {number} <<'SCRIPT'\n{script}SCRIPT", address(2)))?;
    }
    let orb: Value = serde_yaml::from_str(&lab.repo.desired()?)?;
    let control = Machine::bare("cp1");
    let key = control.sh("kubeadm certs certificate-key")?;
    let config = by_hand::init_config(&orb, &key);
    control.sh(&format!(
        "cat >/root/init.yml <<'END'\n{config}END\nkubeadm init --config /root/init.yml --upload-certs"
    ))?;
    let join = control.sh("kubeadm token create --print-join-command")?;
    for name in &NODES[1..3] {
        Machine::bare(name).sh(&format!("{join} --control-plane --certificate-key {key}"))?;
    }
    for name in &NODES[3..] {
        Machine::bare(name).sh(&join)?;
    }
    control.sh(&format!(
        "{KUBECTL} create deployment web --image {}:5000/busybox:1 -- sh -c 'trap exit TERM; sleep 1d & wait'
         {KUBECTL} rollout status deployment/web --timeout 150s
         {KUBECTL} --namespace kube-system rollout status daemonset/kube-proxy --timeout 60s
         sed -i 's/^    - kube-scheduler$/&\\n    - --profiling=false/' /etc/kubernetes/manifests/kube-scheduler.yaml",
        address(2)
    ))?;
    lab.until("the edit by hand has taken hold", || {
        control.holds("grep -q profiling /proc/$(pidof kube-scheduler)/cmdline")
    })
}

fn on_every_node(script: &str) -> Result<Vec<String>> {
    NODES.iter().map(|name| Machine::bare(name).sh(script)).collect()
}

fn describe(lab: &Lab) -> Result<()> {
    let files = "find /etc /usr/local /opt /root -type f -printf '%p %T@\\n' | sort";
    let (before, program) = (on_every_node(files)?, lab.daemon.program());
    let out = program.with_file_name("adopted");
    let mut adopt = command(&program);
    adopt.args(["adopt", "--host", &format!("root@{}", address(11)), "--out"]).arg(&out);
    let notes = adopt.arg("--ssh-key").arg(program.with_file_name("key")).text()?;
    eprintln!("{notes}");
    ensure!(on_every_node(files)? == before, "adopt changed a file");
    ensure!(
        notes.contains("--profiling=false") && notes.contains("no longer used"),
        "a note is missing"
    );
    ensure!(!notes.contains("drops these flags"), "kubeadm's own flags for etcd count as edits");

    let mut orb: Value = serde_yaml::from_str(&fs::read_to_string(out.join("desired.yml"))?)?;
    orb["artifacts"]["binaries"] = json!(format!("http://{}/release", address(2)));
    lab.repo.push("Adopt the cluster", |desired| *desired = orb)?;
    lab.daemon.start()?;
    lab.until("the orb is paused", || Ok(lab.repo.current()?["status"] == "paused"))?;
    ensure!(lab.daemon.actions_started()? == 0, "the daemon acted");
    Ok(())
}

fn unpause(lab: &Lab) -> Result<()> {
    let containers = "ctr --namespace k8s.io tasks list | grep RUNNING | sort";
    let before = on_every_node(containers)?;
    lab.repo.push("Unpause", |orb| orb["paused"] = json!(false))?;
    lab.converge()?;
    expect_names("the members", &lab.members()?, &NODES)?;
    let programs = on_every_node("readlink /proc/$(pidof kubelet)/exe")?;
    ensure!(programs == ["/usr/local/bin/kubelet"; 5], "the kubelets are {programs:?}");
    ensure!(on_every_node(containers)? == before, "a container was restarted");
    Ok(())
}

fn expect_upgraded(lab: &Lab, nodes: &[&str]) -> Result<()> {
    lab.converge()?;
    let upgraded = lab.nodes_where(|node| {
        node["status"]["nodeInfo"]["kubeletVersion"] == "v1.33.4"
            && node["status"]["capacity"]["pods"] == "57"
    })?;
    expect_names("the upgraded nodes", &upgraded, nodes)?;
    lab.await_pods()
}

fn upgrade_the_control_plane(lab: &Lab) -> Result<()> {
    lab.repo.push("Upgrade", |orb| {
        orb["cluster"]["kubernetes"] = json!("1.33.4");
        orb["pools"]["workers"]["kubernetes"] = json!("1.32.3");
    })?;
    expect_upgraded(lab, &NODES[..3])
}

fn upgrade_the_rest(lab: &Lab) -> Result<()> {
    lab.repo
        .push("Upgrade the workers", |orb| orb["pools"]["workers"]["kubernetes"] = Value::Null)?;
    expect_upgraded(lab, &NODES)
}
