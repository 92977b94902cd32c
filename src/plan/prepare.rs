//! What a host is given without disturbing it, and what kubeadm is told to make of it.

use std::rc::Rc;

use super::{Draft, Flow, Halt, Machine, Nameless, decor};
use crate::model::*;
use crate::render::{self, kubeadm};
use crate::wire::{ControlPlane, Digest, Images, KubeVersion, Section, Setup, Staged, Task};

pub struct WantedImages {
    images: Images,
    digest: Digest,
}

impl From<Images> for WantedImages {
    fn from(images: Images) -> Self {
        Self { digest: Digest::of_json(&images), images }
    }
}

impl<'a> Draft<'a> {
    pub fn converge_system(&mut self, machine: &Machine, pool: &Pool) -> Flow {
        let facts = machine.facts()?;
        let spec = || render::system(self.orb, pool, &machine.name, &facts.system);
        let goal = self.goals.get(&machine.pool).ok_or(Halt::InMotion)?;
        let alike = &goal.system[usize::from(render::has_packages(&facts.system))];
        let wanted = alike.get_or_init(|| Nameless::of(spec())).digest_on(&machine.name);
        match facts.sections.get(&Section::System).is_some_and(|it| it.is(&wanted)) {
            true => Ok(()),
            false => Err(self.apply(&machine.name, Section::System, spec())),
        }
    }

    /// Holds once the host has the checked binaries and the images that it needs under API
    /// servers of this release.
    pub fn stage(
        &mut self,
        machine: &Machine<'a>,
        pool: &Pool,
        version: KubeVersion,
    ) -> Flow<&'a Staged> {
        let kubelet = pool.kubelet_under(version);
        if kubelet != version {
            self.fetch(machine, kubelet, &Images::Named(Vec::new()).into())?;
        }
        let images = match machine.address.filter(|_| machine.is_control_plane()) {
            Some(address) => {
                Rc::new(kubeadm::control_plane_images(self.orb, version, address).into())
            }
            None => {
                let goal = self.goals.get(&machine.pool).ok_or(Halt::InMotion)?;
                let render =
                    || Rc::new(kubeadm::worker_images(self.orb, &pool.host, version).into());
                goal.images.borrow_mut().entry(version).or_insert_with(render).clone()
            }
        };
        self.fetch(machine, version, &images)
    }

    fn fetch(
        &mut self,
        machine: &Machine<'a>,
        version: KubeVersion,
        WantedImages { images, digest }: &WantedImages,
    ) -> Flow<&'a Staged> {
        let needs_none = *images == Images::Named(Vec::new());
        match machine.facts()?.kubernetes.staged.get(&version) {
            Some(staged) if needs_none || staged.images == *digest => Ok(staged),
            Some(_) | None => {
                let (url, images) = (self.orb.artifacts.binaries.clone(), images.clone());
                Err(self.act(Action::run(&machine.name, Task::Stage { version, url, images })))
            }
        }
    }

    pub fn setup(&self, pool: &Pool, version: KubeVersion) -> Setup {
        let patch = Some(&pool.kubelet_configuration).filter(|patch| !patch.is_empty());
        Setup {
            version,
            kubelet: pool.kubelet_under(version),
            kubelet_patch: patch.map(|patch| serde_json::Value::from(patch.clone()).to_string()),
            settings: self.orb.settings_of(pool),
            skip_phases: kubeadm::phases_skipped_in_upgrade(self.orb, version),
            ignore_preflight_errors: self.orb.cluster.kubeadm.ignore_preflight_errors.clone(),
        }
    }

    pub fn control_plane(
        &self,
        machine: &Machine,
        pool: &Pool,
        version: KubeVersion,
    ) -> Flow<ControlPlane> {
        let endpoint = self.records.established().and_then(|cluster| cluster.endpoint.as_deref());
        let (Some(endpoint), Some(address), Some(revision)) =
            (endpoint, machine.address, &self.records.revision.accepted)
        else {
            return Err(Halt::InMotion);
        };
        let decor = decor::wanted(self.orb, pool, machine);
        let node = machine.as_newcomer(address, &decor);
        Ok(ControlPlane {
            config: kubeadm::init(self.orb, version, endpoint, &node),
            api_port: self.orb.cluster.api_server_port,
            revision: revision.to_string(),
        })
    }

    /// Holds once the cluster's own copy of kubeadm's settings, which joins and upgrades read, is
    /// what the orb says.
    pub fn await_shared_settings(&self) -> Flow {
        let wanted = Shared { digest: self.goals.shared_settings.clone(), pending: None };
        let shared =
            self.records.cluster.as_ref().and_then(|it| it.shared.get(&SharedKind::Settings));
        if shared == Some(&wanted) { Ok(()) } else { Err(Reason::SettingsNotShared.into()) }
    }

    /// A control plane of this very cluster, to take keys and credentials from.
    pub fn sponsor(&self) -> Option<&Machine<'a>> {
        let ca_hash = self.records.established()?.bootstrap.ca_hash();
        let mut members = self.api_side().filter(|it| it.is_joined_control_plane());
        members.find(|machine| {
            machine.host.as_ref().is_ok_and(|facts| facts.kubernetes.ca_hash.as_ref() == ca_hash)
        })
    }
}
