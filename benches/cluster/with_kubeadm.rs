//! The baseline: kubeadm's documented procedure over SSH, with the hosts prepared side by side.

use std::time::Instant;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow};

use crate::harness::{Lab, Run, address, command_within};
use crate::{CONTROL_PLANES, Host, NEW, NEWCOMER, OLD, Side, WORKERS, by_hand, founders};

pub const SIDE: Side = Side { name: "by-hand", create, upgrade, add_worker };

const FIRST: Host = CONTROL_PLANES[0];
const NEW_TOKEN: &str = "kubeadm token create --print-join-command";
const ACTIVATE: &str = "install /opt/release/kubelet /opt/release/kubectl /usr/local/bin && systemctl try-restart kubelet";
/// kubeadm reports success as long as any API server answers.
const AWAIT_API_SERVER: &str =
    "curl -fsk --retry 90 --retry-delay 1 --retry-all-errors https://127.0.0.1:6443/readyz";

/// The folder that holds the lab's key.
struct Ssh(std::path::PathBuf);

impl Ssh {
    fn of(lab: &Lab) -> Self {
        Self(lab.daemon.program().with_file_name(""))
    }

    fn run(&self, host: Host, line: &str) -> Result<String> {
        self.run_given(host, line, "")
    }

    fn run_given(&self, Host(name, number): Host, line: &str, input: &str) -> Result<String> {
        command_within(900, "ssh")
            .current_dir(&self.0)
            .args(["-q", "-F", "none", "-i", "key", "-o", "UserKnownHostsFile=./known_hosts"])
            .args(["-o", "StrictHostKeyChecking=accept-new", "-o", "BatchMode=yes"])
            .args([&format!("root@{}", address(number)), line])
            .text_given(input)
            .context(name)
    }

    fn prepare(&self, host: Host) -> Result<()> {
        let script = by_hand::preparation(include_str!("prepare"));
        self.run_given(host, &format!("bash -s {} {}", address(2), host.1), &script)?;
        self.stage(host, OLD)?;
        self.run(host, ACTIVATE).map(drop)
    }

    fn stage(&self, host: Host, version: &str) -> Result<()> {
        let images = match host.is_control_plane() {
            true => "kube-proxy kube-apiserver kube-controller-manager kube-scheduler",
            false => "kube-proxy",
        };
        let line = format!("bash -s {} {version} {images}", address(2));
        self.run_given(host, &line, include_str!("stage")).map(drop)
    }
}

fn side_by_side(hosts: &[Host], work: impl Fn(Host) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(hosts.iter().map(|host| scope.spawn(|| work(*host))));
        threads.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("a panic"))?)
    })
}

fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    work().inspect(|_| eprintln!("  {name}: {:.1?}", started.elapsed()))
}

fn create(lab: &Lab) -> Result<()> {
    let ssh = &Ssh::of(lab);
    step("prepare", || side_by_side(&founders(), |host| ssh.prepare(host)))?;
    let key = ssh.run(FIRST, "kubeadm certs certificate-key")?;
    let orb = serde_yaml::from_str(&lab.repo.desired()?)?;
    let config = by_hand::init_config(&orb, &key);
    ssh.run_given(FIRST, "cat >init.yml", &config)?;
    step("init", || ssh.run(FIRST, "kubeadm init --config init.yml --upload-certs"))?;
    fs::write(ssh.0.join("kubeconfig"), ssh.run(FIRST, "cat /etc/kubernetes/admin.conf")?)?;

    let join = ssh.run(FIRST, NEW_TOKEN)?;
    for host in &CONTROL_PLANES[1..] {
        let join = format!("{join} --control-plane --certificate-key {key}");
        step(&format!("join {}", host.0), || ssh.run(*host, &join))?;
    }
    step("join the workers", || side_by_side(&WORKERS, |host| ssh.run(host, &join).map(drop)))?;
    step("ready", || lab.kubectl("wait --for=condition=Ready node --all --timeout=120s")).map(drop)
}

fn upgrade(lab: &Lab) -> Result<()> {
    let ssh = &Ssh::of(lab);
    step("stage", || side_by_side(&founders(), |host| ssh.stage(host, NEW)))?;
    let upgrade = |host: Host| step(&format!("upgrade {}", host.0), || upgrade_node(lab, host));
    founders().into_iter().try_for_each(upgrade)
}

fn upgrade_node(lab: &Lab, host: Host) -> Result<()> {
    let (ssh, name) = (Ssh::of(lab), host.0);
    let await_api_server = || match host.is_control_plane() {
        true => ssh.run(host, AWAIT_API_SERVER).map(drop),
        false => Ok(()),
    };
    // An API server that is restarting refuses some requests, and a person would ask again.
    let kubectl = |line: &str| lab.within(300, line, || lab.kubectl(line).map(|_| true));
    let ignored = "--ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration";
    let verb = if host == FIRST { format!("apply -y v{NEW} {ignored}") } else { "node".into() };
    ssh.run(host, &format!("kubeadm upgrade {verb} --skip-phases=addon/coredns"))?;
    await_api_server()?;
    kubectl(&format!("drain {name} --ignore-daemonsets --timeout=120s"))?;
    ssh.run(host, ACTIVATE)?;
    let has_release = format!("jsonpath={{.status.nodeInfo.kubeletVersion}}=v{NEW}");
    for condition in [&has_release, "condition=Ready"] {
        kubectl(&format!("wait --for={condition} node/{name} --timeout=180s"))?;
    }
    await_api_server()?;
    kubectl(&format!("uncordon {name}"))
}

fn add_worker(lab: &Lab) -> Result<()> {
    let ssh = Ssh::of(lab);
    step("prepare", || ssh.prepare(NEWCOMER))?;
    step("join", || ssh.run(NEWCOMER, &ssh.run(FIRST, NEW_TOKEN)?))?;
    let wait = format!("wait --for=condition=Ready node/{} --timeout=120s", NEWCOMER.0);
    step("ready", || lab.kubectl(&wait)).map(drop)
}
