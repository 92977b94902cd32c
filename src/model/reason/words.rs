//! What people read of each reason: the cause, and what to do unless it ends by itself.

use std::fmt;

use crate::model::*;

/// What may vary while the wait stays the same one comes after a colon.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::RevisionRejected(commit) => format!(
                "revision {} was rejected, so no disruption starts; push a fix",
                commit.short()
            ),
            Self::RecordsBehind => "a host knows newer records than these, so machines are left \
                alone; restore the newest current.yml, then run `orbkeeper take-over`"
                .into(),
            Self::Destroyed => "the cluster was destroyed; `orbkeeper run` builds a new one".into(),
            Self::Restoring(backup) => format!("etcd is being restored from {backup}"),
            Self::BackupMissing(backup) => format!(
                "the restore of {backup} was ordered on another bastion; run `orbkeeper etcd \
                 restore` again"
            ),
            Self::PoolPaused(pool) => format!("pool {pool} is paused; unset its `paused` to go on"),
            Self::PausedOnBastion => "the daemon is paused; `orbkeeper resume` ends that".into(),
            Self::ShrinkUnconfirmed { leaving, sizes } => format!(
                "this revision removes {leaving} of the cluster's machines; if that is meant, add \
                 a request: {{id: <a new id>, confirmShrink: {{{}}}}}",
                list(sizes.iter().map(|(pool, size)| format!("{pool}: {size}")))
            ),
            Self::UnknownTarget { request, name } => {
                format!("request {request} names {name}, which the orb does not have; correct it")
            }
            Self::IsEndpoint(request, name) => format!(
                "request {request} would replace {name}, which is the cluster's endpoint; remove it"
            ),
            Self::NoWayBack { wanted, running } => format!(
                "the control plane runs {running} and cannot go back to {wanted}; \
                 set cluster.kubernetes to {running}"
            ),
            Self::NeedsCgroupV2(version) => format!(
                "Kubernetes {version} needs cgroup v2, so the upgrade is held; boot the host with \
                 it, replace it, or set the kubelet's `failCgroupV1` to false"
            ),
            Self::NeedsContainerd2(version) => format!(
                "Kubernetes {version} needs containerd 2, so the upgrade is held; upgrade \
                 containerd on the host, or replace it"
            ),
            Self::NeedsEtcd { running, first, wanted } => format!(
                "etcd {running} has to run {first} before {wanted}, or removed members may come \
                 back; set etcd.local.imageTag to {first}-0 in the clusterConfiguration, and \
                 remove it once that has converged"
            ),
            Self::RolledBack(machine, cause) => format!(
                "the control plane of {machine} did not come up and was rolled back; push a \
                 revert or a fix: {cause}"
            ),
            Self::Unreachable(Doubt::KeyChanged(key)) => format!(
                "its host key changed; if that is expected, set its hostKey or add a rejoin \
                 request: it now shows {key}"
            ),
            Self::Unreachable(doubt) => format!(
                "the host is unreachable; bring it back, or forget it if it is dead: {doubt}"
            ),
            Self::Unfit(why) => format!("the host is refused; fix it or unlist it: {why}"),
            Self::Wiped => "the host has lost its Kubernetes state; add a rejoin request".into(),
            Self::NotReady => "its Node is not Ready; see `journalctl -u kubelet` on it".into(),
            Self::NodeMissing => {
                "its Node is not registered; see `journalctl -u kubelet` on it".into()
            }
            Self::NotServing => "its API server is not ready; see /var/log/pods on it".into(),
            Self::VoterDown => "it is not a healthy etcd voter; see /var/log/pods on it".into(),
            Self::ApiUnknown(doubt) => {
                format!("the Kubernetes API cannot be read; check the control planes: {doubt}")
            }
            Self::EtcdUnknown(doubt) => {
                format!("etcd's health is unknown; check the control planes: {doubt}")
            }
            Self::ProviderUnknown(name, doubt) => {
                format!("provider {name} cannot be read; check the bastion's access: {doubt}")
            }
            Self::Stray => "it carries this orb's tag but has no record; delete it by hand".into(),
            Self::Job(job) => format!("the host is busy with {job}"),
            Self::Failed { action, error } => format!("cannot {action}: {error}"),
            Self::NoSpare { pool, missing, quarantined } if quarantined.is_empty() => format!(
                "pool {pool} has too few usable hosts; add some or lower `nodes`: it needs \
                 {missing} more"
            ),
            Self::NoSpare { pool, missing, quarantined } => format!(
                "pool {pool} has too few usable hosts: it needs {missing} more, and a rejoin \
                 request would bring back {}",
                list(quarantined)
            ),
            Self::NotKnownEmpty { host, obstacle } => {
                format!("init waits until {host} is known to hold no cluster: {obstacle}")
            }
            Self::WouldLockOut(bastion) => format!(
                "the firewall would lock out the bastion; add {bastion} to firewall.sshFrom"
            ),
            Self::RulesCondemned(machine, cause) => format!(
                "{machine} took back the new firewall rules, so no other host gets them; push a \
                 revert or a fix: {cause}"
            ),
            Self::NoWitness => {
                "no other control plane can be asked whether new firewall rules let it in".into()
            }
            Self::Canary(first) => format!("the change goes to {first} first"),
            Self::Lagging(section, host) => format!("{host} has yet to update its {section}"),
            Self::NoEndpointYet => "no machine serves the API's virtual address yet".into(),
            Self::EndpointMoved { from, to } => format!(
                "the cluster's endpoint is {from}, but its load balancer is at {to}; give it its \
                 old address back"
            ),
            Self::NotEstablished => "the cluster is not initialized yet".into(),
            Self::HopUnderWay(to) => format!("the control plane is being upgraded to {to}"),
            Self::NotPreparedFor(to, machine) => {
                format!("the upgrade to {to} waits for {machine}")
            }
            Self::Substitute(pool) => format!("pool {pool} has no Ready substitute for it yet"),
            Self::Budget { pool, limit, unavailable } if unavailable.is_empty() => {
                format!("pool {pool} is short of machines, and its maxUnavailable is {limit}")
            }
            Self::Budget { pool, limit, unavailable } => {
                format!(
                    "pool {pool} is at its maxUnavailable of {limit} with {}",
                    list(unavailable)
                )
            }
            Self::NoBudget(pool) => {
                format!("pool {pool} has work to do in place; raise its maxUnavailable from 0")
            }
            Self::Rolling(pool) => format!("pool {pool} is replacing other machines first"),
            Self::Window(opens) => format!("the next maintenance window opens at {opens}"),
            Self::ZoneTurn(zone) => format!("zones take turns, and it is zone {zone}'s"),
            Self::PoolsFirst(pool, machine) => {
                format!("pool {pool} goes first, and {machine} is not done and Ready yet")
            }
            Self::SettingsNotShared => "kubeadm's settings are being updated".into(),
            Self::TooManyUnwell { pool, limit } => format!(
                "more than {limit} of pool {pool} are unwell, so none is replaced; look for a \
                 common cause"
            ),
            Self::SubstitutesFail(pool) => format!(
                "new machines of pool {pool} keep failing, so no more are replaced; push a fix"
            ),
            Self::RepairBackoff(until) => {
                format!("its pool was repaired a moment ago, so it is replaced later: at {until}")
            }
            Self::ControlPlaneTurn(machine) => {
                format!("control planes change one at a time, and it is {machine}'s turn")
            }
            Self::Quorum(why) => format!("etcd's quorum is at stake; mend its members: {why}"),
            Self::OnlyApiServer => "its API server is the only one that is ready".into(),
            Self::EvictionRefused(why) => why.clone(),
            Self::UnmanagedPod(pod) => format!(
                "pod {pod} has no controller to start it again; delete it, or set \
                 maintenance.drain.deleteUnmanagedPods"
            ),
            Self::EmptyDir(pod) => format!(
                "pod {pod} would lose its emptyDir data; delete it, or set \
                 maintenance.drain.deleteEmptyDirData"
            ),
            Self::DrainGivenUp(cause) => {
                format!("its drain ran out of time, and is tried again later: {cause}")
            }
            Self::PodsTerminating(pod) => format!("evicted pods are still stopping: {pod}"),
            Self::Proof(proof) => lack_of(proof),
            Self::NeedsForget(doubt) => format!(
                "the host cannot be cleaned; if it is dead for good, add a forget request: {doubt}"
            ),
            Self::Dependency { plugin, on } => format!("plugin {plugin} depends on {on}"),
            Self::PluginUnhealthy { plugin, ailment } => {
                format!("plugin {plugin} is not healthy: {ailment}")
            }
            Self::PluginsDropped(plugins) => format!(
                "nothing of the dropped plugins {} is deleted, as that may be a slip; list each as \
                 {{name: <its name>, uninstall: true}}, or bring its entry back",
                list(plugins)
            ),
            Self::UninstallWaits { plugin, on } => {
                format!("plugin {plugin} is uninstalled only after plugin {on} has settled")
            }
        })
    }
}

fn lack_of(proof: &Proof) -> String {
    match proof {
        Proof::ReadyAfterBoot { .. } => "it is not Ready after its reboot yet".into(),
        Proof::ReadyAfterPackages { .. } => "it is not Ready with its new packages yet".into(),
        Proof::ServingAt { version } => format!("its API server does not serve {version} yet"),
        Proof::ServingWith { .. } => "it does not serve with its new settings yet".into(),
        Proof::ServingPast { .. } => "it does not serve with its new certificates yet".into(),
        Proof::ReadyAt { version, upgrade: true, .. } => {
            format!("it is not Ready at {version} yet")
        }
        Proof::ReadyAt { .. } => {
            "it has yet to stay Ready for a minute with its new settings".into()
        }
        Proof::ReadyWith { .. } => {
            "it has yet to stay Ready for a minute with its new runtime".into()
        }
        Proof::Gone => "it is not gone yet".into(),
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
