//! Three control planes behind a virtual address and two workers, on static hosts with a firewall.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::harness::{
    Images, Lab, Machine, Probe, Run, Running, address, command, expect_names,
    without_a_failed_request,
};

const CONTROL_PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];
const HOSTS: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
const VIRTUAL: u8 = 100;
const CA: &str = "/etc/kubernetes/pki/ca.crt";

#[test]
#[ignore = "needs Docker: run tests/run.sh --all"]
fn a_highly_available_cluster_outlasts_faults_and_changes() -> Result<()> {
    Lab::run(
        "highly-available",
        Images::Default,
        &[
            ("an init that is cut off is reset and retried", an_init_cut_off_is_retried),
            ("five nodes and three voters carry traffic", the_cluster_is_whole),
            ("a file restarts one API server at a time", a_file_restarts_the_api_servers),
            ("a new agent restarts nothing", a_new_agent_restarts_nothing),
            ("a changed host key stops that host alone", a_changed_key_stops_one_host),
            (
                "the API answers while three control planes become one",
                three_control_planes_become_one,
            ),
            ("released hosts are clean, and join again", released_hosts_join_again),
        ],
    )
}

fn describe_cluster(lab: &Lab) -> Result<()> {
    let hosts = [
        lab.boot("cp1", 11, "control", "machine")?,
        lab.boot("cp2", 12, "control", "machine")?,
        lab.boot("cp3", 13, "control", "machine")?,
        lab.boot("w1", 21, "web", "machine")?,
        lab.boot("w2", 22, "web", "machine")?,
    ];
    lab.repo.push("Describe the cluster", |orb| {
        orb["cluster"]["name"] = json!("highly-available");
        orb["cluster"]["endpoint"] = json!({"loadBalancer": "api", "listener": "kubeapi"});
        orb["providers"]["local"] = json!({"static": {"hosts": hosts}});
        orb["pools"]["control"]["nodes"] = json!(3);
        orb["loadBalancers"]["api"] = json!({
            "address": address(VIRTUAL),
            "pool": "control",
            "listeners": {"kubeapi": {"port": 8443, "to": {"pools": ["control"], "port": 6443}}},
        });
    })?;
    Ok(())
}

fn an_init_cut_off_is_retried(lab: &Lab) -> Result<()> {
    describe_cluster(lab)?;
    lab.daemon.start()?;
    // By now the certificates and manifests are written, and kubeadm waits for the API server.
    let cut_off = format!(
        "test -e /etc/kubernetes/manifests/kube-apiserver.yaml; cat {CA}; kill -9 $(pidof kubeadm)"
    );
    let mut first_ca = None;
    lab.until("kubeadm init is halfway", || {
        first_ca = CONTROL_PLANES.iter().find_map(|name| Machine::bare(name).sh(&cut_off).ok());
        Ok(first_ca.is_some())
    })?;
    lab.converge()?;

    let authorities = HOSTS.iter().map(|name| Machine::bare(name).sh(&format!("cat {CA}")));
    let authorities = authorities.collect::<Result<BTreeSet<_>>>()?;
    ensure!(authorities.len() == 1, "the hosts trust {} different CAs", authorities.len());
    ensure!(
        authorities.first() != first_ca.as_ref(),
        "the first attempt's CA survived, so it was not reset"
    );
    Ok(())
}

fn the_cluster_is_whole(lab: &Lab) -> Result<()> {
    expect_names("the members", &lab.members()?, &HOSTS)?;
    lab.await_pods()?;
    expect_names("etcd's voters", &lab.etcd_voters("cp1")?, &CONTROL_PLANES)?;
    lab.repo.expect_in_history("claim w1")?;
    lab.expect_traffic("w1", "w2")
}

fn a_file_restarts_the_api_servers(lab: &Lab) -> Result<()> {
    let ids = |program: &str| {
        let id = |name| Machine::bare(name).sh(&format!("pidof {program}"));
        CONTROL_PLANES.into_iter().map(id).collect::<Result<Vec<_>>>()
    };
    let (servers, members) = (ids("kube-apiserver")?, ids("etcd")?);
    let workers = Running::on(&["w1", "w2"].map(Machine::bare))?;
    without_a_failed_request(lab, &[Probe::of_api(&format!("{}:8443", address(VIRTUAL)))], || {
        lab.repo.push("Add an audit policy", |orb| {
            let file = json!({"content": "rules: []\n", "restart": ["kube-apiserver"]});
            orb["host"]["files"] = json!({"/etc/kubernetes/audit.yml": file});
        })?;
        lab.converge_within(420)
    })?;
    let is_new = ids("kube-apiserver")?.iter().zip(&servers).all(|(now, then)| now != then);
    ensure!(is_new, "an API server was not restarted");
    ensure!(ids("etcd")? == members, "etcd was restarted");
    workers.expect_undisturbed()
}

fn a_new_agent_restarts_nothing(lab: &Lab) -> Result<()> {
    lab.await_pods()?;
    let hosts = HOSTS.map(Machine::bare);
    let before = Running::on(&hosts)?;
    let agent = lab.daemon.agent().with_extension("new");
    fs::copy(lab.daemon.agent(), &agent)?;
    fs::write(&agent, [fs::read(&agent)?, vec![0]].concat())?;
    let checksum = command("sha256sum").arg(&agent).text()?;

    lab.daemon.stop()?;
    lab.daemon.configure(Some(&agent))?;
    // Unlike current.yml, which says converged already, this run's exit speaks of the new agents' reports.
    lab.daemon.run_until_converged()?;
    lab.daemon.start()?;
    for host in &hosts {
        let installed = host.digest_of("/usr/local/bin/orbkeeper-agent")?;
        ensure!(checksum.starts_with(&installed), "{} still has the old agent", host.name);
    }
    before.expect_undisturbed()
}

fn a_changed_key_stops_one_host(lab: &Lab) -> Result<()> {
    let (trusted, changed) = (Machine::bare("w1"), Machine::bare("w2"));
    let has_setting = |host: &Machine| host.holds("grep -x 4321 /proc/sys/net/core/somaxconn");
    let labelled = || lab.nodes_where(|node| node["metadata"]["labels"]["tier"] == "front");
    // A restart alone would leave the daemon's connection open.
    changed.sh("rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl kill --signal KILL ssh; systemctl restart ssh")?;
    lab.until("the changed key is reported", || {
        Ok(lab.repo.wait_mentioning("host key")?.is_some())
    })?;
    let wait = lab.repo.wait_mentioning("host key")?.context("the wait went away")?;
    ensure!(wait["machine"] == "w2", "the wrong machine waits: {wait}");

    lab.repo.push("Label and tune the workers", |orb| {
        orb["pools"]["web"]["labels"] = json!({"tier": "front"});
        orb["pools"]["web"]["host"] = json!({"sysctls": {"net.core.somaxconn": 4321}});
    })?;
    lab.until(
        "the change reaches w1",
        || Ok(labelled()?.contains("w1") && has_setting(&trusted)?),
    )?;
    ensure!(!has_setting(&changed)?, "the daemon changed a host whose key it does not know");

    lab.repo.push_request("new-key", "rejoin", json!({"machines": ["w2"]}))?;
    lab.converge()?;
    lab.repo.expect_done("new-key")?;
    ensure!(has_setting(&changed)?, "w2 did not catch up");
    expect_names("the labelled nodes", &labelled()?, &["w1", "w2"])?;
    expect_names("the members", &lab.members()?, &HOSTS)
}

fn three_control_planes_become_one(lab: &Lab) -> Result<()> {
    without_a_failed_request(lab, &[Probe::of_api(&format!("{}:8443", address(VIRTUAL)))], || {
        lab.repo
            .push("Keep one control plane", |orb| orb["pools"]["control"]["nodes"] = json!(1))?;
        lab.converge()
    })?;

    let members = lab.members()?;
    let kept: Vec<_> = CONTROL_PLANES.into_iter().filter(|name| members.contains(*name)).collect();
    ensure!(kept.len() == 1, "the control planes are {kept:?}");
    expect_names("etcd's voters", &lab.etcd_voters(kept[0])?, &kept)
}

fn released_hosts_join_again(lab: &Lab) -> Result<()> {
    let members = lab.members()?;
    let traces = [
        "test -e /etc/kubernetes/kubelet.conf",
        "test -e /etc/kubernetes/pki/ca.key",
        "test -e /var/lib/etcd/member",
        "systemctl is-active kubelet orbkeeper-haproxy orbkeeper-keepalived",
        "pidof etcd kube-apiserver kube-proxy",
        &format!("ip address | grep -F {}/", address(VIRTUAL)),
    ];
    for name in CONTROL_PLANES.into_iter().filter(|name| !members.contains(*name)) {
        for trace in traces {
            ensure!(!Machine::bare(name).holds(trace)?, "{name} is not clean: {trace}");
        }
    }
    lab.repo.push("Return to three control planes", |orb| {
        orb["pools"]["control"]["nodes"] = json!(3)
    })?;
    lab.converge()?;
    the_cluster_is_whole(lab)
}
