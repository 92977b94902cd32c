//! Creating, upgrading and growing a cluster: Orbkeeper beside kubeadm by hand, on like machines.

#[path = "../../tests/lab/by_hand.rs"]
mod by_hand;
mod checks;
#[path = "../../tests/lab/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the lab's tests use the rest")]
mod harness;
mod with_kubeadm;
mod with_orbkeeper;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use by_hand::endpoint;
use harness::probes::collect_failures;
use harness::{Images, Lab, Probe};

const OLD: &str = "1.32.3";
const NEW: &str = "1.33.4";
const CONTROL_PLANES: [Host; 3] = [Host("cp1", 11), Host("cp2", 12), Host("cp3", 13)];
const WORKERS: [Host; 2] = [Host("w1", 21), Host("w2", 22)];
const NEWCOMER: Host = Host("w3", 23);
/// Each group gets a cluster of its own, so that no step is timed in the wake of an upgrade.
const GROUPS: [&[&str]; 2] = [&["create", "add-worker"], &["upgrade"]];

/// Its name, and the last number of its address.
#[derive(Clone, Copy, PartialEq)]
struct Host(&'static str, u8);

impl Host {
    fn is_control_plane(self) -> bool {
        CONTROL_PLANES.contains(&self)
    }

    fn pool(self) -> &'static str {
        if self.is_control_plane() { "control" } else { "web" }
    }

    fn boot(self, lab: &Lab) -> Result<()> {
        lab.boot(self.0, self.1, self.pool(), "machine").map(drop)
    }
}

fn founders() -> Vec<Host> {
    [&CONTROL_PLANES[..], &WORKERS].concat()
}

/// One way to do the work. Each step returns once its Nodes are Ready.
struct Side {
    name: &'static str,
    create: fn(&Lab) -> Result<()>,
    upgrade: fn(&Lab) -> Result<()>,
    add_worker: fn(&Lab) -> Result<()>,
}

struct Figure {
    took: Duration,
    /// How many failed, and how many were sent.
    requests: Option<(usize, usize)>,
}

fn main() -> Result<()> {
    // cargo adds a flag of its own.
    let names: Vec<_> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    let known = GROUPS.concat();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no benchmark {unknown}; choose from {}", known.join(", "));
    }
    let is_wanted = |name: &&str| names.is_empty() || names.iter().any(|it| it == name);
    let groups = GROUPS.map(|group| Vec::from_iter(group.iter().copied().filter(is_wanted)));
    groups.iter().filter(|group| !group.is_empty()).try_for_each(|group| run(group))
}

fn run(names: &[&str]) -> Result<()> {
    let only = std::env::var("ORBKEEPER_BENCH_SIDE").ok();

    // The first side warms the page cache for the second, so the baseline goes second.
    let mut sides = Vec::new();
    for side in [with_orbkeeper::SIDE, with_kubeadm::SIDE] {
        if only.as_ref().is_none_or(|only| only == side.name) {
            sides.push((side.name, measure(&side, names).context(side.name)?));
        }
    }
    ensure!(!sides.is_empty(), "ORBKEEPER_BENCH_SIDE must be orbkeeper or by-hand");
    for &name in names {
        let figures = sides.iter().filter_map(|(side, figures)| Some((*side, figures.get(name)?)));
        println!("{name}: {}", compare(&Vec::from_iter(figures)));
    }
    Ok(())
}

fn measure(side: &Side, names: &[&str]) -> Result<BTreeMap<&'static str, Figure>> {
    let lab = &Lab::up(&format!("bench-{}", side.name), Images::Default)?;
    let (mut figures, mut hosts) = (BTreeMap::new(), founders());
    let timed = |name: &str, work: &dyn Fn() -> Result<()>| {
        let started = Instant::now();
        work().with_context(|| name.to_owned())?;
        eprintln!("{}: {name} took {:.1?}", side.name, started.elapsed());
        anyhow::Ok(started.elapsed())
    };

    hosts.iter().try_for_each(|host| host.boot(lab))?;
    let took = timed("create", &|| (side.create)(lab))?;
    figures.insert("create", Figure { took, requests: None });
    checks::expect_ready(&hosts, OLD)?;
    checks::start_workload(lab)?;

    if names.contains(&"upgrade") {
        let mut took = Duration::ZERO;
        let (failures, sent) = collect_failures(&[Probe::of_api(&endpoint())], || {
            timed("upgrade", &|| (side.upgrade)(lab)).map(|it| took = it)
        })?;
        figures.insert("upgrade", Figure { took, requests: Some((failures.len(), sent)) });
        checks::expect_ready(&hosts, NEW)?;
        match checks::await_pods_at(lab, NEW) {
            // Work that the baseline leaves undone only flatters it.
            Err(error) if side.name == with_kubeadm::SIDE.name => eprintln!("by-hand: {error:#}"),
            outcome => outcome?,
        }
    }
    if names.contains(&"add-worker") {
        NEWCOMER.boot(lab)?;
        let took = timed("add-worker", &|| (side.add_worker)(lab))?;
        figures.insert("add-worker", Figure { took, requests: None });
        hosts.push(NEWCOMER);
        checks::expect_ready(&hosts, OLD)?;
    }
    Ok(figures)
}

fn compare(figures: &[(&str, &Figure)]) -> String {
    let describe = |(side, figure): &(&str, &Figure)| {
        let failures = |(failed, sent)| format!(" ({failed} of {sent} API requests failed)");
        let failures = figure.requests.map(failures).unwrap_or_default();
        format!("{side} {:.1} s{failures}", figure.took.as_secs_f64())
    };
    let mut parts = Vec::from_iter(figures.iter().map(describe));
    if let [(_, ours), (_, baseline)] = figures {
        parts.push(format!("ratio {:.2}", ours.took.div_duration_f64(baseline.took)));
    }
    parts.join(", ")
}
