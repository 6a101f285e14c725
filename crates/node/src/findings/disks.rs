//! Rules about filesystems: which are watched, and what lands on them.

use evictcast_formats::base::text::{bytes, clean};
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::Filesystem::{Containerfs, Imagefs, Nodefs};
use evictcast_signals::{Filesystem, Key, Signal, Version, default_hard_thresholds};

use super::RuleResult;
use super::Severity::{Critical, Info, Warning};
use super::facts::{Facts, place, point};
use super::fix::{Change, Fix, bind_mount};
use crate::discover::docker_facts::DockerFacts;
use crate::discover::runtime::{Docker, RuntimeKind};
use crate::model::placement::Placement;

/// Below this, a few pods' logs and emptyDirs can fill the disk.
const SMALL_DISK: i64 = 50 << 30;

pub(crate) fn imagefs_unwatched(facts: &Facts) -> RuleResult {
    if facts.is_disabled()? || facts.is_active(Signal::ImagefsBytes)? || !facts.is_dedicated()? {
        return Ok(None);
    }
    let name = |role, fallback: &str| facts.disk(role).map_or(fallback.to_owned(), point);
    // Of a node that we are not on, the size is all that tells one disk from another.
    let device = |role: Filesystem| match facts.disk(role) {
        Ok(disk) => disk.mount.source.clone(),
        Err(_) => facts.capacity(role.bytes()).map(bytes).unwrap_or_default(),
    };
    let system = name(Nodefs, "nodefs");
    let system_device = device(Nodefs);
    let data = name(Imagefs, "imagefs");
    let data_device = device(Imagefs);
    let mut thresholds = vec![(Signal::ImagefsBytes, "15%")];
    if !facts.is_active(Signal::ImagefsInodes)? {
        thresholds.push((Signal::ImagefsInodes, "5%"));
    }
    let change = Change::hard(facts, thresholds);

    let root_dir = facts.disk(Imagefs).map(|imagefs| {
        format!(
            ":\n  --root-dir={}",
            clean(imagefs.mount.point.join("kubelet").display())
        )
    });
    let alternative = format!(
        "Or drain the node and move the root-dir to the runtime's disk{}",
        root_dir.unwrap_or(".".to_owned())
    );
    Critical
        .finding(format!(
            "The runtime's data is on {data} ({data_device}) and the kubelet's root-dir is on \
             {system} ({system_device}), and no imagefs threshold guards {data}."
        ))
        .evidence([
            facts.describe(Imagefs)?,
            facts.describe(Nodefs)?,
            facts.cite(Key::EvictionHard),
        ])
        .consequence(format!(
            "{data} can fill with no eviction, while {system} evicts pods however empty {data} is."
        ))
        .fix(Fix {
            shows_flags: true,
            alternative: Some(alternative),
            ..Fix::set(facts, [change])
        })
}

pub(crate) fn imagefs_missing(facts: &Facts) -> RuleResult {
    let Some(directory) = &facts.node.missing_imagefs else {
        // A kubelet that reports its imagefs has found it.
        let known = if facts.node.is_remote() {
            facts.observed(Signal::ImagefsBytes).map(drop)
        } else {
            facts.node.runtime_storage().map(drop)
        };
        return known.map(|()| None);
    };
    let directory = clean(directory.display());
    Critical
        .finding(
            "The directory that the runtime reports as imagefs does not exist, so the kubelet \
             evicts nothing.",
        )
        .evidence([format!("containerd reports {directory}")])
        .consequence(
            "Each eviction pass stops before it reads any signal. No threshold acts, not even for \
             memory, no pressure condition is set, and image GC fails.",
        )
        .fix(format!(
            "In containerd's config.toml, name the directory that holds the snapshotter's data, \
             and restart containerd (1.6.32, 1.7.16 or newer):\n  [proxy_plugins.NAME.exports]\n  \
             root = \"DIRECTORY\"\nUntil then, link or create {directory}. Evictions resume at \
             the next pass."
        ))
}

pub(crate) fn logs_unwatched(facts: &Facts) -> RuleResult {
    let logs = facts.node.logs.as_ref()?;
    let watched = [
        facts.disk(Nodefs)?,
        facts.disk(Imagefs)?,
        facts.disk(Containerfs)?,
    ];
    let pool = |disk: &Placement| {
        let pool = disk.mount.source.split('/').next();
        if disk.mount.fstype == "zfs" {
            pool.map(str::to_owned)
        } else {
            None
        }
    };
    let shares_space = |disk: &&Placement| {
        disk.mount.is_same_filesystem(&logs.mount)
            || (pool(logs).is_some() && pool(logs) == pool(disk))
    };
    facts.setting(Key::PodLogsDir)?;
    if watched.iter().any(shares_space) {
        return Ok(None);
    }
    let mount = bind_mount(&watched[0].mount.point.join("pod-logs"), &logs.directory);
    Warning
        .finding(format!(
            "Container logs are on {}, which is neither nodefs nor imagefs.",
            point(logs)
        ))
        .evidence([place(logs), place(watched[0]), place(watched[1])])
        .consequence(format!(
            "Logs can fill {} with no DiskPressure and no eviction.",
            point(logs)
        ))
        .fix(format!(
            "Drain the node, move the logs to nodefs, and add to /etc/fstab:\n{mount}\nOr, from \
             1.30, set podLogsDir and tell the log shipper."
        ))
}

pub(crate) fn inodes_unwatched(facts: &Facts) -> RuleResult {
    let on_nodefs = facts.is_active(Signal::NodefsInodes)?;
    let on_imagefs = facts.is_active(Signal::ImagefsInodes)?;
    if facts.is_disabled()? || (on_nodefs && on_imagefs) {
        return Ok(None);
    }
    // With neither threshold, nodefs is unguarded whatever the layout.
    let is_dedicated = facts.is_dedicated().or_else(|why| {
        if on_nodefs || on_imagefs {
            Err(why)
        } else {
            Ok(false)
        }
    })?;
    let has_inodes = |role| {
        let is_pooled = facts.disk(role).is_ok_and(is_pooled);
        !is_pooled
            && facts
                .observed(role.inodes())
                .map_or(true, |seen| seen.capacity > 0)
    };
    let lacking = [
        (Nodefs, !on_nodefs && (is_dedicated || !on_imagefs)),
        (
            Imagefs,
            is_dedicated && !on_imagefs && facts.is_active(Signal::ImagefsBytes)?,
        ),
    ];
    let lacking = lacking
        .into_iter()
        .filter(|&(role, lacks)| lacks && has_inodes(role));
    let roles: Vec<_> = lacking.map(|(role, _)| role).collect();
    if roles.is_empty() {
        return Ok(None);
    }
    let written = facts.policy.written(Key::EvictionHard);
    let hard: Vec<_> = written
        .map(|(signal, entry)| (signal, entry.text.as_str()))
        .collect();
    let is_stock = hard == default_hard_thresholds(Version::minor(29)).collect::<Vec<_>>();
    (if is_stock { Info } else { Warning })
        .finding(format!(
            "No inode threshold guards {}.",
            roles
                .iter()
                .map(|role| role.name())
                .collect::<Vec<_>>()
                .join(" or ")
        ))
        .evidence(
            roles
                .iter()
                .filter_map(|&role| facts.disk(role).ok())
                .map(place),
        )
        .evidence([facts.cite(Key::EvictionHard)])
        .consequence(
            "Writes fail with \"no space left\" while df shows room, and image GC never looks at \
             inodes.",
        )
        .fix(Fix::set(
            facts,
            [Change::hard(
                facts,
                roles.iter().map(|role| (role.inodes(), "5%")),
            )],
        ))
}

fn docker<'a>(facts: &Facts<'a>) -> Result<Option<&'a Docker>, Unknown> {
    if facts.node.runtime.is_none() {
        facts.node.runtime_storage()?;
    }
    match docker_facts(facts)? {
        Some(docker) => Ok(Some(docker.settings.as_ref()?)),
        None => Ok(None),
    }
}

/// `None` if the runtime is known to be another.
fn docker_facts<'a>(facts: &Facts<'a>) -> Result<Option<&'a DockerFacts>, Unknown> {
    if facts.node.runtime == Some(RuntimeKind::Docker) {
        Ok(facts.node.host()?.docker.as_ref())
    } else {
        Ok(None)
    }
}

pub(crate) fn docker_logs_unrotated(facts: &Facts) -> RuleResult {
    let Some(docker) =
        docker(facts)?.filter(|docker| docker.log_driver == "json-file" && !docker.has_log_limit)
    else {
        return Ok(None);
    };
    Warning
        .finding("Docker's json-file logs have no size limit.")
        .evidence([format!(
            "neither {} nor dockerd's flags set max-size",
            docker.file
        )])
        .consequence(
            "One chatty container can fill the disk. The kubelet's containerLogMaxSize does \
             nothing under Docker.",
        )
        .fix(format!(
            "In {}, set:\n  \"log-opts\": {{\"max-size\": \"10m\", \"max-file\": \"5\"}}\nThen \
             restart Docker and recreate the containers.",
            clean(&docker.file)
        ))
}

pub(crate) fn image_store_elsewhere(facts: &Facts) -> RuleResult {
    let Some(docker) = docker(facts)? else {
        return Ok(None);
    };
    let Some(DockerFacts { snapshots, .. }) = docker_facts(facts)? else {
        return Ok(None);
    };
    if docker.uses_containerd_store == Ok(false) {
        return Ok(None);
    }
    let imagefs = facts.disk(Imagefs)?;
    let snapshots = snapshots.as_ref()?;
    if imagefs.mount.is_same_filesystem(&snapshots.mount)
        || !docker.uses_containerd_store.clone()?
    {
        return Ok(None);
    }
    Critical
        .finding(format!(
            "The kubelet measures Docker's data-root on {}, but the layers are on {}.",
            point(imagefs),
            point(snapshots)
        ))
        .evidence([
            "Docker uses the containerd image store".to_owned(),
            place(imagefs),
            place(snapshots),
        ])
        .consequence(format!(
            "Images fill {} while imagefs looks empty, so neither image GC nor the imagefs \
             thresholds act.",
            point(snapshots)
        ))
        .fix(format!(
            "Drain the node, stop Docker and containerd, move containerd's root, and in its \
             config.toml set:\n  root = {:?}",
            imagefs.mount.point.join("containerd")
        ))
}

pub(crate) fn nodefs_on_small_disk(facts: &Facts) -> RuleResult {
    if !facts.is_dedicated()? {
        return Ok(None);
    }
    let small = facts.observed(Signal::NodefsBytes)?;
    let large = facts.observed(Signal::ImagefsBytes)?;
    // With a data disk four times as large, the owner most likely meant the pods' data to go there.
    if small.capacity >= SMALL_DISK || large.capacity / 4 < small.capacity {
        return Ok(None);
    }
    let line = facts
        .thresholds_on(Signal::NodefsBytes)?
        .map(|threshold| threshold.level(small.capacity))
        .max();
    // A tenth of the disk is the headroom below which the verdict, too, calls a node close.
    let is_near =
        line.is_some_and(|line| small.available.saturating_sub(line) <= small.capacity / 10);
    let (data, steps) = match (facts.disk(Nodefs), facts.disk(Imagefs)) {
        (Ok(nodefs), Ok(imagefs)) => {
            let logs = facts.policy.setting(Key::PodLogsDir).text().as_ref();
            let mounts = [("kubelet", nodefs.directory.as_path()), ("pod-logs", logs)];
            let mounts = mounts
                .map(|(name, directory)| bind_mount(&imagefs.mount.point.join(name), directory));
            (
                point(imagefs),
                format!(
                    "Drain the node, move both directories, and add to /etc/fstab:\n{}",
                    mounts.join("\n")
                ),
            )
        }
        _ => (
            "imagefs".to_owned(),
            "Put the kubelet's root-dir and the pods' logs on the runtime's disk, or make the \
             system disk larger."
                .to_owned(),
        ),
    };
    (if is_near { Warning } else { Info })
        .finding(format!(
            "nodefs is {} while imagefs is {}.",
            bytes(small.capacity),
            bytes(large.capacity)
        ))
        .evidence(
            [Nodefs, Imagefs]
                .into_iter()
                .filter_map(|role| facts.disk(role).ok())
                .map(place),
        )
        .evidence([format!("nodefs has {} available", bytes(small.available))])
        .consequence(format!(
            "emptyDirs and logs bring DiskPressure while {data} is empty, and for nodefs nothing \
             is reclaimed before pods are evicted."
        ))
        .fix(steps)
}

fn is_pooled(disk: &Placement) -> bool {
    matches!(disk.mount.fstype.as_str(), "btrfs" | "zfs")
}

pub(crate) fn pooled_filesystem(facts: &Facts) -> RuleResult {
    let disks = [facts.disk(Nodefs)?, facts.disk(Imagefs)?];
    let pooled: Vec<_> = disks.into_iter().filter(|disk| is_pooled(disk)).collect();
    let Some(first) = pooled.first() else {
        return Ok(None);
    };
    let watch = if first.mount.fstype == "zfs" {
        "zfs list -o space".to_owned()
    } else {
        "btrfs filesystem usage MOUNTPOINT".to_owned()
    };
    Info.finding(format!(
        "The kubelet's data is on {}, which shares its space.",
        first.mount.fstype
    ))
    .evidence(pooled.iter().map(|disk| place(disk)))
    .consequence(
        "Snapshots and sibling volumes take space that no eviction frees, and inode figures mean \
         little.",
    )
    .fix(format!(
        "Set a quota or a reservation, and watch the pool too:\n  {watch}"
    ))
}
