//! The pods that were lately lost to resources, from whichever source tells of them.

use evictcast_formats::kube::cause::{Ending, OomScope};
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::oom;
use evictcast_node::model::event::{Event, EventKind};

const MOST_KEPT: usize = 200;
/// In seconds. A Failed pod can stay in its node's list for months.
const RECENT: i64 = 24 * 3600;

#[derive(Clone, PartialEq)]
pub(super) struct RecentDeath {
    /// `None` if no source says when it died.
    pub second: Option<i64>,
    pub pod: PodId,
    pub node: String,
    pub kind: EventKind,
    /// The kubelet's or the kernel's words.
    pub message: String,
    /// A simulation knows why, and nobody need be asked.
    pub explanation: Option<String>,
    uid: String,
}

#[derive(Default)]
pub(super) struct RecentDeaths {
    /// The newest comes first.
    pub all: Vec<RecentDeath>,
    /// Why some may be missing.
    pub gap: Option<String>,
}

impl RecentDeath {
    /// A pod is evicted once, and its status and its Event give different times for that.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let is_near = |(ours, theirs): (i64, i64)| (ours - theirs).abs() <= 2;
        self.pod == other.pod
            && self.uid == other.uid
            && self.kind == other.kind
            && (self.kind != EventKind::OomKilled
                || (self.message == other.message
                    && self.second.zip(other.second).is_none_or(is_near)))
    }
}

impl RecentDeaths {
    fn add(&mut self, death: RecentDeath) {
        match self.all.iter_mut().find(|known| known.is_same(&death)) {
            Some(known) => known.second = known.second.or(death.second),
            None => self.all.push(death),
        }
        self.all
            .sort_by_key(|death| std::cmp::Reverse(death.second));
        self.all.truncate(MOST_KEPT);
    }

    pub(super) fn add_death(&mut self, node: &str, death: &Death, now: i64) {
        let is_loss = death.cause.is_loss_to_resources() || death.is_bare_eviction();
        if !is_loss || death.survived || death.second().is_some_and(|at| now - at > RECENT) {
            return;
        }
        let message = match &death.container {
            Some(container) if death.cause.is_oom() => format!("container {container}"),
            // The kubelet's sentence has the resource last, where a narrow screen cuts it off.
            _ => death
                .message
                .replace("The node was low on resource: ", "low on "),
        };
        self.add(RecentDeath {
            second: death.second(),
            pod: death.pod.clone(),
            node: node.to_owned(),
            kind: EventKind::of_death(death),
            message,
            explanation: None,
            uid: death.uid.clone(),
        });
    }

    pub(super) fn add_pods(&mut self, node: &str, pods: &[ListedPod], now: i64) {
        for pod in pods {
            if let Some(ending) = &pod.ending {
                self.add_death(node, &Death::ended(pod, ending), now);
            }
            for container in &pod.containers {
                for exit in container.exits.iter().filter(|exit| exit.is_oom_kill()) {
                    let name = Some(container.name.as_str());
                    let mut death = oom::killed(pod, name, OomScope::Unknown, exit.finished);
                    death.container = Some(container.name.clone());
                    self.add_death(node, &death, now);
                }
            }
        }
    }

    pub(super) fn add_event(&mut self, node: &str, event: &EventObject, now: i64) {
        let Some(ending) = Ending::of_event(event) else {
            return;
        };
        let about = &event.involved_object;
        let pod = ListedPod {
            namespace: about.namespace.clone(),
            name: about.name.clone(),
            uid: about.uid.clone(),
            ..ListedPod::default()
        };
        self.add_death(node, &Death::ended(&pod, &ending), now);
    }

    pub(super) fn add_simulated(&mut self, node: &str, event: &Event) {
        let is_death = matches!(event.kind, EventKind::Evicted | EventKind::OomKilled);
        let Some(pod) = event.pod.as_deref().filter(|_| is_death) else {
            return;
        };
        let reasons = event.why.as_deref().unwrap_or_default();
        self.add(RecentDeath {
            second: Some(event.at),
            pod: PodId::parse(pod).unwrap_or_else(|| PodId::new("default", pod)),
            node: node.to_owned(),
            kind: event.kind,
            message: event.message.clone(),
            explanation: Some(format!("{}\n\n{reasons}", event.headline())),
            uid: format!("{node} {}", event.at),
        });
    }
}
