//! `why`: finds deaths in whatever sources there are, and explains each as far as they allow.

mod account;
pub mod answer;
mod case;
mod cluster;
pub mod files;
mod hour;
pub mod html;
mod leaders;
mod line;
mod recording;
mod remains;
mod search;
mod shortage;
pub mod subject;
pub mod text;
mod threshold;
pub mod timeline;
mod wording;

use crate::prometheus::Prometheus;
use crate::prometheus::ScrapedNode;
use evictcast_net::agent::AgentClient;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::path::PathBuf;

use evictcast_signals::Policy;
use jiff::Timestamp;

use answer::Answer;
use answer::stories;
use case::Case;
use case::Cases;
use cluster::words;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::date;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::DeathList;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_net::cluster::Cluster;
use hour::Hour;
use remains::EventNotes;
use search::Search;
use subject::Subject;
use subject::Target;
use threshold::NodeSettings;

/// Looking into a death takes some thirty queries. So only this many of the newest get that, and as
/// many more that are the newest of their story.
const LOOKED_INTO: usize = 10;
/// How far back Prometheus is searched if no time is given, in seconds.
const SEARCHED: i64 = 3 * 86_400;

#[derive(Default)]
pub struct Sources<'a> {
    pub cluster: Option<&'a Cluster>,
    pub pods: Vec<ListedPod>,
    pub pod_files: Vec<PathBuf>,
    pub event_files: Vec<PathBuf>,
    pub recordings: Vec<PathBuf>,
    pub agents: Vec<AgentClient>,
    pub prometheus: Option<&'a Prometheus>,
    /// The kubelet's settings, if the user gave them.
    pub policy: Option<Policy>,
}

struct Inquiry<'a> {
    sources: Sources<'a>,
    reach: Vec<String>,
    failures: Vec<String>,
    /// Whether the cluster was asked, and has no pod of the subject.
    is_absent: bool,
}

pub fn run(subject: Subject, window: Window, sources: Sources) -> Result<Answer, Failure> {
    let (mut cases, mut notes) = (Cases::new(subject.clone(), window), EventNotes::default());
    let mut inquiry =
        Inquiry { sources, reach: Vec::new(), failures: Vec::new(), is_absent: false };
    inquiry.read_saved(&mut cases, &mut notes)?;
    inquiry.ask_cluster(&mut cases, &mut notes);
    inquiry.ask_agents(&mut cases);
    inquiry.search_prometheus(&mut cases);
    notes.apply(&mut cases);
    if inquiry.reach.is_empty() && cases.is_empty() {
        return Err(Failure::Environment(inquiry.failures.join("\n")));
    }
    let mut cases = cases.into_sorted();
    inquiry.look_into(&mut cases);
    let Inquiry { mut reach, failures, is_absent, .. } = inquiry;
    if is_absent && cases.is_empty() {
        reach.insert(0, subject.absence());
    }
    Ok(Answer { subject, cases, reach, failures })
}

impl Inquiry<'_> {
    fn note(&mut self, what: &str, outcome: Result<String, String>) {
        match outcome {
            Ok(reach) => self.reach.extend(Some(reach).filter(|reach| !reach.is_empty())),
            Err(why) => self.failures.push(format!("{what} could not be read: {why}.")),
        }
    }

    fn read_saved(&mut self, cases: &mut Cases, notes: &mut EventNotes) -> Result<(), Failure> {
        self.sources.pods.iter().for_each(|pod| remains::add_pod(cases, pod));
        for path in &self.sources.pod_files {
            let (mut read, mut has_it) = (0, !matches!(cases.subject.target, Target::Pod(_)));
            let damaged = files::pods(path, |pod| {
                remains::add_pod(cases, &pod);
                read += 1;
                has_it |= matches!(&cases.subject.target, Target::Pod(name) if *name == pod.name);
                // The living are the victim's neighbours, whose priorities Prometheus lacks.
                self.sources.pods.extend(
                    (!pod.is_finished() && self.sources.prometheus.is_some()).then_some(pod),
                );
            })?;
            self.reach.push(format!(
                "{} has {}{}. Each shows its own end, and the last exit of each container.",
                path.display(),
                count(read, "pod"),
                if has_it { "" } else { ", and none of that name" }
            ));
            self.failures.extend((damaged > 0).then(|| {
                format!("{} of {} could not be read.", count(damaged, "line"), path.display())
            }));
        }
        for path in &self.sources.event_files {
            let events = files::events(path)?;
            events.iter().for_each(|event| notes.add(cases, event));
            let oldest = events
                .iter()
                .filter_map(|event| event.time())
                .min()
                .map(|time| format!(", back to {} UTC", date(time)));
            self.reach.push(format!(
                "{} has {}{}.",
                path.display(),
                count(events.len(), "Event"),
                oldest.unwrap_or_default()
            ));
        }
        for directory in &self.sources.recordings {
            let mut damage = Vec::new();
            let span = recording::add(
                cases,
                &Recording::open(directory).map_err(Failure::input)?,
                &mut damage,
            );
            self.failures.extend(damage.iter().map(ToString::to_string));
            self.reach.extend(span.map(|span| span.map(date)).map(|[first, last]| {
                format!("The recording in {} runs from {first} to {last} UTC.", directory.display())
            }));
            self.failures.extend(
                span.is_none()
                    .then(|| format!("The recording in {} has no sample.", directory.display())),
            );
        }
        Ok(())
    }

    fn ask_cluster(&mut self, cases: &mut Cases, notes: &mut EventNotes) {
        let Some(cluster) = self.sources.cluster else { return };
        let pods = cluster::add_pods(cluster, cases).map_err(words);
        self.is_absent = pods == Ok(false);
        self.note("The cluster's Pods", pods.map(|_| "The cluster's Pods show a death until the pod is deleted, and only the last exit of each container.".to_owned()));
        let events = cluster::add_events(cluster, cases, notes).map_err(words);
        let oldest = notes
            .oldest
            .map(|time| format!(" The oldest is of {} UTC.", date(time)))
            .unwrap_or_default();
        self.note(
            "The cluster's Events",
            events.map(|()| format!("The cluster's Events usually last an hour.{oldest}")),
        );
        if cases.iter_mut().any(|case| case.death.cause.is_oom() || case.exit_code == Some(137)) {
            let outcome = cluster::add_system_ooms(cluster, cases, notes).map_err(words);
            self.note("The nodes' Events", outcome.map(|()| String::new()));
        }
    }

    fn ask_agents(&mut self, cases: &mut Cases) {
        let mut answers = Vec::from_iter(
            self.sources.agents.iter().map(|agent| ("The agent".to_owned(), agent.deaths())),
        );
        if let Some(cluster) = self.sources.cluster {
            let mut newest = Vec::from_iter(cases.iter_mut().filter_map(|case| {
                Some((std::cmp::Reverse(case.death.time), case.death.node.clone()?))
            }));
            newest.sort();
            let mut nodes =
                BTreeSet::from_iter(newest.into_iter().take(LOOKED_INTO).map(|(_, node)| node));
            nodes.extend(if let Target::Node(name) = &cases.subject.target {
                Some(name.clone())
            } else {
                None
            });
            answers.extend(nodes.iter().filter_map(|node| {
                Some((format!("The agent on {node}"), cluster::agents_deaths(cluster, node)?))
            }));
        }
        for (who, answer) in answers {
            let reach = answer.map(|DeathList { since, deaths }| {
                deaths.into_iter().for_each(|death| cases.add(recording::case(death)));
                format!("{who} knows of deaths since {} UTC.", since.map(date).unwrap_or_default())
            });
            self.note(&who, reach.map_err(|error| error.to_string()));
        }
    }

    fn search_prometheus(&mut self, cases: &mut Cases) {
        let Some(fleet) = &self.sources.prometheus else { return };
        let (session, until) =
            (fleet.session(), cases.window.until.min(Timestamp::now()).as_second());
        let since = if cases.window.since == Timestamp::MIN {
            until - SEARCHED
        } else {
            cases.window.since.as_second().clamp(0, until)
        };
        let outcome =
            Search { session: &session, narrowing: fleet.narrowing(), since, until }.add(cases);
        let from = date(Timestamp::from_second(since).unwrap_or_default());
        self.failures.extend(
            session
                .into_warnings()
                .into_iter()
                .map(|warning| format!("Prometheus's answer is partial: {warning}")),
        );
        self.failures.extend(matches!(outcome, Ok((_, true))).then(|| format!("Prometheus has more deaths than the newest {}. Name a namespace or an owner, or give a shorter --since.", search::MOST)));
        let reach = outcome.map_err(|error| error.to_string()).and_then(|(has_series, _)| match has_series {
            true => Ok(format!("Prometheus was searched back to {from} UTC. --since goes further.")),
            false => Err(format!("it has no series of kube-state-metrics, or of an agent that watches pods, since {from} UTC; check --since, --match and any tenant header")),
        });
        self.note("Prometheus", reach);
    }

    fn look_into(&mut self, cases: &mut Vec<Case>) {
        if let Some(fleet) = &self.sources.prometheus {
            let outcome = Search {
                session: &fleet.session(),
                narrowing: fleet.narrowing(),
                since: 0,
                until: 0,
            }
            .add_signals(cases);
            self.note(
                "The kubelets' counts of evictions",
                outcome.map(|()| String::new()).map_err(|error| error.to_string()),
            );
        }
        cases.retain(|case| !(case.is_unconfirmed && case.is_bare_eviction));
        let chosen = BTreeSet::from_iter(
            stories(cases)
                .into_iter()
                .map(|story| story[0])
                .take(LOOKED_INTO)
                .chain(0..LOOKED_INTO),
        );
        let (mut asked, mut is_prometheus_up) =
            (BTreeMap::new(), self.sources.prometheus.is_some());
        for (index, case) in cases.iter_mut().enumerate() {
            let is_chosen = chosen.contains(&index);
            let mut exported = None;
            let is_for_want =
                case.death.cause == DeathCause::NodePressure || case.death.cause.is_oom();
            if is_for_want && case.death.scene.is_none() && is_prometheus_up {
                match is_chosen.then(|| self.add_hour(case)) {
                    None => case.gaps.push("Prometheus was not asked about this one. Name the pod to have it looked into.".to_owned()),
                    Some(Ok(settings)) => exported = settings,
                    Some(Err(why)) => {
                        self.failures.push(format!("Prometheus gave no figures for the node of {}: {why}.", case.death.pod()));
                        is_prometheus_up = false;
                    }
                }
            }
            if case.death.cause == DeathCause::NodePressure && case.death.threshold_kind.is_none() {
                self.add_threshold(
                    case,
                    exported.unwrap_or_default(),
                    is_chosen.then_some(&mut asked),
                );
            }
        }
    }

    fn add_hour(&self, case: &mut Case) -> Result<Option<NodeSettings>, QueryError> {
        let (Some(fleet), Some(node), Some(time)) =
            (&self.sources.prometheus, &case.death.node, case.death.time)
        else {
            return Ok(None);
        };
        let session = fleet.session();
        let list = fleet.nodes(Grid::between(time.as_second() - 3600, time.as_second(), 60))?;
        let scraped = list.named(node).cloned().unwrap_or(ScrapedNode::unscraped(node));
        let hour = Hour::fetch(fleet, &session, &scraped, time.as_second())?;
        let neighbours = self
            .sources
            .cluster
            .and_then(|cluster| cluster::pods_on(cluster, node).ok())
            .unwrap_or_default();
        let saved = self.sources.pods.iter().filter(|pod| pod.node.as_ref() == Some(node));
        let known =
            Vec::from_iter(saved.cloned().chain(neighbours).chain(case.pod.as_deref().cloned()));
        hour.explain(case, &known)?;
        Ok(Some(hour.settings))
    }

    /// The user's settings come first, then those of the time, and then those that the node has now.
    fn add_threshold(
        &self,
        case: &mut Case,
        mut settings: NodeSettings,
        asked: Option<&mut BTreeMap<String, Result<NodeSettings, String>>>,
    ) {
        match (&self.sources.policy, self.sources.cluster.zip(case.death.node.clone()).zip(asked)) {
            (Some(policy), _) => {
                (settings.thresholds, settings.origin) = (policy.thresholds(None), "as given")
            }
            _ if !settings.thresholds.is_empty() => {}
            (None, Some(((cluster, node), asked))) => {
                match asked.entry(node).or_insert_with_key(|node| cluster::settings(cluster, node))
                {
                    Ok(now) => settings = now.clone(),
                    Err(why) => {
                        return case
                            .gaps
                            .push(format!("The kubelet's settings could not be read: {why}."));
                    }
                }
            }
            (None, None) => return,
        }
        threshold::identify(case, &settings);
    }
}
