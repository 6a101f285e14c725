//! The deaths that Prometheus shows, and what the kubelets' own counts there say of them.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::deaths::oom::KILLED;
use jiff::Timestamp;

use crate::coverage::{Coverage, Covered, Extent, Gap};
use crate::prometheus::deaths::{DeathSearch, DeathSign, MOST_DEATHS, PodFilter, Sighting};
use crate::prometheus::kubelet_counters::KubeletCounters;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::prometheus::{Prometheus, ScrapedNode};
use crate::why::case::{Case, CaseGap};
use crate::why::cases::Cases;
use crate::why::evidence::{EvidenceSource, Statement};
use crate::why::look_into::MOST_STRETCHES;
use crate::why::node_finder::NodeFinder;
use crate::why::subject::Target;

/// How far back Prometheus is searched if no time is given, in seconds. It takes in a weekend.
const SEARCHED: i64 = 3 * 86_400;
/// One node's deaths within this many seconds share their queries, which then have 1,440 points.
const COUNTED_TOGETHER: i64 = 6 * 3600;

pub(crate) fn add(
    prometheus: &Prometheus,
    node: Option<&ScrapedNode>,
    cases: &mut Cases,
    coverage: &mut Coverage,
) -> Result<(), QueryError> {
    let until = cases.window.until.min(Timestamp::now());
    let since = if cases.window.since == Timestamp::MIN {
        until.as_second() - SEARCHED
    } else {
        cases.window.since.as_second().max(0).min(until.as_second())
    };
    let since = Timestamp::from_second(since).unwrap_or_default();

    let searched = Window { since, until };
    let chosen_nodes = chosen_nodes(prometheus, searched)?;
    // A series that a partial answer has is still a fact. Only what it lacks proves nothing.
    let session = prometheus.partial_session();
    let subject = cases.subject.clone();
    let filter = PodFilter {
        clusters: node.map_or(&[], |node| &node.clusters),
        ..subject.filter()
    };
    let search = DeathSearch::new(prometheus, &session, &filter, searched);
    let is_chosen = |death: &Death| {
        let both = chosen_nodes.as_ref().zip(death.node.as_ref());
        both.is_none_or(|(chosen, node)| chosen.contains(node))
    };

    let scraped = search.kube_state_metrics_scraped()?;
    let mut sightings = search.of_agents()?;
    sightings.found.extend(search.of_controller()?);
    let theirs = search.of_kube_state_metrics(&scraped)?;
    sightings.is_cut |= theirs.is_cut;
    sightings.found.extend(theirs.found);
    let known = cases.iter().map(|case| &case.death);
    let infos =
        search.pod_infos(known.chain(sightings.found.iter().map(|sighting| &sighting.death)))?;
    for case in cases.iter_mut() {
        infos.describe(&mut case.death, &mut case.cluster);
    }
    let mut has_subject = false;
    for mut sighting in sightings.found {
        infos.describe(&mut sighting.death, &mut sighting.cluster);
        if is_chosen(&sighting.death) {
            has_subject |= subject.covers(&sighting.death);
            cases.add(case_of(sighting));
        }
    }

    let mut times = scraped.of_all_clusters();
    has_subject = has_subject
        || search
            .some_pods()?
            .iter()
            .any(|pod| subject.covers(pod) && is_chosen(pod));
    // An agent covers its own node. Without kube-state-metrics, the agents are all there is.
    if matches!(subject.target, Target::Node(_)) || times.span().is_none() {
        let watched = search.agents_scraped()?.of_all_clusters();
        has_subject |=
            watched.span().is_some() && matches!(subject.target, Target::Node(_) | Target::All);
        times = times.union(&watched);
    }

    let warnings = session.into_warnings();
    match times.intersection(&searched.into()).span() {
        Some(searched) => {
            let extent = Extent::if_seen(has_subject && warnings.is_empty(), times);
            coverage.add(
                Covered::Prometheus {
                    searched,
                    has_subject,
                },
                extent,
            );
        }
        None if has_subject => {}
        None => coverage.gaps.push(Gap::NoSeriesOfDeaths(searched)),
    }
    coverage.add_warnings(warnings);
    if sightings.is_cut {
        coverage.gaps.push(Gap::TooManyDeaths { most: MOST_DEATHS });
    }
    Ok(())
}

/// The names of the nodes that `--match` chooses, if it chooses any by name.
fn chosen_nodes(
    prometheus: &Prometheus,
    window: Window,
) -> Result<Option<BTreeSet<String>>, QueryError> {
    if !prometheus.selects_nodes() {
        return Ok(None);
    }
    let mut list = prometheus.nodes(Grid::between(
        window.since.as_second(),
        window.until.as_second(),
        1,
    ))?;
    if let Some(warning) = list.warnings.pop_first() {
        return Err(QueryError::Partial(warning));
    }
    Ok(Some(
        list.nodes.into_iter().map(|node| node.own_name).collect(),
    ))
}

fn case_of(
    Sighting {
        death,
        cluster,
        sign,
    }: Sighting,
) -> Case {
    let mut case = Case {
        cluster,
        ..case_with_evidence(death, sign)
    };
    if case.death.time.is_none() {
        case.gaps.push(CaseGap::Undated);
    }
    case
}

fn case_with_evidence(mut death: Death, sign: DeathSign) -> Case {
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
        DeathSign::Moved(role) => {
            let mut case = Case::new(death, source, Statement::ControllerMoved);
            case.note_our_move(role, None);
            case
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
        DeathSign::RestartAfterOomKill => Case {
            exit_code: Some(KILLED),
            ..Case::new(death, source, Statement::RestartedAfterOomKill)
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
    let mut by_time: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, case) in cases.iter().enumerate() {
        let lacks_signal =
            case.death.cause == DeathCause::NodePressure && case.death.signal.is_none();
        if (case.death.is_bare_eviction() || lacks_signal)
            && let Some(node) = &case.death.node
            && let Some(second) = case.death.second()
        {
            let key = (
                case.cluster.clone(),
                node.clone(),
                second / COUNTED_TOGETHER,
            );
            if by_time.len() < MOST_STRETCHES || by_time.contains_key(&key) {
                by_time.entry(key).or_default().push(index);
            }
        }
    }
    let mut groups = Vec::new();
    for ((cluster, name, _), indices) in by_time {
        if let Some(node) = finder.find(prometheus, &name, cluster.as_ref())? {
            groups.push((node, indices));
        } else {
            for index in indices {
                cases[index].note_ambiguous_node(&name);
            }
        }
    }

    let count = |(node, indices): &(ScrapedNode, Vec<usize>)| {
        let deaths: Vec<&Death> = indices.iter().map(|index| &cases[*index].death).collect();
        let counters = KubeletCounters::fetch(prometheus, &prometheus.session(), node, &deaths)?;
        let explain = |death: &&Death| counters.around(death, death.second()?).explain(death);
        Ok(deaths.iter().map(explain).collect::<Vec<_>>())
    };
    let mut first_failure = None;
    for ((_, indices), result) in for_each_node(&groups, USUAL_THREADS, count, |_| {}) {
        let counts = result.unwrap_or_else(|why| {
            first_failure.get_or_insert(why);
            Vec::new()
        });
        for (index, counted) in indices.iter().zip(counts) {
            if let Some(counted) = counted {
                let case = &mut cases[*index];
                counted.record(&mut case.death);
                case.note(
                    EvidenceSource::Prometheus,
                    Statement::KubeletCounted(counted),
                );
            }
        }
    }
    first_failure.map_or(Ok(()), Err)
}
