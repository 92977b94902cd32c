//! What a forecast calls each action: a fixed word for programs, and a phrase that names no machine.

use crate::model::*;
use crate::wire::{Section, SharedPart, Task};

pub fn words(action: &Action, is_disrupted: bool) -> (&'static str, String) {
    let (kind, phrase) = match action {
        Action::Host(_, HostAction::Run(task)) => return of_task(task, is_disrupted),
        Action::Host(_, HostAction::TryFirewall { .. }) => FIREWALL,
        Action::Host(_, HostAction::Join { .. }) => ("join", "join the cluster"),
        Action::Host(_, HostAction::Restore { .. }) => RESTORE,
        Action::Host(_, HostAction::BootstrapKubelet { .. }) => RECERTIFY,
        Action::Node(_, action) => match action {
            NodeAction::Cordon => ("cordon", "cordon"),
            NodeAction::Uncordon => ("uncordon", "uncordon"),
            NodeAction::Evict { .. } => ("drain", "drain"),
            NodeAction::Decorate(_) => ("label", "set labels and taints"),
            NodeAction::Delete => ("delete-node", "delete the Node"),
        },
        Action::Instance(_, _, InstanceAction::Create(_)) => ("create", "create"),
        Action::Instance(_, _, InstanceAction::Destroy) => ("destroy", "destroy"),
        Action::Provider(_, change) => {
            let kind = match change {
                ProviderAction::Balance(..) => "apply-load-balancer",
                ProviderAction::RemoveBalancer(_) => "remove-load-balancer",
                ProviderAction::Sweep => "sweep",
            };
            return (kind, action.to_string());
        }
        Action::Etcd(EtcdAction::MoveLeader { .. }) => ("move-etcd-leader", "move etcd's leader"),
        Action::Etcd(EtcdAction::RemoveMember { .. }) => ("leave-etcd", "leave etcd"),
        Action::Etcd(EtcdAction::Snapshot) => ("snapshot-etcd", "snapshot etcd"),
        Action::Plugin(_, change) => {
            let kind = match change {
                PluginAction::Apply(_) | PluginAction::Repair(..) => "apply-plugin",
                PluginAction::Prune => "prune-plugin",
                PluginAction::Uninstall(_) => "uninstall-plugin",
                PluginAction::Forget => "forget-plugin",
            };
            return (kind, action.to_string());
        }
    };
    (kind, phrase.into())
}

const FIREWALL: (&str, &str) = ("apply-firewall", "update the firewall");
const RESTORE: (&str, &str) = ("restore-etcd", "restore etcd");
const RECERTIFY: (&str, &str) = ("recertify-kubelet", "recertify the kubelet");

fn of_task(task: &Task, is_disrupted: bool) -> (&'static str, String) {
    let (kind, phrase) = match task {
        Task::Trial(_) => FIREWALL,
        Task::Apply { section, .. } | Task::Mend { section, .. } => match section {
            Section::Runtime if is_disrupted => ("restart-runtime", restarts(task)),
            Section::Runtime => ("apply-runtime", "set up containerd"),
            Section::System => ("apply-system", "apply host settings"),
            Section::Firewall => FIREWALL,
            Section::Outbound => ("apply-outbound", "set the proxy and the trusted CAs"),
            Section::Balancer => ("apply-load-balancer", "update the load balancer"),
            Section::PodNetwork => ("apply-pod-network", "update pod routes"),
        },
        Task::Stage { version, .. } => return ("stage", format!("download Kubernetes {version}")),
        Task::Init { .. } => ("init", "initialize the cluster"),
        Task::Join { .. } => ("join", "join the cluster"),
        Task::Share { part, .. } => match part {
            SharedPart::Settings => ("share-settings", "store kubeadm's settings in the cluster"),
            SharedPart::Addons(_) => ("update-addons", "update kube-proxy and CoreDNS"),
        },
        Task::UpgradeControlPlane { setup, .. } => {
            let phrase = format!("restart the control plane at {}", setup.version);
            return ("upgrade-control-plane", phrase);
        }
        Task::ConfigureControlPlane { .. } => {
            ("configure-control-plane", "restart the control plane with new settings")
        }
        Task::UpgradeKubelet { setup } => {
            return ("update-kubelet", format!("restart the kubelet at {}", setup.kubelet));
        }
        Task::RenewCertificates { .. } => ("renew-certificates", "renew certificates"),
        Task::BootstrapKubelet { .. } => RECERTIFY,
        Task::UpgradePackages { .. } => ("upgrade-packages", "upgrade packages"),
        Task::Reboot { .. } => ("reboot", "reboot"),
        Task::Adopt { .. } => ("adopt", "adopt"),
        Task::Claim => ("claim", "make the new owner known"),
        Task::Shelve => ("stop-control-plane", "stop the control plane"),
        Task::Restore { .. } => RESTORE,
        Task::Reset => ("reset", "wipe Kubernetes"),
        Task::Release => ("release", "clean and release"),
    };
    (kind, phrase.into())
}

fn restarts(task: &Task) -> &'static str {
    match task {
        Task::Apply { spec, .. } if !spec.restarts.is_empty() => {
            "restart containerd, or what reads a changed file"
        }
        _ => "restart containerd",
    }
}
