//! Follows the kubelet's settings. A kubelet reads them once, so ours change when it restarts.

use std::sync::Arc;
use std::time::Duration;

use crate::cli::node_source::NodeSource;
use crate::pod_watch::Reports;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_net::kubelet::KubeletApi;
use evictcast_node::discover::Node;
use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::discover::{self};
use evictcast_node::host::Host;
use evictcast_node::host::processes::Processes;

/// How often to check that the kubelet is the same one.
pub const POLL_PERIOD: Duration = Duration::from_secs(2);
/// The kubelet's files are read again after this many polls, or sooner if a process changes.
pub const POLLS_PER_REREAD: u32 = 15;
/// The kubelet's API is asked again after this many polls, or sooner after a failure or restart.
const POLLS_PER_REQUEST: u32 = 30;
/// A failed request, or a search that keeps finding no kubelet, is retried after this many polls.
const POLLS_PER_RETRY: u32 = 5;
/// For this many polls after a change, a node that is not fully read is read again each time.
const EAGER_POLLS: u32 = 15;

pub struct Update {
    pub node: Arc<Node>,
    /// Whether grace and transition timers start again.
    pub resets: bool,
}

pub struct SettingsWatch {
    host: Host,
    source: NodeSource,
    processes: Processes,
    current: Option<Arc<Node>>,
    polls: u32,
    /// The poll at which the processes last changed.
    changed: u32,
    /// What the kubelet last said, and the poll at which to ask it again.
    answers: (Option<KubeletAnswers>, u32),
    pods: Reports,
}

impl SettingsWatch {
    pub fn new(host: Host, source: NodeSource, pods: Reports) -> Self {
        Self {
            host,
            pods,
            source,
            processes: Processes::default(),
            current: None,
            polls: 0,
            changed: 0,
            answers: (None, 0),
        }
    }

    /// Looks at the host, and gives the node if anything about it has changed.
    pub fn poll(&mut self) -> Option<Update> {
        self.polls += 1;
        let is_whole = |node: &Node| node.kubelet.presence.process().is_some() && unread(node) == 0;
        let is_settled = self.current.as_deref().is_some_and(is_whole);
        let is_eager = !is_settled && self.polls < self.changed + EAGER_POLLS;
        let mut is_due = is_eager || self.polls.is_multiple_of(POLLS_PER_REREAD);
        // A scan of the whole process table is the costly part, and is needed only after an exit.
        if is_eager
            || (!is_settled && self.polls.is_multiple_of(POLLS_PER_RETRY))
            || !self.processes.found.iter().all(|process| process.is_running(&self.host))
        {
            let before = std::mem::replace(&mut self.processes, discover::scan(&self.host));
            if before != self.processes {
                (self.changed, self.answers.1, is_due) = (self.polls, 0, true);
            }
        }
        if let Some(client) = self.source.client.as_ref().filter(|_| self.polls >= self.answers.1) {
            // The version is in the kubelet's metrics, which are long. It changes only with the process.
            let known = self
                .answers
                .0
                .as_ref()
                .and_then(|before| before.version.clone().ok())
                .filter(|_| is_settled && self.changed < self.polls);
            let mut kubelet = client.session();
            let answers = match known {
                Some(version) => KubeletAnswers { version: Ok(version), ..kubelet.configz() },
                None => kubelet.settings(),
            };
            let wait = if answers.configz.is_ok() { POLLS_PER_REQUEST } else { POLLS_PER_RETRY };
            let before = self.answers.0.as_ref().map(|before| (&before.configz, &before.version));
            is_due |= before != Some((&answers.configz, &answers.version));
            self.answers = (Some(answers), self.polls + wait);
        }
        if !is_due {
            return None;
        }
        if let (Some(answers), Some(report)) = (&mut self.answers.0, &*self.pods.borrow()) {
            answers.evicted.clone_from(&report.evicted);
        }
        let answers = self.answers.0.clone();
        let fresh = Node::discover(&self.host, &self.processes, &self.source.overrides, answers);
        let (node, resets) = match self.current.as_deref() {
            Some(current) => merge(current, fresh),
            None => (fresh, true),
        };
        if !resets && self.current.as_deref() == Some(&node) {
            return None;
        }
        Some(Update { node: Arc::clone(self.current.insert(Arc::new(node))), resets })
    }
}

/// A score for how much of the node could not be read. Unknown thresholds outweigh all three disks.
fn unread(node: &Node) -> usize {
    let disks = node.plan.disks.iter().filter(|disk| disk.is_err()).count();
    disks + 4 * usize::from(node.policy().doubt().is_some())
}

/// Combines a fresh reading with the current node. Also says whether the timers start again.
fn merge(current: &Node, fresh: Node) -> (Node, bool) {
    // Only these affect the timers. Learning a setting's origin or the version must not reset them.
    let is_other = current.layout() != fresh.layout()
        || current.policy().doubt() != fresh.policy().doubt()
        || !current.policy().has_same_timers(fresh.policy(), fresh.layout());
    let mut kept = current.clone();
    match (&current.kubelet.presence, &fresh.kubelet.presence) {
        (KubeletState::Running(old), KubeletState::Running(new)) if old == new => {
            // /configz may answer only later, because the kubelet's API is not up when it starts.
            let is_told_more = fresh.settings.is_confirmed
                && (!current.settings.is_confirmed
                    || (current.release.is_assumed && !fresh.release.is_assumed));
            if unread(&fresh) < unread(current)
                || (is_told_more && unread(&fresh) == unread(current))
            {
                return (fresh, is_other);
            }
        }
        (_, KubeletState::Running(_)) => return (fresh, true),
        // We could not look this time, which does not mean that the kubelet has gone.
        (KubeletState::Running(_), KubeletState::Hidden(_)) => return (kept, false),
        (KubeletState::Running(_) | KubeletState::Exited, _) => {
            kept.kubelet.presence = KubeletState::Exited
        }
        _ => return (fresh, is_other),
    }
    // The settings in force stay, but what is on disk decides whether the next start will work.
    if fresh.launch().is_some() {
        (kept.refusals, kept.misplaced) = (fresh.refusals, fresh.misplaced);
    }
    (kept.next_start, kept.host_facts, kept.answers) =
        (fresh.next_start, fresh.host_facts, fresh.answers);
    (kept, false)
}

#[cfg(test)]
mod tests {
    use evictcast_signals::Version;

    use super::*;
    use evictcast_node::discover::settings::Overrides;
    use evictcast_node::testing::HostTree;
    use evictcast_node::testing::node_of;
    use evictcast_testkit::tree::Tree;

    #[test]
    fn the_kubelets_late_word_restarts_the_timers_only_if_it_changes_them() {
        let tree = Tree::bare()
            .config("evictionHard: {memory.available: 1Gi}")
            .process(100, "/opt/kubelet --config=/etc/kubelet.yaml");
        let (host, before) = (tree.host(), node_of(&tree.host()));
        let told = |memory: &str| {
            let configz = format!(
                r#"{{"kubeletconfig": {{"evictionHard": {{"memory.available": "{memory}"}}, "enforceNodeAllocatable": ["pods"]}}}}"#
            );
            let answers = KubeletAnswers {
                version: Ok(Version::minor(34)),
                ..KubeletAnswers::of_configz(Ok(configz.into()))
            };
            let processes = discover::scan(&host);
            let fresh = Node::discover(&host, &processes, &Overrides::default(), Some(answers));
            let (node, resets) = merge(&before, fresh);
            (node.release.version, resets)
        };
        let version = Version::minor(34);
        assert_eq!(["1Gi", "2Gi"].map(told), [(version, false), (version, true)]);
    }
}
