//! The deaths that Prometheus shows, and what the kubelets' own counts there say of them.

use std::collections::BTreeMap;

use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_net::prometheus::error::QueryError;
use evictcast_node::deaths::oom::KILLED;
use jiff::Timestamp;

use crate::coverage::{Coverage, Covered, Gap, Part};
use crate::prometheus::deaths::{
    DeathSearch, DeathSign, KubeletCounters, MOST_DEATHS, PodFilter, Sighting,
};
use crate::prometheus::{Prometheus, ScrapedNode};
use crate::why::case::{Case, Cases};
use crate::why::evidence::{EvidenceSource, Statement};
use crate::why::node_finder::NodeFinder;

/// How far back Prometheus is searched if no time is given, in seconds. It takes in a weekend.
const SEARCHED: i64 = 3 * 86_400;
/// One node's deaths within this many seconds share their queries, which then have 1,440 points.
const COUNTED_TOGETHER: i64 = 6 * 3600;
/// The counts cost three queries for each such group, so only the newest groups get them.
const MOST_COUNTED: usize = 500;

pub(crate) fn add(
    prometheus: &Prometheus,
    node: Option<&ScrapedNode>,
    cases: &mut Cases,
    coverage: &mut Coverage,
) {
    let until = cases.window.until.min(Timestamp::now());
    let since = if cases.window.since == Timestamp::MIN {
        until.as_second() - SEARCHED
    } else {
        cases.window.since.as_second().max(0).min(until.as_second())
    };
    let since = Timestamp::from_second(since).unwrap_or_default();

    let session = prometheus.session();
    let filter = PodFilter {
        clusters: node.map_or(&[], |node| &node.clusters),
        ..cases.subject.filter()
    };
    let search = DeathSearch::new(prometheus, &session, &filter, Window { since, until });
    let outcome = add_found(&search, cases);
    coverage.add_warnings(session.into_warnings());
    match outcome {
        Ok(Found::All) => coverage.covered.push(Covered::Prometheus { since }),
        Ok(Found::OnlyNewest) => {
            coverage.covered.push(Covered::Prometheus { since });
            coverage.gaps.push(Gap::TooManyDeaths { most: MOST_DEATHS });
        }
        Ok(Found::NoSeries) => coverage.gaps.push(Gap::NoSeriesOfDeaths { since }),
        Err(error) => coverage.add_unread(Part::Prometheus, error),
    }
}

enum Found {
    All,
    OnlyNewest,
    NoSeries,
}

fn add_found(search: &DeathSearch, cases: &mut Cases) -> Result<Found, QueryError> {
    let ours = search.of_agents()?;
    for sighting in ours.found {
        cases.add(case_of(sighting));
    }

    let theirs = search.of_kube_state_metrics()?;
    let known = cases.iter().map(|case| &case.death);
    let undescribed = known.filter(|death| death.node.is_none() || death.owner.is_none());
    let infos = search.pod_infos(
        theirs
            .found
            .iter()
            .map(|sighting| &sighting.death)
            .chain(undescribed),
    )?;
    for case in cases.iter_mut() {
        infos.describe(&mut case.death);
    }
    for mut sighting in theirs.found {
        infos.describe(&mut sighting.death);
        cases.add(case_of(sighting));
    }

    if ours.is_cut || theirs.is_cut {
        Ok(Found::OnlyNewest)
    } else if cases.is_empty() && !search.has_series()? {
        Ok(Found::NoSeries)
    } else {
        Ok(Found::All)
    }
}

fn case_of(Sighting { mut death, sign }: Sighting) -> Case {
    let source = EvidenceSource::Prometheus;
    match sign {
        DeathSign::Agent { culprit } => {
            let statement = Statement::AgentExported {
                cause: death.cause,
                culprit: culprit.clone(),
            };
            Case {
                named_culprit: culprit,
                ..Case::new(death, EvidenceSource::AgentMetrics, statement)
            }
        }
        DeathSign::Reason { metric, ending } => {
            death.is_said_evicted = ending.is_bare_eviction();
            Case::new(
                death,
                source,
                Statement::ReasonSeries {
                    metric,
                    reason: ending.reason,
                },
            )
        }
        DeathSign::LastOomKill => Case {
            exit_code: Some(KILLED),
            ..Case::new(death, source, Statement::LastExitWasOomKill)
        },
        DeathSign::QuietEnd => {
            death.is_said_evicted = true;
            Case {
                is_unconfirmed: true,
                ..Case::new(death, source, Statement::ReplicaSucceeded)
            }
        }
    }
}

/// The kubelet's own counts say what it evicted for. They settle a bare `Evicted`, and name the
/// signal.
pub(crate) fn add_counts(
    prometheus: &Prometheus,
    finder: &mut NodeFinder,
    cases: &mut [Case],
) -> Result<(), QueryError> {
    let mut groups: BTreeMap<(String, i64), Vec<(i64, &mut Case)>> = BTreeMap::new();
    for case in cases {
        let lacks_signal =
            case.death.cause == DeathCause::NodePressure && case.death.signal.is_none();
        if (case.death.is_bare_eviction() || lacks_signal)
            && let Some(node) = &case.death.node
            && let Some(second) = case.death.second()
        {
            let key = (node.clone(), second / COUNTED_TOGETHER);
            if groups.len() < MOST_COUNTED || groups.contains_key(&key) {
                groups.entry(key).or_default().push((second, case));
            }
        }
    }

    let session = prometheus.session();
    for ((name, _), group) in groups {
        let Some(node) = finder.find(prometheus, &name)? else {
            for (_, case) in group {
                case.note_ambiguous_node(&name);
            }
            continue;
        };
        let seconds = || group.iter().map(|(second, _)| *second);
        let times = seconds().min().unwrap_or(0)..=seconds().max().unwrap_or(0);
        let counters = KubeletCounters::fetch(prometheus, &session, &node, times)?;
        for (second, case) in group {
            if let Some(counted) = counters.around(second).explain(&case.death) {
                counted.record(&mut case.death);

                case.note(
                    EvidenceSource::Prometheus,
                    Statement::KubeletCounted(counted),
                );
            }
        }
    }
    Ok(())
}
