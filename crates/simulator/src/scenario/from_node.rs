//! Writes a scenario of a real node, with its settings, disks and pods as they are now.

use evictcast_formats::base::program;
use evictcast_formats::base::text::clean;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::summary::Summary;
use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_node::model::node::Node;
use evictcast_node::pods::ActivePod;
use evictcast_signals::{
    DiskUsage, Filesystem, Key, Layout, Observation, Origin, Pod, PodUsage, Qos, Quantity,
    Resource, Role, Signal,
};
use serde_json::{Value, json};

use super::value::MAX_SECONDS;

/// Twice the kubelet's default transition period, so that a condition can rise and clear.
const LEAST_MINUTES: u64 = 10;
const IMAGE_STORE: &str = "/var/lib/images";

/// A pod's use, folded into the one container and the one emptyDir that a scenario's pod has.
#[derive(Default)]
struct Folded {
    memory: i64,
    processes: i64,
    layer: DiskUsage,
    logs: DiskUsage,
    volume: DiskUsage,
    /// The limit that leaves the emptyDir as much room as the tightest real one has.
    size_limit: Option<i64>,
}

fn total<'a>(parts: impl Iterator<Item = &'a DiskUsage>) -> DiskUsage {
    parts.fold(DiskUsage::default(), |sum, part| DiskUsage {
        bytes: sum.bytes.saturating_add(part.bytes),
        inodes: sum.inodes.saturating_add(part.inodes),
    })
}

impl Folded {
    fn of(pod: &Pod, usage: &PodUsage) -> Self {
        // An emptyDir in memory is part of the working set already.
        let volumes = || {
            pod.volumes
                .iter()
                .zip(&usage.volumes)
                .filter(|(volume, _)| !volume.in_memory)
        };
        let volume = total(volumes().map(|(_, used)| used));
        let limits = volumes()
            .filter_map(|(spec, used)| Some((spec.size_limit?.value(), used.bytes)))
            .filter(|(limit, _)| *limit > 0);
        Self {
            memory: usage.memory,
            processes: usage.processes,
            layer: total(usage.containers.iter().map(|container| &container.layer)),
            logs: total(usage.containers.iter().map(|container| &container.logs)),
            size_limit: limits
                .map(|(limit, used)| limit.saturating_add(volume.bytes - used))
                .min(),
            volume,
        }
    }
}

/// The error says which figure the kubelet did not give.
pub fn write(node: &Node, summary: &Summary, pods: &[ActivePod]) -> Result<String, Unknown> {
    let seen = |signal: Signal| {
        summary
            .sample
            .observation(signal)
            .ok_or_else(|| Unknown::because(format!("its summary has no {signal}")))
    };
    let used = |seen: Observation, by_pods: i64| {
        seen.capacity
            .saturating_sub(seen.available)
            .saturating_sub(by_pods)
            .max(0)
    };
    let folded: Vec<_> = pods
        .iter()
        .map(|active| {
            active
                .usage
                .as_ref()
                .map(|usage| Folded::of(&active.listed.pod, usage))
                .unwrap_or_default()
        })
        .collect();
    let sum = |part: &dyn Fn(&Folded) -> i64| folded.iter().map(part).fold(0, i64::saturating_add);
    let memory = seen(Signal::Memory)?;
    let pids = seen(Signal::Pids).ok();
    // The run must outlast each grace period by long enough to show the eviction and the recovery.
    let graces = node
        .thresholds()
        .into_iter()
        .map(|threshold| threshold.grace_period().as_secs() / 60 + 5);
    let minutes = graces
        .fold(LEAST_MINUTES, u64::max)
        .min(MAX_SECONDS.cast_unsigned() / 60);
    let at = summary
        .at
        .map(|at| format!(" at {at:.0}"))
        .unwrap_or_default();

    let mut out = format!(
        "# Run it with `{} simulate FILE`. Nothing in it grows. To see what a leak does, change \
         a\n# pod's `memory: 1Gi` under `use` to `memory: {{0s: 1Gi, grows: {{by: 100Mi, every: \
         1m}}}}`.\n# The summary does not say which images are unused, so image GC frees nothing \
         here.\nversion: 1\nstory: {}\nduration: {minutes}m\nnode:\n  memory: {}\n",
        program::name(),
        json!(clean(format!("The node {}, as it was{at}.", summary.node))),
        size(memory.capacity),
    );
    let mut line = |text: String| out.extend([&text, "\n"]);
    if let Some(pids) = pids {
        line(format!("  pids: {}", pids.capacity));
    }
    let tasks = pids.map_or(0, |pids| used(pids, sum(&|pod| pod.processes)));
    line(format!(
        "  system: {{memory: {}, pids: {tasks}}}",
        size(used(memory, sum(&|pod| pod.memory)))
    ));

    let layout = summary
        .layout
        .ok_or(Unknown::because("its summary lacks a filesystem"))?;
    let runtime = if layout == Layout::Split {
        RuntimeKind::Crio
    } else {
        node.runtime.unwrap_or(RuntimeKind::Containerd)
    };
    let store = if layout == Layout::Split {
        format!(", image-store: {IMAGE_STORE}")
    } else {
        String::new()
    };
    line(format!(
        "  runtime: {{name: {}{store}}}\n  disks: # The summary names no mounts, so these paths \
         are stand-ins.",
        runtime.name()
    ));
    let second = match layout {
        Layout::Single => None,
        Layout::Dedicated => Some((Filesystem::Imagefs, runtime.default_root())),
        _ => Some((Filesystem::Imagefs, IMAGE_STORE)),
    };
    let layers = if layout == Layout::Dedicated {
        Filesystem::Imagefs
    } else {
        Filesystem::Nodefs
    };
    let logs = if runtime == RuntimeKind::Docker {
        layers
    } else {
        Filesystem::Nodefs
    };
    for (role, mount) in [(Filesystem::Nodefs, "/")].into_iter().chain(second) {
        let parts = folded
            .iter()
            .flat_map(|pod| [(layers, &pod.layer), (Filesystem::Nodefs, &pod.volume)]);
        let by_pods = total(
            parts
                .filter(|(place, _)| *place == role)
                .map(|(_, part)| part),
        );
        let log_bytes = if logs == role {
            sum(&|pod| pod.logs.bytes)
        } else {
            0
        };
        let bytes = seen(role.bytes())?;
        let inodes = seen(role.inodes()).unwrap_or(Observation {
            available: 0,
            capacity: 0,
        });
        let log_inodes = if logs == layers && logs == role {
            sum(&|pod| pod.logs.inodes)
        } else {
            0
        };
        line(format!(
            "    - {{mount: {mount}, size: {}, used: {}, inodes: {}, inodes-used: {}}}",
            size(bytes.capacity),
            size(used(bytes, by_pods.bytes.saturating_add(log_bytes))),
            inodes.capacity,
            used(inodes, by_pods.inodes.saturating_add(log_inodes)),
        ));
    }
    line(kubelet(node)?);
    line(format!("pods:{}", if pods.is_empty() { " []" } else { "" }));
    for (active, used) in pods.iter().zip(&folded) {
        line(pod(node, active, used, logs == layers));
    }
    Ok(out)
}

fn size(bytes: i64) -> String {
    Quantity::bytes(bytes.max(0)).to_string()
}

/// The settings that differ from the defaults, as `/configz` gave them.
fn kubelet(node: &Node) -> Result<String, Unknown> {
    let answers = node
        .answers
        .as_ref()
        .ok_or(Unknown::because("it was not asked"))?;
    let configz: Value = serde_json::from_slice(answers.configz.as_ref()?)
        .map_err(|_| Unknown::because("its /configz is not JSON"))?;
    let mut out = format!(
        "kubelet:\n  version: \"{}\"\n  config:",
        node.release.version
    );
    for &key in Key::ALL
        .iter()
        .filter(|key| ![Key::RuntimeEndpoint, Key::FeatureGates, Key::MergeDefaults].contains(key))
    {
        let is_set =
            key == Key::EvictionHard || *node.policy().setting(key).origin() == Origin::Configz;
        if !is_set {
            continue;
        }
        let Some(field) = key.field() else { continue };
        // The kubelet leaves out a map or a list that is empty.
        let value = match (&configz["kubeletconfig"][field], key) {
            (Value::Null, Key::EvictionHard) => &json!({}),
            (Value::Null, Key::EnforceNodeAllocatable) => &json!([]),
            (Value::Null, _) => continue,
            (value, _) => value,
        };
        out += &format!("\n    {field}: {}", clean(value));
    }
    Ok(out)
}

/// `has_logs_with_layer` says whether the logs' inodes can be counted with the layer's.
fn pod(node: &Node, active: &ActivePod, used: &Folded, has_logs_with_layer: bool) -> String {
    let spec = &active.listed.pod;
    let memory = spec.request(Resource::Memory, node.release.version);
    let storage = spec.request(Resource::Storage, node.release.version);
    let running = || {
        spec.containers
            .iter()
            .filter(|container| container.role != Role::Init)
    };
    let limits: Option<Vec<_>> = running().map(|container| container.limits.memory).collect();
    let memory_limit = spec
        .limits
        .memory
        .map(Quantity::value)
        .or(limits.map(|all| {
            all.into_iter()
                .map(Quantity::value)
                .fold(0, i64::saturating_add)
        }));
    let memory_limit = memory_limit
        .filter(|limit| *limit > 0)
        .map(|limit| limit.max(memory).max(used.memory));
    let storage_limit = running()
        .filter_map(|container| Some(container.limits.storage?.value()))
        .reduce(i64::saturating_add);
    let storage_limit = storage_limit.filter(|limit| *limit >= storage);
    let cpu = spec
        .requests
        .cpu
        .or(spec.container_requests().cpu)
        .map(|cpu| format!("\"{cpu}\""));

    let map = |key: &str, entries: &[(&str, Option<String>)]| {
        let entries: Vec<_> = entries
            .iter()
            .filter_map(|(name, value)| Some(format!("{name}: {}", value.as_ref()?)))
            .collect();
        if entries.is_empty() {
            String::new()
        } else {
            format!("\n    {key}: {{{}}}", entries.join(", "))
        }
    };
    // A limit with no request beside it would become the request.
    let request =
        |amount: i64, limit: Option<i64>| (amount > 0 || limit.is_some()).then(|| size(amount));
    let bytes = |amount: i64| (amount > 0).then(|| size(amount));
    let number = |amount: i64| (amount > 0).then(|| amount.to_string());
    let layer_inodes = used.layer.inodes.saturating_add(if has_logs_with_layer {
        used.logs.inodes
    } else {
        0
    });
    let mut text = format!("  - name: {}", json!(clean(active.listed)));
    if active.usage.is_none() {
        text += "\n    measured: false";
    }
    text += "\n    pinned: true";
    if spec.priority != 0 {
        text += &format!("\n    priority: {}", spec.priority);
    }
    if spec.is_static {
        text += "\n    static: true";
    }
    text += &map(
        "requests",
        &[
            ("cpu", cpu.clone()),
            ("memory", request(memory, memory_limit)),
            ("ephemeral-storage", request(storage, storage_limit)),
        ],
    );
    text += &map(
        "limits",
        &[
            (
                "cpu",
                if spec.qos() == Qos::Guaranteed {
                    cpu
                } else {
                    None
                },
            ),
            ("memory", memory_limit.map(size)),
            ("ephemeral-storage", storage_limit.map(size)),
        ],
    );
    text += &map("empty-dir", &[("size-limit", used.size_limit.map(size))]);
    let grace = spec.grace_period.as_secs().min(MAX_SECONDS.cast_unsigned());
    // 30 seconds is the default.
    if grace != 30 {
        text += &map("termination", &[("grace", Some(format!("{grace}s")))]);
    }
    text += &map(
        "use",
        &[
            ("memory", bytes(used.memory)),
            ("writable-layer", bytes(used.layer.bytes)),
            ("logs", bytes(used.logs.bytes)),
            ("empty-dir", bytes(used.volume.bytes)),
            ("inodes", number(layer_inodes)),
            ("empty-dir-inodes", number(used.volume.inodes)),
            ("pids", number(used.processes)),
        ],
    );
    text
}
