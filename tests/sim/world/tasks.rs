//! The agent's tasks, as jobs that take time, outlive the daemon and can fail halfway.

use anyhow::{Result, anyhow, ensure};

use super::{Seconds, World, firewall};
use crate::model::*;
use crate::wire::*;

pub(super) struct Job {
    pub id: u64,
    pub task: Task,
    began: Seconds,
    length: Seconds,
    outcome: Result<(), String>,
}

fn describe(task: &Task) -> (String, Seconds) {
    let (what, length) = match task {
        Task::Apply { section, .. } => return (format!("apply {section}"), 2),
        Task::Mend { section, .. } => return (format!("mend {section}"), 2),
        Task::Trial(Trial::Begin { .. }) => ("try firewall", 1),
        Task::Trial(Trial::Confirm(_)) => ("apply firewall", 1),
        Task::Trial(Trial::Abandon) => ("take back firewall", 1),
        Task::Trial(Trial::Condemn(_)) => ("condemn firewall", 1),
        Task::Stage { version, .. } => return (format!("stage {version}"), 6),
        Task::Init { .. } => ("init", 20),
        Task::Join { .. } => ("join", 20),
        Task::Share { part: SharedPart::Settings, .. } => ("share settings from", 2),
        Task::Share { part: SharedPart::Addons(_), .. } => ("share add-ons from", 2),
        Task::UpgradeControlPlane { .. } => ("upgrade API server", 20),
        Task::ConfigureControlPlane { .. } => ("configure", 20),
        Task::UpgradeKubelet { .. } => ("upgrade kubelet", 4),
        Task::RenewCertificates { .. } => ("renew", 12),
        Task::BootstrapKubelet { .. } => ("recertify", 4),
        Task::UpgradePackages { .. } => ("update packages", 30),
        Task::Reboot { .. } => ("reboot", 3),
        Task::Adopt { .. } => ("adopt", 6),
        Task::Shelve => ("shelve", 6),
        Task::Restore { .. } => ("restore", 25),
        Task::Claim => ("claim", 1),
        Task::Reset => ("reset", 4),
        Task::Release => ("release", 2),
    };
    (what.into(), length)
}

fn releases_of(task: &Task) -> Vec<KubeVersion> {
    match task {
        Task::Init { setup, .. }
        | Task::Join { setup, .. }
        | Task::Restore { setup, .. }
        | Task::UpgradeControlPlane { setup, .. }
        | Task::ConfigureControlPlane { setup, .. }
        | Task::UpgradeKubelet { setup } => vec![setup.version, setup.kubelet],
        Task::Share { version, .. } => vec![*version],
        _ => Vec::new(),
    }
}

impl World {
    /// Returns the host and the job's id.
    pub(super) fn start_job(
        &mut self,
        target: &HostTarget,
        claim: Claim,
        task: Task,
    ) -> Result<(MachineName, u64)> {
        let name = self.connect(target).map_err(|doubt| anyhow!("{doubt}"))?.0.clone();
        self.admit(&name, claim, &task)?;
        let (id, began) = (self.fresh_id(), self.now);
        let host = self.host(&name);
        if matches!(&task, Task::Reboot { boot } if *boot != host.facts.boot_id) {
            host.result = Some((id, Ok(())));
            return Ok((name, id));
        }
        let (what, length) = describe(&task);
        let effect = format!("{what} {name}");
        let length = length + self.faults.delays.get(&effect).unwrap_or(&0);
        let outcome = self.attempt(effect).map_err(|error| error.to_string());
        self.check_task(&name, target, &task);
        self.begin(&name, &task);
        let host = self.host(&name);
        if matches!(task, Task::Reboot { .. }) {
            host.result = Some((id, outcome.clone()));
        }
        (host.facts.job, host.job) = (Some(what), Some(Job { id, task, began, length, outcome }));
        Ok((name, id))
    }

    fn admit(&mut self, name: &MachineName, offered: Claim, task: &Task) -> Result<()> {
        self.check_ownership(name, &offered, task);
        let facts = &mut self.host(name).facts;
        let is_own_trial = |job: &String| job == firewall::JOB && matches!(task, Task::Trial(_));
        ensure!(facts.job.as_ref().is_none_or(is_own_trial), "the host is busy");
        let held = facts.claim.as_ref().unwrap_or(&offered);
        ensure!(held.epoch <= offered.epoch, "refused: another daemon took over");
        facts.claim = Some(Claim { serial: held.serial.max(offered.serial), ..offered });

        let KubeFacts { membership, staged, .. } = &facts.kubernetes;
        ensure!(
            task.needs().is_none_or(|it| it == *membership),
            "refused: the host is {membership:?}"
        );
        ensure!(
            releases_of(task).iter().all(|it| staged.contains_key(it)),
            "the release is not staged"
        );
        Ok(())
    }

    pub(super) fn tick_job(&mut self, name: &MachineName) {
        let Some(mut job) = self.host(name).job.take() else { return };
        let age = self.now - job.began;
        if let Task::Join { setup, config, pki } = &job.task
            && age == 4
            && let Err(error) = self.approach(name, setup, config, pki)
        {
            job.outcome = Err(error.to_string());
        }
        if age < job.length {
            self.host(name).job = Some(job);
            return;
        }
        let outcome =
            job.outcome.and_then(|()| self.finish(name, &job.task).map_err(|it| it.to_string()));
        if let Err(error) = &outcome {
            self.tell(format_args!("  the job on {name} fails: {error}"));
            if matches!(job.task, Task::Trial(Trial::Confirm(_))) {
                self.host(name).filter.trial = None;
            }
            // Every other task leaves its mess.
            if let Task::UpgradeControlPlane { plane, .. }
            | Task::ConfigureControlPlane { plane, .. } = &job.task
            {
                self.roll_back(name, plane, error);
            }
        }
        let host = self.host(name);
        (host.facts.job, host.result) = (None, Some((job.id, outcome)));
    }

    fn begin(&mut self, name: &MachineName, task: &Task) {
        let now = self.now;
        let host = self.host(name);
        let kubernetes = &mut host.facts.kubernetes;
        match task {
            Task::Apply { section, .. } | Task::Mend { section, .. } => {
                host.facts.sections.entry(*section).or_default().digest = None
            }
            Task::Init { setup, config } => self.found(name, setup, config),
            Task::Restore { setup, config, pki, .. } => self.restore(name, setup, config, pki),
            Task::Join { .. } => kubernetes.membership = Membership::Partial,
            Task::UpgradeControlPlane { setup, .. } => {
                self.write_static_pods(name, setup, self.cluster.config.clone())
            }
            Task::ConfigureControlPlane { setup, plane } => {
                self.write_static_pods(name, setup, plane.config.clone())
            }
            Task::UpgradeKubelet { .. } => kubernetes.settings.kubelet = None,
            // etcd keeps running, so the API server is as far as if it had started with it.
            Task::RenewCertificates { .. } => {
                host.static_pods_started = now - super::host::ETCD_START
            }
            Task::Reset | Task::Shelve => {
                kubernetes.membership = Membership::Partial;
                (kubernetes.configured, kubernetes.kubelet, host.kubelet) = (None, None, None);
                (host.member, host.is_recovering) = (None, false);
            }
            _ => {}
        }
    }

    fn finish(&mut self, name: &MachineName, task: &Task) -> Result<()> {
        let (now, missing_release) = (self.now, self.faults.missing_release);
        let host = self.host(name);
        let kubernetes = &mut host.facts.kubernetes;
        match task {
            Task::Apply { section, spec } if *spec == HostSpec::default() => {
                host.facts.sections.remove(section);
                host.specs.remove(section);
            }
            Task::Apply { section, spec } => {
                if host.restarts_a_static_pod_for(spec) {
                    host.static_pods_started = now - super::host::ETCD_START;
                }
                host.facts.sections.insert(*section, Applied::of(spec));
                let earlier = host.specs.insert(*section, spec.clone());
                if *section == Section::Runtime && earlier.is_none_or(|it| it != *spec) {
                    host.restart_kubelet(now);
                    host.is_recovering = host.kubelet.is_some();
                }
            }
            Task::Mend { section, files } => {
                let spec = host.specs.get_mut(section).ok_or(anyhow!("it was never applied"))?;
                for file in &mut spec.files {
                    *file = files.iter().find(|it| it.path == file.path).unwrap_or(file).clone();
                }
                host.facts.sections.insert(*section, Applied::of(spec));
            }
            Task::Trial(step) => return self.finish_trial(name, step),
            Task::Stage { version, images, .. } => {
                ensure!(missing_release != Some(*version), "404 Not Found");
                let etcd = super::kubeadm::etcd_among(images, *version);
                kubernetes
                    .staged
                    .insert(*version, Staged { images: Digest::of_json(images), etcd });
            }
            Task::UpgradePackages { receipt } => {
                host.facts.upkeep.packages_upgraded = Some(receipt.clone());
                host.facts.upkeep.needs_reboot = true;
            }
            Task::Reboot { .. } => {
                host.boot(now);
                host.is_recovering = true;
            }
            Task::Reset | Task::Shelve => {
                ensure!(!host.has_mount, "a volume is still mounted under /var/lib/kubelet");
                *kubernetes =
                    KubeFacts { staged: kubernetes.staged.clone(), ..KubeFacts::default() }
            }
            Task::Adopt { setup, .. } => {
                ensure!(kubernetes.kubelet == Some(setup.kubelet), "it runs another release");
                (kubernetes.membership, kubernetes.settings) =
                    (Membership::Member, setup.settings.applied());
            }
            Task::Claim => {}
            Task::Release => {
                (*kubernetes, host.facts.claim) = (KubeFacts::default(), None);
                host.facts.sections.clear();
                host.specs.clear();
            }
            _ => return self.finish_kubeadm(name, task),
        }
        Ok(())
    }
}
