//! `pools`: groups of alike machines.

use std::collections::BTreeMap;

use super::providers::{self, Providers};
use super::yaml::Field;
use super::{clouds, cluster, host, kubeadm, labels, rollout, shapes, values};
use crate::model::{Cloud, MachineTemplate, Pool, PoolName, Provider, ProviderName, Role, Taint};
use crate::wire::{KUBELET_SKEW, KubeVersion};

const MACHINE_IMAGE: &str = "orbkeeper/machine";
const ROLES: [(&str, Role); 2] = [("control-plane", Role::ControlPlane), ("worker", Role::Worker)];

pub struct Pools<'a> {
    pub section: Field<'a>,
    pub valid: BTreeMap<PoolName, Pool>,
}

impl Pools<'_> {
    pub fn reference(&self, field: &Field<'_>) -> Option<PoolName> {
        field.reference("pool", &self.section)
    }

    pub fn nodes(&self, counts: impl Fn(&Pool) -> bool) -> usize {
        self.valid.values().filter(|pool| counts(pool)).map(|pool| pool.nodes).sum()
    }

    pub fn control_planes(&self) -> usize {
        self.nodes(|pool| pool.role == Role::ControlPlane)
    }
}

pub fn read<'a>(
    section: &Field<'a>,
    providers: &Providers<'_>,
    host: &host::Defaults<'_>,
    cluster: &Field<'_>,
) -> Pools<'a> {
    let entries = section.entries();
    let valid = entries.iter().filter_map(|(name, _)| {
        let pool = pool(name.peek()?, section, providers, host, cluster);
        name.name().zip(pool)
    });
    let pools = Pools { section: section.clone(), valid: valid.collect() };
    if !entries.is_empty() && pools.valid.len() == entries.len() && pools.control_planes() == 0 {
        section.report(
            "the cluster has no control plane; give a pool `role: control-plane` and a machine",
        );
    }
    rollout::check_order(section, &pools.valid);
    pools
}

fn pool(
    name: &str,
    pools: &Field<'_>,
    providers: &Providers<'_>,
    defaults: &host::Defaults<'_>,
    cluster: &Field<'_>,
) -> Option<Pool> {
    let [
        role,
        provider,
        nodes,
        machine,
        schedulable,
        labels,
        taints,
        paused,
        rollout,
        host,
        kubernetes,
        repair,
        kubelet,
    ] = pools.get(name).fields([
        "role",
        "provider",
        "nodes",
        "machine",
        "schedulable",
        "labels",
        "taints",
        "paused",
        "rollout",
        "host",
        "kubernetes",
        "repair",
        "kubeletConfiguration",
    ]);

    let role = role.required().choice("role", &ROLES);
    let provider: Option<ProviderName> =
        provider.required().reference("provider", &providers.section);
    let (nodes, machine) = match provider.as_ref().and_then(|name| providers.valid.get(name)) {
        Some(Provider::Docker { .. }) => {
            (nodes.required().parse(values::count), Some(container(&machine)))
        }
        Some(Provider::Cloud(cloud)) => {
            (nodes.required().parse(values::count), Some(cloud_machine(&machine, cloud)))
        }
        Some(Provider::Static { .. }) => {
            if !machine.is_empty() {
                machine.report("a static provider creates no machines; remove `machine`");
            }
            (static_size(name, &nodes, providers), None)
        }
        None => (nodes.parse(values::count).and(None), None),
    };
    let taints = labels::taints(&taints);
    check_host_taints(name, &taints, providers);
    let can_surge_instead =
        role != Some(Role::ControlPlane) && (machine.is_some() || nodes.is_none());
    Some(Pool {
        schedulable: is_schedulable(&schedulable, role),
        labels: labels::labels(&labels),
        taints,
        paused: paused.parse(values::boolean).unwrap_or(false),
        kubernetes: held_at(&kubernetes, role, cluster),
        kubelet_configuration: kubeadm::document(&kubelet),
        rollout: rollout::read(&rollout, pools, nodes.unwrap_or(0), can_surge_instead),
        repair: rollout::repair(&repair),
        host: defaults.under(&host),
        machine,
        role: role?,
        provider: provider?,
        nodes: nodes?,
    })
}

fn static_size(pool: &str, field: &Field<'_>, providers: &Providers<'_>) -> Option<usize> {
    // A bare `nodes:` may be where the file was cut, so it does not mean every host.
    let wanted =
        if field.is_present() { Some(field.required().parse(values::count)?) } else { None };
    let hosts = providers.hosts().filter(|host| *host.pool == *pool).count();
    match wanted {
        _ if !providers.all_hosts_are_known() => None,
        None if hosts == 0 => field.reject(format!(
            "pool `{pool}` has no hosts; add one with `pool: {pool}`, or write `nodes: 0`"
        )),
        Some(nodes) if nodes > hosts => field.reject(format!(
            "pool `{pool}` asks for {nodes} nodes but has hosts for {hosts}; \
             add hosts with `pool: {pool}`, or lower `nodes`"
        )),
        _ => Some(wanted.unwrap_or(hosts)),
    }
}

fn container(field: &Field<'_>) -> MachineTemplate {
    for key in ["type", "userData"].map(|key| field.get(key)).iter().filter(|it| !it.is_empty()) {
        key.report(format!("{key} is for a cloud's machines; remove it"));
    }
    template(field, shapes::image)
}

fn cloud_machine(field: &Field<'_>, cloud: &Cloud) -> MachineTemplate {
    let field = field.required();
    let template = template(&field, |text| clouds::image(cloud, text));
    for key in ["type", "image"] {
        field.get(key).required();
    }
    clouds::check_machine(cloud, &template, &field);
    template
}

fn template(
    field: &Field<'_>,
    check_image: impl Fn(&str) -> Result<String, String>,
) -> MachineTemplate {
    let [image, zones, size, user_data] = field.fields(["image", "zones", "type", "userData"]);
    MachineTemplate {
        image: image.parse(check_image).unwrap_or(MACHINE_IMAGE.into()),
        size: size.text().filter(|it| !it.is_empty()).and_then(|_| size.parse(machine_type)),
        zones: zones.list(providers::zone),
        user_data: user_data.text().filter(|it| !it.is_empty()).map(String::from),
    }
}

fn machine_type(text: &str) -> Result<String, String> {
    match shapes::is_word(text, "-_.", 100) {
        true => Ok(text.to_owned()),
        false => Err(format!("`{text}` is not a machine type; write one such as `cx33`")),
    }
}

fn is_schedulable(field: &Field<'_>, role: Option<Role>) -> bool {
    let (wanted, is_worker) = (field.parse(values::boolean), role == Some(Role::Worker));
    if is_worker && wanted == Some(false) {
        field.report("workers are always schedulable; give the pool a `NoSchedule` taint instead");
    }
    wanted.unwrap_or(is_worker)
}

/// A pool that names the cluster's own release is not held back.
fn held_at(field: &Field<'_>, role: Option<Role>, cluster: &Field<'_>) -> Option<KubeVersion> {
    let own = field.parse(cluster::version)?;
    let wanted = cluster::version(cluster.get("kubernetes").peek()?).ok()?;
    if own > wanted {
        field.reject(format!(
            "a kubelet cannot be newer than the control plane's {wanted}; for a canary, raise \
             `cluster.kubernetes` and hold the other pools back"
        ))
    } else if own.is_too_far_behind(wanted) {
        field.reject(format!(
            "a kubelet can be {KUBELET_SKEW} minors behind the control plane's {wanted} at most; \
             upgrade this pool first"
        ))
    } else if own != wanted && role == Some(Role::ControlPlane) {
        field.reject("control planes follow `cluster.kubernetes`; remove this")
    } else {
        Some(own).filter(|own| *own != wanted)
    }
}

/// A Node gets the taints of its pool and of its host, and cannot hold one twice.
fn check_host_taints(pool: &str, taints: &[Taint], providers: &Providers<'_>) {
    let entries = providers.entries.iter().filter(|entry| entry.get("pool").peek() == Some(pool));
    for field in entries.map(|entry| entry.get("taints")) {
        for Taint { key, effect, .. } in labels::taints(&field) {
            if taints.iter().any(|taint| taint.key == key && taint.effect == effect) {
                field.report(format!(
                    "duplicate taint `{key}:{effect:?}`, which pool `{pool}` sets too; keep one"
                ));
            }
        }
    }
}
