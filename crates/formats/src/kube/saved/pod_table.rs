//! The table of `kubectl get pods`. It shows that a pod is in trouble, and never why.

use crate::kube::identity::PodId;
use crate::kube::json::MAX_PODS;
use crate::kube::pod::is_name;

const BAD_STATUSES: [&str; 5] = [
    "Evicted",
    "OOMKilled",
    "CrashLoopBackOff",
    "Error",
    "ContainerStatusUnknown",
];

pub struct TroubledPod {
    pub pod: PodId,
    pub status: &'static str,
}

pub(super) fn is_heading(line: &str) -> bool {
    ["NAME", "READY", "STATUS", "RESTARTS"]
        .iter()
        .all(|heading| line.contains(heading))
}

pub(super) fn read(text: &str) -> Vec<TroubledPod> {
    text.lines().filter_map(row).take(MAX_PODS).collect()
}

fn is_ready_count(word: &str) -> bool {
    let is_number = |part: &str| part.parse::<u16>().is_ok();
    word.split_once('/')
        .is_some_and(|(ready, all)| is_number(ready) && is_number(all))
}

fn row(line: &str) -> Option<TroubledPod> {
    let words: Vec<&str> = line.split_whitespace().take(4).collect();
    let (namespace, name, status) = match words[..] {
        [name, ready, status, ..] if is_ready_count(ready) => ("", name, status),
        [namespace, name, ready, status] if is_ready_count(ready) && is_name(namespace) => {
            (namespace, name, status)
        }
        _ => return None,
    };
    let status = status.trim_start_matches("Init:");
    let status = BAD_STATUSES.into_iter().find(|bad| *bad == status)?;
    is_name(name).then(|| TroubledPod {
        pod: PodId::new(namespace, name),
        status,
    })
}
