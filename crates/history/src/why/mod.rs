//! `why`: finds deaths in whatever sources there are, and explains each as far as they allow.
//!
//! The [`sources`] give each death as a case with evidence, and `look_into` adds what its node was
//! doing. `changes` works out what would have prevented them. `explain` puts one case into words,
//! and `document` lays out the answer.

mod answer;
mod budgets;
mod case;
mod cases;
mod changes;
mod concern;
mod document;
mod evidence;
mod explain;
mod facts;
mod incidents;
mod look_into;
mod node_finder;
mod node_kills;
mod probes;
mod rough_time;
mod signs;
pub mod sources;
pub mod subject;
pub mod timeline;
pub(crate) mod tolls;

use std::collections::BTreeMap;

pub use answer::Answer;
use case::{Case, CaseGap};
use cases::Cases;
pub use document::Detail;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::window::Window;
use facts::Facts;
use jiff::{SignedDuration, Timestamp};
use node_finder::NodeFinder;
use node_kills::NodeOutOfMemory;
pub use sources::Sources;
use subject::{Subject, Target};

use crate::coverage::{Coverage, Covered, Extent, Gap, Part};
use crate::prometheus::Prometheus;

/// The time that is asked about.
#[derive(Clone, Copy)]
pub enum Period {
    /// What the user gave. Either end may be open.
    Given(Window),
    /// What stands in for that when every pod is asked about.
    LastDay,
}

impl Period {
    fn window(self) -> Window {
        match self {
            Self::Given(window) => window,
            Self::LastDay => Window {
                since: Timestamp::now() - SignedDuration::from_hours(24),
                ..Window::ALL_TIME
            },
        }
    }
}

/// The deaths, before anything has been looked into.
struct Search {
    subject: Subject,
    /// The newest comes first.
    cases: Vec<Case>,
    node_kills: Vec<NodeOutOfMemory>,
    facts: Facts,
    finder: NodeFinder,
    coverage: Coverage,
    is_covered: bool,
    asked: Option<Window>,
}

pub fn run(subject: Subject, period: Period, mut sources: Sources) -> Result<Answer, Failure> {
    let mut search = Search::run(subject, period, &mut sources)?;
    search.look_into(&sources);
    let Search {
        subject,
        mut cases,
        node_kills,
        mut facts,
        mut coverage,
        is_covered,
        asked,
        ..
    } = search;
    budgets::add(&sources, &mut facts, &mut cases);
    let incidents = incidents::incidents(&cases);
    let changes = changes::find(&sources, &mut facts, &incidents, &mut cases, &mut coverage);

    let prometheus = sources.working_prometheus();
    let mut answer = Answer {
        incidents,
        prometheus: prometheus.and_then(Prometheus::service).cloned(),
        period: asked.filter(|_| period.window().since != Timestamp::MIN),
        lost_before: None,
        subject,
        cases,
        node_kills,
        changes,
        coverage,
        is_covered,
    };
    if let Some(prometheus) = prometheus
        && let Some(period) = answer.period
        && answer.has_summary()
        && answer.coverage.is_whole_for(period)
    {
        answer.lost_before = lost_before(prometheus, &answer.subject, period);
    }
    Ok(answer)
}

/// How many were lost in the period of the same length before, if Prometheus has all of it.
fn lost_before(prometheus: &Prometheus, subject: &Subject, period: Window) -> Option<usize> {
    let length = period.until.duration_since(period.since);
    let earlier = Window {
        since: period.since.checked_sub(length).ok()?,
        until: period.since,
    };
    let search = Search::in_prometheus(prometheus, subject.clone(), Period::Given(earlier))?;
    let lost = search.cases.iter().filter(|case| case.is_loss()).count();
    (search.is_covered && search.coverage.gaps.is_empty()).then_some(lost)
}

/// By node, how often a pod was lost to resources in the last day. A node may have lost more than
/// this, if the gaps are not empty.
pub fn losses_by_node(prometheus: &Prometheus) -> (BTreeMap<String, usize>, Vec<Gap>) {
    let mut by_node = BTreeMap::new();
    let Some(search) = Search::in_prometheus(prometheus, Subject::default(), Period::LastDay)
    else {
        return (by_node, Vec::new());
    };
    for case in search.cases {
        if case.is_loss()
            && let Some(node) = case.death.node
        {
            *by_node.entry(node).or_default() += 1;
        }
    }
    (by_node, search.coverage.gaps)
}

impl Search {
    /// Only a file can make a search fail, so this is never `None`.
    fn in_prometheus(prometheus: &Prometheus, subject: Subject, period: Period) -> Option<Self> {
        let mut sources = Sources {
            prometheus: Some(prometheus),
            ..Sources::default()
        };
        Self::run(subject, period, &mut sources).ok()
    }

    fn run(mut subject: Subject, period: Period, sources: &mut Sources) -> Result<Self, Failure> {
        let window = period.window();
        let mut found = Cases::new(subject.clone(), window);
        let mut coverage = sources.gather(&mut found)?;

        // The files were searched for both readings of a name such as `jobs/export`. A server is
        // asked about the second only if it knows nothing of the first.
        if found.is_empty()
            && !coverage.reaches_into(window)
            && let Some(pod) = subject.as_pod()
        {
            let mut other = Cases::new(pod.clone(), window);
            let other_coverage = sources.servers().gather(&mut other)?;
            if !other.is_empty() || other_coverage.reaches_into(window) {
                subject = pod;
                found = other;
                coverage = other_coverage;
            }
        }

        let mut cases = found.take_sorted();
        let mut finder = NodeFinder::new(&cases, sources.scraped_node);
        if let Some(server) = sources.working_prometheus()
            && let Err(error) = sources::prometheus::add_counts(server, &mut finder, &mut cases)
        {
            coverage.add_unread(Part::EvictionCounts, error);
        }
        cases.retain(|case| !(case.is_unconfirmed && case.death.is_bare_eviction()));
        for case in &mut cases {
            case.asked = sources.asked();
            if subject.guesses_owner_of(&case.death) {
                case.gaps.push(CaseGap::OwnerGuessed);
            }
        }

        let asked = asked_time(period, &coverage, sources.is_live());
        let has_found_named_pod = matches!(subject.target, Target::Pod(_)) && !cases.is_empty();
        if !has_found_named_pod && let Some(asked) = asked {
            coverage.add_missing_times(asked);
        }
        if !cases.is_empty() {
            coverage.forget_absence();
        }
        match period {
            Period::Given(window) if window == Window::ALL_TIME => {}
            Period::Given(_) => coverage.add(Covered::OnlyGivenTimes, Extent::Nothing),
            Period::LastDay => coverage.add(Covered::OnlyLastDay, Extent::Nothing),
        }
        let has_found_any = !cases.is_empty() || !found.node_kills.is_empty();
        Ok(Self {
            is_covered: has_found_any || coverage.reaches_into(window),
            subject,
            cases,
            node_kills: found.node_kills,
            facts: found.facts,
            finder,
            coverage,
            asked,
        })
    }

    fn look_into(&mut self, sources: &Sources) {
        look_into::run(
            sources,
            &mut self.finder,
            &mut self.cases,
            &mut self.coverage,
        );
        self.coverage.add_warnings(self.finder.warnings());
    }
}

/// The time that the user expects an answer for. An end that was left open goes as far as the
/// sources do, and a live source should reach the present.
fn asked_time(period: Period, coverage: &Coverage, is_live: bool) -> Option<Window> {
    let covered = coverage.span()?;
    let mut asked = period.window();
    if matches!(period, Period::LastDay) || asked.since == Timestamp::MIN {
        asked.since = asked.since.max(covered.since);
    }
    if asked.until == Timestamp::MAX && !is_live {
        asked.until = covered.until;
    }
    asked.until = asked.until.min(Timestamp::now());
    Some(asked)
}
