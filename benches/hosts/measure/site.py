"""An orb of the lab's machines, whose workers are prepared as nodes and never join.

While the control plane's pool is paused, they wait for a cluster. After that, their own pool is paused.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import daemon, items
from .commands import say, wait_until
from .daemon import Daemon
from .lab import CONTROL, PREFIX, Lab
from .repository import Repository

# More at once would keep a small computer busy for longer than a firewall trial may last.
WAVE = 50


class Site:
    def __init__(self, programs: Path, folder: Path, lab: Lab) -> None:
        self.programs, self.folder, self.lab = programs, folder, lab
        self.repository = Repository(folder)
        self.version = "first"
        self.paused_pool = "control"

    def push(self) -> float:
        return self.repository.push("desired.yml", json.dumps(self._orb(), indent=1))

    @contextmanager
    def reconciled(self, count: int) -> Iterator[Daemon]:
        """A daemon that has nothing left to do on this many hosts."""
        if not self.lab.hosts:
            self.push()
        with daemon.running(self.programs, self.repository, self.lab.key) as running:
            while (new := min(WAVE, count - len(self.lab.hosts))) > 0:
                self.lab.add(new)
                say("Preparing them")
                running.await_events("action done: stage Kubernetes", new, self.push(), seconds=600)
            await_rest(running)
            yield running

    def _orb(self) -> dict[str, Any]:
        """The settings for containers are those of orb-configs/local."""
        mirror = f"{PREFIX}.2"
        pools = {CONTROL: "control", **dict.fromkeys(self.lab.hosts, "workers")}
        hosts = [{"name": host.name, "address": host.address, "pool": pool} for host, pool in pools.items()]
        kubeadm: dict[str, Any] = {
            "clusterConfiguration": {"dns": {"disabled": True}, "etcd": {"local": {"imageTag": "3.5.16-0"}}},
            "kubeletConfiguration": {
                "failSwapOn": False,
                "imageGCHighThresholdPercent": 100,
                "evictionHard": {"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"},
                "resolvConf": "",
            },
            "kubeProxyConfiguration": {"mode": "nftables", "conntrack": {"maxPerCore": 0}},
        }
        containerd = """
            [plugins."io.containerd.grpc.v1.cri"]
            disable_apparmor = true
            restrict_oom_score_adj = true
            registry.config_path = "/etc/registries"
            containerd.runtimes.runc.privileged_without_host_devices = true
        """
        # `registries` is refused while a pool leaves containerd alone.
        registry = {f"/etc/registries/{mirror}:5000/hosts.toml": {"content": f'[host."http://{mirror}:5000"]'}}

        def pool(name: str, role: str, host: dict[str, Any]) -> dict[str, Any]:
            paused = name == self.paused_pool
            return {"role": role, "provider": "lab", "paused": paused, "host": host}

        # 200 nodes with a /24 each need more than the lab's range for pods has.
        masks = [{"name": "node-cidr-mask-size-ipv4", "value": "26"}]
        kubeadm["clusterConfiguration"]["controllerManager"] = {"extraArgs": masks}
        network = {"podCidrs": ["172.29.128.0/17"]}
        return {
            "apiVersion": "orbkeeper/v1",
            "cluster": {"name": "bench", "kubernetes": "1.32.3", "network": network, "kubeadm": kubeadm},
            "providers": {"lab": {"static": {"hosts": hosts}}},
            "pools": {
                "control": pool("control", "control-plane", {"containerd": {"config": containerd}, "files": registry}),
                "workers": {
                    **pool("workers", "worker", {"containerd": {"managed": False}}),
                    "nodes": len(self.lab.hosts),
                },
            },
            "host": items.for_orbkeeper(self.version),
            "firewall": {},
            "artifacts": {"binaries": f"http://{mirror}/release", "imageRepository": f"{mirror}:5000"},
        }


def await_rest(running: Daemon, seconds: float = 5) -> None:
    """Until no action runs, and none has for this long."""

    def is_at_rest() -> bool:
        actions = running.events("action ")
        started = sum(event.message.startswith("action started") for event in actions)
        return 2 * started == len(actions) and all(time.time() - event.at > seconds for event in actions)

    wait_until("the daemon comes to rest", is_at_rest, 300, pause=0.5)
