//! Follows the kubelet's settings. A kubelet reads them once, so ours change when it restarts.

use std::sync::Arc;
use std::time::Duration;

use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_net::kubelet::{KubeletApi, KubeletSession};
use evictcast_node::discover;
use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::host::Host;
use evictcast_node::host::processes::Processes;
use evictcast_node::model::node::{Node, NodeSource};

use crate::cli::node_options::NodeOptions;
use crate::pod_watch::Reports;

/// How often to check that the kubelet is the same one.
pub(crate) const POLL_PERIOD: Duration = Duration::from_secs(2);
/// The kubelet's files are read again after this many polls, or sooner if a process changes.
pub(crate) const POLLS_PER_REREAD: u32 = 15;
/// The kubelet's API is asked again after this many polls, or sooner after a failure or restart.
const POLLS_PER_REQUEST: u32 = 30;
/// A failed request, or a search that keeps finding no kubelet, is retried after this many polls.
const POLLS_PER_RETRY: u32 = 5;
/// For this many polls after a change, a node that is not fully read is read again each time.
const EAGER_POLLS: u32 = 15;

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
    polls: u32,
    /// The poll at which the processes last changed.
    changed: u32,
    /// What the kubelet last said.
    answers: Option<KubeletAnswers>,
    /// The poll at which to ask it again.
    next_request: u32,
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
            polls: 0,
            changed: 0,
            answers: None,
            next_request: 0,
        }
    }

    /// Looks at the host, and gives the node if anything about it has changed.
    pub(crate) fn poll(&mut self) -> Option<Update> {
        self.polls += 1;
        let is_whole = |node: &Node| node.kubelet_process().is_some() && unread(node) == 0;
        let is_settled = self.current.as_deref().is_some_and(is_whole);
        let is_eager = !is_settled && self.polls < self.changed + EAGER_POLLS;
        let mut is_due = is_eager || self.polls.is_multiple_of(POLLS_PER_REREAD);
        // A scan of the whole process table is the costly part, and is needed only after an exit.
        if is_eager
            || (!is_settled && self.polls.is_multiple_of(POLLS_PER_RETRY))
            || !self
                .processes
                .found
                .iter()
                .all(|process| process.is_running(&self.host))
        {
            let before = std::mem::replace(&mut self.processes, discover::scan(&self.host));
            if before != self.processes {
                self.changed = self.polls;
                self.next_request = 0;
                is_due = true;
            }
        }
        if self.polls >= self.next_request {
            is_due |= self.ask_kubelet(is_settled);
        }
        if !is_due {
            return None;
        }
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
    fn ask_kubelet(&mut self, is_settled: bool) -> bool {
        let Some(client) = &self.source.client else {
            return false;
        };
        self.source
            .find_certificates(&self.host, || self.processes.clone());
        let mut kubelet = KubeletSession::new(client);
        // The version is in the kubelet's metrics, which are long. It changes only with the
        // process.
        let is_same_process = is_settled && self.changed < self.polls;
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
        let wait = if answers.configz.is_ok() {
            POLLS_PER_REQUEST
        } else {
            POLLS_PER_RETRY
        };
        self.next_request = self.polls + wait;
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
