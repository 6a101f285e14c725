//! Groups deaths, so that each thing is told once. Those with one cause on one node are an
//! incident, and incidents that are alike are a story.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::evictor::Evictor;
use evictcast_formats::kube::identity::{Culprit, PodId, Workload};
use evictcast_formats::kube::pod::is_generated;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_signals::Condition;
use jiff::SignedDuration;

use super::case::Case;

/// The kubelet keeps a condition for five minutes after the last eviction, and turns pods away for
/// as long. After twice that with no death, the next one is a new incident.
const QUIET: SignedDuration = SignedDuration::from_mins(10);

/// Its numbers are places among the cases.
pub(super) struct Incident {
    /// The death that began it. Of a pod that keeps dying in one way, it is the newest.
    pub lead: usize,
    /// The lead is among them. The oldest comes first.
    pub deaths: Vec<usize>,
    /// Whether one thing led to the next, and it is not one thing again and again.
    pub is_chain: bool,
}

pub(super) struct Story<'a> {
    /// There is one at least, and the newest comes first.
    pub incidents: Vec<&'a Incident>,
}

/// What befell a node as a whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NodeTrouble {
    /// With its condition, if that is known.
    Shortage(Option<Condition>),
    Removal(DeathCause, Option<Evictor>),
}

impl NodeTrouble {
    fn of(case: &Case) -> Option<Self> {
        let death = &case.death;
        let condition = match &death.resource {
            Some(Shortage::Conditions(conditions)) => conditions.first().copied(),
            _ => death
                .short_resource()
                .and_then(|resource| Some(resource.signals().next()?.condition())),
        };
        match death.cause {
            DeathCause::NodePressure | DeathCause::OomNode => Some(Self::Shortage(condition)),
            DeathCause::Rejected
                if matches!(death.resource, None | Some(Shortage::Conditions(_))) =>
            {
                Some(Self::Shortage(condition))
            }
            DeathCause::Drained
            | DeathCause::Taint
            | DeathCause::NodeShutdown
            | DeathCause::NodeGone => Some(Self::Removal(death.cause, case.evictor)),
            _ => None,
        }
    }

    fn may_be(self, other: Self) -> bool {
        match (self, other) {
            (Self::Shortage(None), Self::Shortage(_))
            | (Self::Shortage(_), Self::Shortage(None)) => true,
            _ => self == other,
        }
    }
}

/// The pods of a workload that has gone differ only in the end of their names.
fn workload_by_stem(case: &Case, pod: &PodId) -> Workload {
    let death = &case.death;
    let mut workload = match death.before.as_ref().and_then(|before| before.pod(pod)) {
        _ if *pod == death.pod && death.owner.is_some() => death.workload(),
        Some(figures) => figures.workload(),
        None => Workload::of(pod.clone(), None),
    };
    if workload.kind == "Pod" {
        if let Some(guessed) = Workload::guessed_from(pod) {
            return guessed;
        }
        if let Some((stem, _)) = pod
            .name
            .rsplit_once('-')
            .filter(|(_, end)| is_generated(end))
        {
            stem.clone_into(&mut workload.name);
        }
    }
    workload.or_its_cron_job()
}

/// Deaths with the same key are the same thing happening again.
fn likeness(case: &Case, about: &PodId) -> impl Ord + use<> {
    let death = &case.death;
    // The figures cannot place every kill of a crash loop.
    let cause = if death.cause == DeathCause::OomLimit {
        DeathCause::Oom
    } else {
        death.cause
    };
    (
        case.cluster.clone(),
        workload_by_stem(case, about),
        cause,
        death.resource.clone(),
        case.exit_code.filter(|_| !cause.is_oom()),
        case.evictor,
        case.probe_kill.is_some(),
    )
}

/// The newest case comes first, and so does the incident that began last.
pub(super) fn incidents(cases: &[Case]) -> Vec<Incident> {
    let mut chains: Vec<Vec<usize>> = Vec::new();
    // By node, each trouble that it has had, with its latest chain.
    let mut latest: BTreeMap<_, Vec<(NodeTrouble, usize)>> = BTreeMap::new();
    let mut repeats: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, case) in cases.iter().enumerate().rev() {
        let node = case.death.node.as_ref();
        // A log that does not name its node is of one node all the same.
        let is_placed = node.is_some() || case.first_in_line.is_some();
        let Some(trouble) = NodeTrouble::of(case).filter(|_| is_placed && case.moment().is_some())
        else {
            let key = (likeness(case, &case.death.pod), node);
            repeats.entry(key).or_default().push(index);
            continue;
        };

        let open = latest.entry((&case.cluster, node)).or_default();
        open.retain(|(_, chain)| {
            let last = chains[*chain].last().map(|last| &cases[*last]);
            last.and_then(|last| case.time_since(last))
                .is_some_and(|gap| gap <= QUIET)
        });
        if let Some((known, chain)) = open.iter_mut().rfind(|(known, _)| known.may_be(trouble)) {
            *known = trouble.max(*known);
            chains[*chain].push(index);
        } else {
            open.push((trouble, chains.len()));
            chains.push(vec![index]);
        }
    }

    let mut incidents = Vec::new();
    for deaths in chains {
        // A rejection can seem to come first, since an evicted pod takes time to stop.
        let has_run = |index: &&usize| cases[**index].death.cause != DeathCause::Rejected;
        incidents.push(Incident {
            lead: *deaths.iter().find(has_run).unwrap_or(&deaths[0]),
            deaths,
            is_chain: true,
        });
    }
    for deaths in repeats.into_values() {
        incidents.push(Incident {
            lead: deaths[deaths.len() - 1],
            deaths,
            is_chain: false,
        });
    }
    incidents.sort_by_key(|incident| incident.lead);
    incidents
}

/// Incidents are alike if they have one culprit, or else one victim.
pub(super) fn stories<'a>(incidents: &'a [Incident], cases: &[Case]) -> Vec<Story<'a>> {
    let mut grouped: BTreeMap<_, Vec<&Incident>> = BTreeMap::new();
    for incident in incidents {
        let lead = &cases[incident.lead];
        let culprit = lead.culprit();
        let about = culprit.as_ref().and_then(Culprit::pod);
        let key = likeness(lead, about.unwrap_or(&lead.death.pod));
        grouped.entry(key).or_default().push(incident);
    }
    let mut stories: Vec<Story> = grouped
        .into_values()
        .map(|incidents| Story { incidents })
        .collect();
    stories.sort_by_key(|story| story.newest().lead);
    stories
}

impl Story<'_> {
    pub(super) fn newest(&self) -> &Incident {
        self.incidents[0]
    }

    pub(super) fn deaths(&self) -> impl Iterator<Item = usize> {
        let incidents = self.incidents.iter();
        incidents.flat_map(|incident| incident.deaths.iter().copied())
    }
}
