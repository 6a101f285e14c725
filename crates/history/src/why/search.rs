//! The deaths that a Prometheus knows of: from our agents, and from kube-state-metrics.

use evictcast_net::prometheus::error::QueryError;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

use evictcast_signals::Condition;
use evictcast_signals::Signal;
use jiff::Timestamp;

use super::case::Case;
use super::case::Cases;
use super::case::Source;
use super::subject::Target;
use crate::prometheus::pods::PodName;
use crate::prometheus::pods::curve;
use crate::prometheus::pods::name_of;
use crate::prometheus::pods::owner_of;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::series::Grid;
use evictcast_net::prometheus::series::Labels;
use evictcast_net::prometheus::series::Series;
use evictcast_node::pods::limits::LimitKind;

/// The most deaths that one query gives. They are the newest.
pub const MOST: usize = 2000;
/// The search goes in steps of this many seconds, or in longer ones so that there are no more than `STEPS`.
const FINE: i64 = 15;
const STEPS: i64 = 1440;
/// How many coarse steps are searched again finely, and how many nodes are asked for their counts.
const MOST_LOOKUPS: usize = 100;
/// kube-state-metrics and the kubelet are scraped at different moments, and a pod takes time to stop.
const LAG: i64 = 120;

pub struct Search<'a> {
    pub session: &'a QuerySession<'a>,
    /// The user's matchers, each after a comma.
    pub narrowing: String,
    pub since: i64,
    pub until: i64,
}

fn death(labels: &Labels, cause: DeathCause, second: i64) -> Death {
    let ((namespace, name), label) =
        (name_of(labels), |name| labels.get(name).filter(|value| !value.is_empty()).cloned());
    // The series of a pod as a whole carry the `container` of kube-state-metrics' own target.
    let container = label("container").filter(|_| cause.is_oom());
    Death {
        namespace,
        name,
        uid: label("uid").unwrap_or_default(),
        container,
        time: Timestamp::from_second(second).ok(),
        cause,
        resource: cause.is_oom().then(|| "memory".to_owned()),
        ..Death::default()
    }
}

impl Search<'_> {
    fn grid(&self, since: i64, until: i64, step: i64) -> Grid {
        Grid {
            start: since,
            step,
            points: usize::try_from((until - since) / step + 1).unwrap_or(1),
        }
    }

    /// Returns whether the server has any series that could have shown a death, and whether some may have been left out.
    pub fn add(&self, cases: &mut Cases) -> Result<(bool, bool), QueryError> {
        let (pods, seconds) = (
            format!("{}{}", cases.subject.matchers(), self.narrowing),
            self.until - self.since + 1,
        );
        let node = if let Target::Node(name) = &cases.subject.target {
            Some(any_of("node", [name.as_str()]))
        } else {
            None
        };
        let on_node = node.as_ref().map(|node| format!(",{node}")).unwrap_or_default();
        let ours = self.session.instant(&format!("topk({MOST}, max_over_time(evictcast_pod_death_timestamp_seconds{{{pods}{on_node}}}[{seconds}s]))"), self.until)?;
        let mut is_cut = ours.len() >= MOST;
        ours.iter().filter_map(of_agent).for_each(|case| cases.add(case));

        let only_there = node
            .map(|node| {
                format!(
                    " and on (namespace, pod) last_over_time(kube_pod_info{{{node}{}}}[1h])",
                    self.narrowing
                )
            })
            .unwrap_or_default();
        let mut found = Vec::new();
        for (metric, more) in [
            ("status_reason", ""),
            ("status_disruption_reason", ""),
            ("container_status_terminated_reason", r#",reason="OOMKilled""#),
            ("container_status_last_terminated_reason", r#",reason="OOMKilled""#),
        ] {
            let seen =
                self.first_seen(&format!("kube_pod_{metric}{{{pods}{more}}}"), &only_there)?;
            is_cut |= seen.len() >= MOST;
            found.extend(
                seen.into_iter().filter_map(|(labels, second)| of_state(&labels, second, metric)),
            );
        }
        found.extend(self.last_oom_kills(&pods, &only_there)?);
        found.extend(self.quiet_ends(&pods, &only_there)?);
        let infos = self.infos(
            found.iter().map(|case| &case.death).chain(
                cases
                    .iter_mut()
                    .map(|case| &case.death)
                    .filter(|death| death.node.is_none() || death.owner.is_none()),
            ),
        )?;
        let describe = |death: &mut Death| {
            let all = infos
                .get(&(death.namespace.clone(), death.name.clone()))
                .map_or(&[][..], Vec::as_slice);
            let same = all
                .iter()
                .find(|info| info.get("uid") == Some(&death.uid))
                .or(all.first().filter(|_| all.len() == 1));
            death.node = death.node.take().or(same.and_then(|info| info.get("node").cloned()));
            death.owner = death.owner.take().or(all.first().and_then(owner_of));
        };
        cases.iter_mut().for_each(|case| describe(&mut case.death));
        // Only the last kill of a container has its time. The first sight of the reason may be of the same one.
        let dated = BTreeSet::from_iter(
            found
                .iter()
                .filter(|case| case.exit_code.is_some())
                .map(|case| (case.death.pod(), case.death.container.clone())),
        );
        found.retain(|case| {
            case.exit_code.is_some()
                || !case.death.cause.is_oom()
                || !dated.contains(&(case.death.pod(), case.death.container.clone()))
        });
        for mut case in found {
            describe(&mut case.death);
            cases.add(case);
        }
        let has_any = |metric| {
            Ok::<_, QueryError>(
                !self
                    .session
                    .instant(
                        &format!(
                            "count(last_over_time({metric}{{node!=\"\"{}}}[{seconds}s]))",
                            self.narrowing
                        ),
                        self.until,
                    )?
                    .is_empty(),
            )
        };
        Ok((
            !cases.is_empty() || has_any("kube_node_info")? || has_any("evictcast_deaths_total")?,
            is_cut,
        ))
    }

    /// The labels of each series that turned 1 in the time asked about, with the second at which it did.
    fn first_seen(&self, series: &str, only_there: &str) -> Result<Vec<(Labels, i64)>, QueryError> {
        let ask = |since: i64, until: i64, step: i64| {
            let set = format!(
                "max by (namespace, pod, uid, container, reason) (max_over_time({series}[{step}s])) == 1{only_there}"
            );
            let earlier = format!(
                "max by (namespace, pod, uid, container, reason) (max_over_time({series}[5m] offset {}s)) == 1",
                until - since
            );
            let query = format!(
                "topk({MOST}, min_over_time(timestamp({set})[{}s:{step}s]) unless ({earlier}))",
                until - since + step
            );
            let answer =
                self.session.instant(&query, until + step - until.rem_euclid(step))?.into_iter();
            Ok::<Vec<_>, QueryError>(
                answer
                    .filter_map(|series| Some((series.labels.clone(), series.whole_value()?)))
                    .collect(),
            )
        };
        let step = ((self.until - self.since) / STEPS).max(FINE);
        let mut seen = ask(self.since, self.until, step)?;
        let coarse =
            BTreeSet::from_iter(seen.iter().map(|(_, second)| *second).filter(|_| step > FINE));
        for second in coarse.into_iter().rev().take(MOST_LOOKUPS) {
            let fine = BTreeMap::from_iter(ask(second - step - FINE, second, FINE)?);
            seen.iter_mut()
                .filter(|(_, at)| *at == second)
                .for_each(|(labels, at)| *at = fine.get(labels).copied().unwrap_or(*at));
        }
        Ok(seen)
    }

    /// An evicted pod whose containers exit with 0 ends as Succeeded, with no reason. But a replica
    /// never ends by itself, so one that nobody had deleted was ended by its kubelet.
    fn quiet_ends(&self, pods: &str, only_there: &str) -> Result<Vec<Case>, QueryError> {
        let is_replica = format!(
            r#" and on (namespace, pod) last_over_time(kube_pod_info{{{pods},created_by_kind=~"ReplicaSet|StatefulSet|DaemonSet"}}[1h])"#
        );
        let is_not_deleted = format!(
            " unless on (namespace, pod, uid) last_over_time(kube_pod_deletion_timestamp{{{pods}}}[1h])"
        );
        let seen = self.first_seen(
            &format!(r#"kube_pod_status_phase{{{pods},phase="Succeeded"}}"#),
            &format!("{only_there}{is_replica}{is_not_deleted}"),
        )?;
        let statement = "The pod ended as Succeeded at that time, although it is a replica and nobody had deleted it.";
        let case = |(labels, second)| Case {
            is_bare_eviction: true,
            is_unconfirmed: true,
            ..Case::new(
                death(&labels, DeathCause::Other, second),
                Source::Prometheus,
                statement.to_owned(),
            )
        };
        Ok(seen.into_iter().map(case).collect())
    }

    fn last_oom_kills(&self, pods: &str, only_there: &str) -> Result<Vec<Case>, QueryError> {
        let (metric, seconds) =
            ("kube_pod_container_status_last_terminated", self.until - self.since + 1);
        let killed = format!(
            r#"{metric}_timestamp{{{pods}}} and on (namespace, pod, container) {metric}_reason{{{pods},reason="OOMKilled"}} == 1{only_there}"#
        );
        let step = (seconds / STEPS).max(FINE);
        let times = self.session.instant(&format!("topk({MOST}, max by (namespace, pod, uid, container) (max_over_time(({killed})[{seconds}s:{step}s])))"), self.until)?;
        let case = |series: &Series| {
            Some(Case {
                exit_code: Some(137),
                ..Case::new(
                    death(&series.labels, DeathCause::Oom, series.whole_value()?),
                    Source::Prometheus,
                    "The container's last exit has the reason OOMKilled.".to_owned(),
                )
            })
        };
        Ok(times.iter().filter_map(case).collect())
    }

    /// The labels of `kube_pod_info` for each of these pods, in the hours of its death.
    fn infos<'d>(
        &self,
        deaths: impl Iterator<Item = &'d Death>,
    ) -> Result<BTreeMap<PodName, Vec<Labels>>, QueryError> {
        let mut deaths =
            Vec::from_iter(deaths.filter_map(|death| Some((death.time?.as_second(), death))));
        deaths.sort_by_key(|(second, _)| std::cmp::Reverse(*second));
        let mut infos: BTreeMap<PodName, Vec<Labels>> = BTreeMap::new();
        for batch in deaths.chunks(100).take(MOST_LOOKUPS) {
            let [namespaces, names] =
                [|death: &Death| death.namespace.clone(), |death: &Death| death.name.clone()]
                    .map(|part| BTreeSet::from_iter(batch.iter().map(|(_, death)| part(death))));
            let selector = format!(
                r#"kube_pod_info{{{},{},node!=""{}}}"#,
                any_of("namespace", namespaces.iter().map(String::as_str)),
                any_of("pod", names.iter().map(String::as_str)),
                self.narrowing
            );
            for labels in self.session.series(
                &selector,
                self.grid(batch[batch.len() - 1].0 - LAG, batch[0].0 + LAG, FINE),
            )? {
                let known = infos.entry(name_of(&labels)).or_default();
                known.extend(
                    known
                        .iter()
                        .all(|other| {
                            ["uid", "node"].iter().any(|name| other.get(*name) != labels.get(*name))
                        })
                        .then_some(labels),
                );
            }
        }
        Ok(infos)
    }

    /// The kubelet's own counts say what it evicted for. They settle a bare `Evicted`, and name the signal.
    pub fn add_signals(&self, cases: &mut [Case]) -> Result<(), QueryError> {
        let mut by_node: BTreeMap<(String, i64), Vec<&mut Case>> = BTreeMap::new();
        for case in cases.iter_mut().filter(|case| {
            case.is_bare_eviction
                || (case.death.cause == DeathCause::NodePressure && case.death.signal.is_none())
        }) {
            let key =
                case.death.node.clone().zip(case.death.time.map(|time| time.as_second() / 21_600));
            if let Some(key) =
                key.filter(|key| by_node.len() < 5 * MOST_LOOKUPS || by_node.contains_key(key))
            {
                by_node.entry(key).or_default().push(case);
            }
        }
        for ((node, _), cases) in by_node {
            let seconds = || cases.iter().filter_map(|case| Some(case.death.time?.as_second()));
            let grid = self.grid(
                seconds().min().unwrap_or(0) - 2 * LAG,
                seconds().max().unwrap_or(0) + LAG,
                FINE,
            );
            let node = format!("{}{}", any_of("node", [node.as_str()]), self.narrowing);
            let evictions = self
                .session
                .range(&format!("max by (eviction_signal) (kubelet_evictions{{{node}}})"), grid)?;
            let rejections = self
                .session
                .range(&format!("sum(kubelet_admission_rejections_total{{{node}}})"), grid)?;
            let conditions = self.session.range(&format!(r#"max by (condition) (kube_node_status_condition{{{node},status="true",condition=~".*Pressure"}}) == 1"#), grid)?;
            cases
                .into_iter()
                .for_each(|case| settle(case, grid.start, [&evictions, &rejections, &conditions]));
        }
        Ok(())
    }
}

fn of_agent(series: &Series) -> Option<Case> {
    let label = |name| Some(series.label(name).to_owned()).filter(|value| !value.is_empty());
    let cause = DeathCause::ALL
        .into_iter()
        .find(|cause| cause.to_string() == series.label("cause"))
        .unwrap_or_default();
    let owner = label("owner_kind").zip(label("owner_name")).filter(|(kind, _)| kind != "Pod");
    let death = Death {
        node: label("node"),
        owner,
        resource: label("resource"),
        signal: label("signal"),
        ..death(&series.labels, cause, series.whole_value()?)
    };
    let culprit = label("culprit")
        .map(|culprit| format!(", and named {culprit} as the culprit"))
        .unwrap_or_default();
    Some(Case {
        named_culprit: label("culprit"),
        ..Case::new(
            death,
            Source::AgentMetrics,
            format!("The agent gave the cause {cause}{culprit}."),
        )
    })
}

fn of_state(labels: &Labels, second: i64, metric: &str) -> Option<Case> {
    let reason = labels.get("reason")?;
    let is_bare_eviction = matches!(reason.as_str(), "Evicted" | "TerminationByKubelet");
    let cause = DeathCause::of_reason(reason)
        .or((reason == "OOMKilled").then_some(DeathCause::Oom))
        .or(is_bare_eviction.then_some(DeathCause::Other))?;
    Some(Case {
        is_bare_eviction,
        ..Case::new(
            death(labels, cause, second),
            Source::Prometheus,
            format!("kube_pod_{metric} gave the reason {reason} from that time."),
        )
    })
}

/// Whether a counter rose around this second. The kubelet's are not there until they are 1.
fn rose(series: &Series, start: i64, second: i64) -> bool {
    let points = curve(series);
    let first = points.first().filter(|(at, _)| *at > start).map(|(at, _)| (*at, 0));
    let before = first.into_iter().chain(points.iter().copied());
    before
        .zip(points.iter().skip(usize::from(first.is_none())))
        .any(|((_, was), (at, now))| *now > was && (second - LAG..=second + LAG / 2).contains(at))
}

fn settle(case: &mut Case, start: i64, [evictions, rejections, conditions]: [&[Series]; 3]) {
    let second = case.death.time.map_or(0, Timestamp::as_second);
    let mut risen = Vec::from_iter(
        evictions
            .iter()
            .filter(|series| rose(series, start, second))
            .map(|series| series.label("eviction_signal")),
    );
    let has_rejected = rejections.iter().any(|series| rose(series, start, second));
    let resource = case.death.resource.clone();
    risen.retain(|label| {
        resource.as_deref().is_none_or(|resource| {
            Signal::named(label).is_some_and(|signal| signal.resource().name() == resource)
        })
    });
    let pressures = conditions.iter().filter(|series| {
        curve(series).iter().any(|(at, _)| (second - LAG..=second + LAG / 2).contains(at))
    });
    let pressures = Vec::from_iter(pressures.map(|series| series.label("condition")));
    let death = &mut case.death;
    let statement = match (&risen[..], &pressures[..]) {
        (labels @ [_, ..], _)
            if labels.iter().all(|label| LimitKind::labelled(label).is_some()) && !has_rejected =>
        {
            (death.cause, death.resource) =
                (DeathCause::StorageLimit, Some("ephemeral-storage".to_owned()));
            format!("At that time the kubelet counted an eviction for {}.", labels.join(" and "))
        }
        ([label], _) if let Some(signal) = Signal::named(label) => {
            (death.cause, death.signal, death.resource) = (
                DeathCause::NodePressure,
                Some(signal.to_string()),
                Some(signal.resource().name().to_owned()),
            );
            format!("At that time the kubelet counted an eviction for {signal}.")
        }
        _ if !case.is_bare_eviction => return,
        ([], _) if has_rejected => {
            death.cause = DeathCause::Rejected;
            "At that time the kubelet counted a rejection, and no eviction.".to_owned()
        }
        (_, [condition]) => {
            let resources =
                [(Condition::MemoryPressure, "memory"), (Condition::PidPressure, "pids")];
            (death.cause, death.resource) = (
                DeathCause::NodePressure,
                resources
                    .iter()
                    .find(|(known, _)| known.name() == *condition)
                    .map(|(_, resource)| (*resource).to_owned()),
            );
            format!("At that time the node had {condition}.")
        }
        _ => return,
    };
    case.is_bare_eviction = false;
    case.note(Source::Prometheus, statement);
}
