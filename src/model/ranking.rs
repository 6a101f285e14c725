//! A node's pods in the order in which its kubelet would evict them for one signal.

use std::time::Duration;

use evictcast_signals::{Assessment, Engine, Layout, PodRules, Policy, Resource, Sample, Signal};

use crate::base::figures::Margin;
use crate::kube::pod_list::ListedPod;
use crate::kube::summary::Summary;
use crate::pods::ActivePod;
use crate::pods::advice::{self, Advice};
use crate::pods::growth::{self, Fastest};
use crate::pods::limits::{NearLimit, near_limits};
use crate::pods::order::{Order, Row, Shortfall};

pub struct EvictionRanking<'a> {
    pub summary: &'a Summary,
    pub layout: Layout,
    pub order: Order,
    pub pods: &'a [ActivePod<'a>],
    pub rows: Vec<Row>,
    pub fastest: Fastest,
    pub near_limits: Vec<NearLimit<'a>>,
    pub advice: Option<Advice>,
    pub notes: Vec<String>,
}

impl<'a> EvictionRanking<'a> {
    /// With no `signal`, it ranks by the one that the kubelet acts on, or else by the closest.
    pub fn new(
        policy: &Policy,
        layout: Option<Layout>,
        (earlier, summary): &'a (Option<Summary>, Summary),
        pods: &'a [ActivePod<'a>],
        signal: Option<Signal>,
    ) -> Self {
        let (sample, mut notes) = (&summary.sample, Vec::new());
        let layout = layout.or(summary.layout).unwrap_or_else(|| {
            notes.push("The summary does not say where images are, so one disk is assumed.".into());
            Layout::Single
        });
        let assessment = Engine::new(policy, Some(layout)).pass(Duration::ZERO, sample);
        let acted_on = assessment.action.map(|action| action.threshold.signal());
        let signal =
            signal.or(acted_on).or(closest_signal(sample, &assessment)).unwrap_or(Signal::Memory);
        let (rules, shortfall) =
            (PodRules::new(policy, layout), Shortfall::of(signal, sample, &assessment));
        if signal.filesystem().is_some()
            && shortfall.is_some_and(|shortfall| shortfall.margin.is_crossed())
        {
            let note = "Removing unused images and dead containers may free some first, which is not counted.";
            notes.push(note.to_owned());
        }
        let order = Order { rules, signal, shortfall };
        let (rows, near_limits) = (order.rows(pods), near_limits(&rules, pods));
        let fastest = growth::fastest(&rules, signal, pods, summary, earlier.as_ref());
        Self { summary, layout, order, pods, rows, fastest, near_limits, advice: None, notes }
    }

    /// Works out what would move the pod at this index of `pods` to safety.
    pub fn advise(&mut self, index: usize) {
        let seen = self.summary.sample.get(self.order.signal).observation();
        let capacity = seen.map_or(0, |seen| seen.capacity);
        self.advice = advice::advise(&self.order, self.pods, index, capacity);
    }

    pub fn resource(&self) -> Resource {
        self.order.signal.resource()
    }

    pub fn pod(&self, row: &Row) -> &ListedPod {
        self.pods[row.ranked.index].listed
    }
}

fn closest_signal(sample: &Sample, assessment: &Assessment) -> Option<Signal> {
    let margins = assessment.thresholds.iter().filter_map(|state| Margin::of(sample, state));
    let shares =
        margins.filter_map(|margin| Some((margin.threshold.signal(), margin.share_left()?)));
    shares.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(signal, _)| signal)
}
