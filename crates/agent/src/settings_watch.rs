//! Follows the kubelet's settings. A kubelet reads them once, so ours change when it restarts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_net::kubelet::{KubeletApi, KubeletSession};
use evictcast_node::discover;
use evictcast_node::discover::kubelet::{self, KubeletState};
use evictcast_node::host::Host;
use evictcast_node::host::processes::{Process, Processes};
use evictcast_node::model::node::{Node, NodeSource};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_signals::{Reading, Signal};

use crate::cli::node_options::NodeOptions;
use crate::pods::report::Reports;
use crate::tick::Tick;

/// The kubelet's files are read again this often, or sooner if a process changes.
pub(crate) const REREAD_PERIOD: Duration = Duration::from_secs(60);
/// A kubelet whose restart we would see cannot change its answers, so it is asked this seldom.
const REQUEST_PERIOD: Duration = Duration::from_secs(600);
/// A failed request, or a search for a kubelet that should be there, is retried this often.
const RETRY_PERIOD: Duration = Duration::from_secs(10);
/// For this long after a process has come or gone, the host is searched each `EAGER_PERIOD`.
const EAGER_FOR: Duration = Duration::from_secs(30);
const EAGER_PERIOD: Duration = Duration::from_secs(2);

pub(crate) struct Update {
    pub node: Arc<Node>,
    /// Whether grace and transition timers start again.
    pub resets: bool,
}

pub(crate) struct SettingsWatch {
    host: Host,
    source: NodeOptions,
    processes: Processes,
    current: Option<Arc<Node>>,
    /// When the processes last changed. Like the other times, it counts from the agent's start.
    changed: Duration,
    next_reread: Duration,
    /// What the kubelet last said.
    answers: Option<KubeletAnswers>,
    next_request: Duration,
    pods: Reports,
}

impl SettingsWatch {
    pub(crate) fn new(host: Host, source: NodeOptions, pods: Reports) -> Self {
        Self {
            host,
            pods,
            source,
            processes: Processes::default(),
            current: None,
            changed: Duration::ZERO,
            next_reread: Duration::ZERO,
            answers: None,
            next_request: Duration::ZERO,
        }
    }

    /// Until the next poll is due, or the kubelet or the runtime has exited.
    pub(crate) fn sleep(&self, at: Duration, tick: &Tick) {
        let processes = self.processes.found.clone();
        let root = self.host.root().keeping_files_open();
        let next_search = self.has_no_kubelet().then(|| Instant::now() + RETRY_PERIOD);
        tick.sleep(self.pause(at), move |snapshot| {
            let may_have_a_kubelet =
                next_search.is_some_and(|due| Instant::now() >= due) && has_pods_cgroup(snapshot);
            may_have_a_kubelet || processes.iter().any(|process| process.has_gone(&root))
        });
    }

    /// Whether the host has no trace of one. It is then searched seldom, since a kubelet that
    /// starts soon makes the pods' cgroup, which every sample looks for.
    fn has_no_kubelet(&self) -> bool {
        let state = self.current.as_deref().and_then(Node::kubelet_state);
        state == Some(&KubeletState::Absent) && self.source.client.is_none()
    }

    pub(crate) fn pause(&self, at: Duration) -> Duration {
        if at < self.changed + EAGER_FOR {
            return EAGER_PERIOD;
        }
        if !self.is_settled() && !self.has_no_kubelet() {
            return RETRY_PERIOD;
        }
        let mut next = self.next_reread;
        if self.source.client.is_some() {
            next = next.min(self.next_request);
        }
        next.saturating_sub(at)
    }

    /// Whether a kubelet runs, and all of its node was read.
    fn is_settled(&self) -> bool {
        let is_whole = |node: &Node| node.kubelet_process().is_some() && unread(node) == 0;
        self.current.as_deref().is_some_and(is_whole)
    }

    /// Looks at the host, and gives the node if anything about it has changed.
    pub(crate) fn poll(&mut self, at: Duration) -> Option<Update> {
        let is_eager = at < self.changed + EAGER_FOR;
        let mut is_due = at >= self.next_reread || (is_eager && !self.is_settled());
        let is_running = |process: &Process| process.is_running(&self.host);
        // A scan of the whole process table is the costly part, and is needed only after an exit.
        if is_eager || !self.is_settled() || !self.processes.found.iter().all(is_running) {
            let before = std::mem::replace(&mut self.processes, discover::scan(&self.host));
            if before != self.processes {
                self.changed = at;
                self.next_request = at;
                is_due = true;
            }
        }
        if is_due {
            self.source
                .find_certificates(&self.host, || self.processes.clone());
        }
        if at >= self.next_request {
            is_due |= self.ask_kubelet(at);
        }
        if !is_due {
            return None;
        }
        self.next_reread = at + REREAD_PERIOD;
        if let Some(answers) = &mut self.answers
            && let Some(report) = &*self.pods.borrow()
        {
            answers.evicted.clone_from(&report.evicted);
        }
        let answers = self.answers.clone();
        let fresh = Node::discover(&self.host, &self.processes, &self.source.overrides, answers);
        let update = match self.current.as_deref() {
            Some(current) => merge(current, fresh),
            None => Update::new(fresh, true),
        };
        if !update.resets && self.current.as_ref() == Some(&update.node) {
            return None;
        }
        self.current = Some(Arc::clone(&update.node));
        Some(update)
    }

    /// Returns whether the kubelet said anything new.
    fn ask_kubelet(&mut self, at: Duration) -> bool {
        let Some(client) = &self.source.client else {
            return false;
        };
        let mut kubelet = KubeletSession::new(client);
        // The version is in the kubelet's metrics, which are long. It changes only with the
        // process.
        let is_same_process = self.is_settled() && self.changed < at;
        let answers = match &self.answers {
            Some(KubeletAnswers {
                version: Ok(version),
                ..
            }) if is_same_process => KubeletAnswers {
                version: Ok(*version),
                ..kubelet.configz()
            },
            _ => kubelet.settings(),
        };
        let wait = if answers.configz.is_err() && !answers.is_configz_behind_proxy() {
            RETRY_PERIOD
        } else if self
            .processes
            .found
            .iter()
            .any(|process| kubelet::NAMES.contains(&&*process.name))
        {
            REQUEST_PERIOD
        } else {
            REREAD_PERIOD
        };
        self.next_request = at + wait;
        let is_new = self.answers.as_ref().is_none_or(|before| {
            before.configz != answers.configz || before.version != answers.version
        });
        self.answers = Some(answers);
        is_new
    }
}

impl Update {
    fn new(node: Node, resets: bool) -> Self {
        Self {
            node: Arc::new(node),
            resets,
        }
    }
}

fn has_pods_cgroup(snapshot: &Snapshot) -> bool {
    !matches!(
        snapshot.sample.get(Signal::AllocatableMemory),
        Reading::Absent(_)
    )
}

/// A score for how much of the node could not be read. Unknown thresholds outweigh all three disks.
fn unread(node: &Node) -> usize {
    let disks = node.filesystems.iter().filter(|disk| disk.is_err()).count();
    disks + 4 * usize::from(node.policy().doubt().is_some())
}

/// Combines a fresh reading with the current node.
fn merge(current: &Node, fresh: Node) -> Update {
    // Only these affect the timers. Learning a setting's origin or the version must not reset them.
    let has_other_timers = current.layout != fresh.layout
        || current.policy().doubt() != fresh.policy().doubt()
        || !current
            .policy()
            .has_same_timers(fresh.policy(), fresh.layout);
    let (Some(before), Some(now)) = (current.kubelet_state(), fresh.kubelet_state()) else {
        return Update::new(fresh, has_other_timers);
    };

    let state = match (before, now) {
        (KubeletState::Running(old), KubeletState::Running(new)) if old == new => {
            if is_better_reading(&fresh, current) {
                return Update::new(fresh, has_other_timers);
            }
            before.clone()
        }
        (_, KubeletState::Running(_)) => return Update::new(fresh, true),
        // We could not look this time, which does not mean that the kubelet has gone.
        (KubeletState::Running(_), KubeletState::Hidden(_)) => {
            return Update::new(current.clone(), false);
        }
        (KubeletState::Running(_) | KubeletState::Exited, _) => KubeletState::Exited,
        _ => return Update::new(fresh, has_other_timers),
    };
    Update::new(with_settings_kept(current, fresh, state), false)
}

fn is_better_reading(fresh: &Node, current: &Node) -> bool {
    // /configz may answer only later, because the kubelet's API is not up when it starts.
    let learns_version = current.release.is_assumed() && !fresh.release.is_assumed();
    let is_told_more =
        fresh.settings.is_confirmed && (!current.settings.is_confirmed || learns_version);
    unread(fresh) < unread(current) || (is_told_more && unread(fresh) == unread(current))
}

/// The settings in force stay, but what is on disk decides whether the next start will work.
fn with_settings_kept(current: &Node, fresh: Node, state: KubeletState) -> Node {
    let has_launch = fresh.launch().is_some();
    let mut kept = Node {
        answers: fresh.answers,
        memory: fresh.memory,
        active_file: fresh.active_file,
        nodefs_size: fresh.nodefs_size,
        ..current.clone()
    };
    if let NodeSource::Host(host) = &mut kept.source
        && let NodeSource::Host(fresh_host) = fresh.source
    {
        host.kubelet.presence = state;
        host.kernel = fresh_host.kernel;
        host.next_start = fresh_host.next_start;
        if has_launch {
            host.misplaced = fresh_host.misplaced;
            kept.refusals = fresh.refusals;
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use evictcast_node::discover::settings::Overrides;
    use evictcast_node::testing::{HostTree, node_of};
    use evictcast_signals::Version;
    use evictcast_testkit::tree::Tree;

    use super::*;

    #[test]
    fn the_kubelets_late_word_restarts_the_timers_only_if_it_changes_them() {
        let tree = Tree::bare()
            .config("evictionHard: {memory.available: 1Gi}")
            .process(100, "/opt/kubelet --config=/etc/kubelet.yaml");
        let host = tree.host();
        let before = node_of(&tree.host());
        let told = |memory: &str| {
            let configz = format!(
                "{{\"kubeletconfig\": {{\"evictionHard\": {{\"memory.available\": \"{memory}\"}}, \
                 \"enforceNodeAllocatable\": [\"pods\"]}}}}"
            );
            let answers = KubeletAnswers {
                version: Ok(Version::minor(34)),
                ..KubeletAnswers::of_configz(Ok(configz.into()))
            };
            let processes = discover::scan(&host);
            let fresh = Node::discover(&host, &processes, &Overrides::default(), Some(answers));
            let Update { node, resets } = merge(&before, fresh);
            (node.release.version, resets)
        };
        let version = Version::minor(34);
        assert_eq!(
            ["1Gi", "2Gi"].map(told),
            [(version, false), (version, true)]
        );
    }
}
