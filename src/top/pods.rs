//! A node's pods: who goes next, who grows, and the kubelet's whole order.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::base::text::{amount, count, span};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_node::findings::FindingId;
use evictcast_node::model::next_victim::{NextVictim, NodeWithPods};
use evictcast_node::model::ranking::EvictionRanking;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::pods::growth::{Fastest, Growth, GrowthBaseline, UseMark, noise_floor};
use evictcast_report::pods::{order_text, why};
use evictcast_report::status_text;
use evictcast_signals::Signal;

use super::state::Look;

const UNKNOWN: &str = "unknown";

pub(super) struct PodsState {
    pub victim: String,
    pub grower: Grower,
    /// It is empty unless the feed was asked for the orders, which are large.
    pub orders: BTreeMap<Signal, PodOrder>,
    /// Why the pods are not known at all.
    pub absence: Option<String>,
}

pub(super) struct Grower {
    /// A pod's name, or why there is none.
    pub who: String,
    /// As in "+1.2Gi in 10m".
    pub gain: Option<String>,
}

#[derive(Default)]
pub(super) struct PodOrder {
    pub pods: Vec<OrderedPod>,
    /// How many of them would go, and what that does.
    pub cut: Option<(usize, String)>,
}

pub(super) struct OrderedPod {
    /// An exempt pod has none.
    pub place: Option<usize>,
    pub name: String,
    pub usage: Option<i64>,
    pub request: i64,
    pub priority: i32,
    pub growth: Option<String>,
    /// What gives it its place.
    pub reason: String,
}

/// Remembers what one node's pods used a while ago.
#[derive(Default)]
pub(super) struct PodWatcher {
    marks: BTreeMap<Signal, GrowthBaseline<UseMark>>,
}

fn gain(signal: Signal, grown: i64, seconds: f64) -> String {
    let sign = if grown < 0 { '-' } else { '+' };
    let time = span(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    format!(
        "{sign}{} in {time}",
        amount(signal.resource(), grown.saturating_abs())
    )
}

impl Grower {
    fn nobody(words: &str) -> Self {
        Self {
            who: words.to_owned(),
            gain: None,
        }
    }

    fn of(ranking: &EvictionRanking) -> Self {
        match ranking.fastest {
            Fastest::Recent(Some(growth)) | Fastest::SinceStart(growth) => Self {
                who: ranking.pods[growth.index].listed.to_string(),
                gain: Some(gain(ranking.order.signal, growth.amount, growth.seconds)),
            },
            Fastest::Recent(None) => Self::nobody("none just now"),
            Fastest::Unexplained(_) => Self::nobody("no pod explains the fall"),
            Fastest::Unknown => Self::nobody("not known yet"),
        }
    }
}

impl PodsState {
    /// The node's agent may still know who grows.
    pub(super) fn unknown(look: &Look, why: String) -> Self {
        let culprit = || {
            let signal = look.snapshot.closest()?.signal();
            let cause = look.agent?.cause_of(signal)?;
            let culprit = cause.workload()?;
            Some(Grower {
                who: culprit.pod.to_string(),
                gain: Some(gain(signal, culprit.pod_growth, cause.seconds as f64)),
            })
        };
        Self {
            victim: UNKNOWN.to_owned(),
            grower: culprit().unwrap_or(Grower::nobody(UNKNOWN)),
            orders: BTreeMap::new(),
            absence: Some(why),
        }
    }

    /// A recording has only the head of each order, and only the fastest grower's growth.
    pub(super) fn of_recorded(snapshot: &Snapshot, recorded: &RecordedPods) -> Self {
        let closest = snapshot.closest();
        let signal = closest.map_or(Signal::Memory, |it| it.signal());
        let ranking = recorded.of(signal);
        let victim = match ranking.map(|it| it.first.first()) {
            None => NextVictim::Unknown,
            Some(Some(first)) if closest.is_some_and(|it| it.threshold().is_some()) => {
                NextVictim::Pod(first.pod.clone())
            }
            Some(_) => NextVictim::Nobody,
        };
        let grower = match ranking.and_then(|it| it.growing.as_ref()) {
            Some(growth) if growth.amount >= noise_floor(signal.resource()) => Grower {
                who: growth.pod.to_string(),
                gain: Some(gain(signal, growth.amount, growth.seconds)),
            },
            _ => Grower::nobody("none recorded"),
        };

        let mut orders = BTreeMap::new();
        for ranking in &recorded.rankings {
            for &signal in &ranking.signals {
                let mut order = PodOrder::default();
                for (index, pod) in ranking.first.iter().enumerate() {
                    let growth = ranking.growing.as_ref().filter(|it| it.pod == pod.pod);
                    order.pods.push(OrderedPod {
                        place: Some(index + 1),
                        name: pod.pod.to_string(),
                        usage: pod.usage,
                        request: pod.request,
                        priority: pod.priority,
                        growth: growth.map(|it| gain(signal, it.amount, it.seconds)),
                        reason: String::new(),
                    });
                }
                orders.insert(signal, order);
            }
        }
        Self {
            victim: victim.describe(closest, false),
            grower,
            orders,
            absence: None,
        }
    }
}

impl PodWatcher {
    pub(super) fn see(
        &mut self,
        look: &Look,
        summary: &Summary,
        listed: &[ListedPod],
        with_orders: bool,
    ) -> PodsState {
        let snapshot = look.snapshot;
        if let Some(why) = snapshot.node.policy().doubt() {
            return PodsState::unknown(look, format!("the thresholds are not known: {why}"));
        }
        let active = evictcast_node::pods::active(listed, summary);
        let node = NodeWithPods {
            snapshot,
            summary,
            listed,
            active: &active,
            agent: look.agent,
        };
        let mut first = node.rank(None);
        let passes_fail = snapshot.checked.has(FindingId::ImagefsMissing);
        let victim = NextVictim::of(snapshot, &first).describe(snapshot.closest(), passes_fail);

        // Memory can become the closest signal within seconds, so its growth is always followed.
        let ranked_by = first.order.signal;
        let mut signals = vec![ranked_by, Signal::Memory];
        if with_orders {
            let seen = snapshot.sample.observations().map(|(signal, _)| signal);
            signals.extend(seen.filter(|it| status_text::is_shown(snapshot, *it)));
        }
        signals.sort();
        signals.dedup();
        self.marks.retain(|signal, _| signals.contains(signal));

        let rules = first.order.rules;
        let now = Duration::from_secs(look.read_at.unsigned_abs());
        let mut orders = BTreeMap::new();
        for signal in signals {
            let baseline = self.marks.entry(signal).or_default();
            let since_mark = baseline
                .get()
                .map(|it| it.growth_until(&rules, &active, summary));
            let (fastest, growths) = since_mark.unwrap_or((Fastest::Unknown, Vec::new()));
            baseline.update(now, || Some(UseMark::new(&rules, signal, &active, summary)));

            // An agent's account covers the whole fall, and ours only the last minutes.
            let has_culprit = first.cause.is_some() && matches!(first.fastest, Fastest::Recent(_));
            if signal == ranked_by && fastest != Fastest::Unknown && !has_culprit {
                first.fastest = fastest;
            }
            if with_orders {
                let mut ranking = node.rank(Some(signal));
                if signal == ranked_by {
                    ranking.fastest = first.fastest;
                }
                orders.insert(signal, PodOrder::of(&ranking, &growths));
            }
        }
        PodsState {
            victim,
            grower: Grower::of(&first),
            orders,
            absence: None,
        }
    }
}

impl PodOrder {
    fn of(ranking: &EvictionRanking, growths: &[Growth]) -> Self {
        let signal = ranking.order.signal;
        let describe = |growth: &Growth| {
            if growth.amount.saturating_abs() < noise_floor(signal.resource()) {
                "level".to_owned()
            } else {
                gain(signal, growth.amount, growth.seconds)
            }
        };
        let mut pods = Vec::new();
        for row in &ranking.rows {
            let listed = ranking.pod(row);
            pods.push(OrderedPod {
                place: row.place,
                name: listed.to_string(),
                usage: ranking.usage(row),
                request: row.ranked.request,
                priority: listed.pod.priority,
                growth: growths
                    .iter()
                    .find(|it| it.index == row.ranked.index)
                    .map(describe),
                reason: why(ranking, row),
            });
        }
        Self {
            pods,
            cut: cut(ranking),
        }
    }
}

/// A pod that grows moves up the order, so today's order may not be that of the crossing.
fn cut(ranking: &EvictionRanking) -> Option<(usize, String)> {
    let is_ahead = ranking
        .order
        .shortfall
        .is_some_and(|it| !it.margin.is_crossed());
    if is_ahead && let Some(growth) = ranking.fastest.growth() {
        let grower = &ranking.pods[growth.index].listed.name;
        let before = ranking.ahead_of_grower();
        let goes_before = |row| before.iter().any(|pod| pod.uid == ranking.pod(row).uid);
        return Some(match ranking.rows.iter().rposition(goes_before) {
            Some(last) => {
                let pods = count(before.len(), "pod");
                (
                    last + 1,
                    format!("if {grower} grows on, {pods} would go before it"),
                )
            }
            None => (
                0,
                format!("if {grower} grows on, it would be the first to go"),
            ),
        });
    }
    let taken = ranking.rows.iter().rposition(|row| row.must_go)? + 1;
    Some((taken, order_text::cut(ranking, taken)))
}
