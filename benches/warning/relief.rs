//! Scores the controller: the evictions that it prevents and the pods that it moves for nothing,
//! beside a rule that evicts at a fixed share of use.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::event::EventKind;
use evictcast_node::model::run::Run;
use evictcast_node::relief::shortage::NodeShortage;
use evictcast_node::relief::timing::Timing;
use evictcast_signals::{
    Engine, Key, Layers, Layout, Observation, Origin, Policy, Reading, Resource, Sample, Signal,
    Version,
};
use evictcast_simulator::scenario::{Scenario, ScenarioText};
use jiff::Timestamp;
use serde_json::Value;

use crate::corpus::{Case, DAY, HOUR, MINUTE};
use crate::real::Trace;
use crate::{Verdict, heading};

/// A pod's default grace period, in seconds.
const TIME_TO_STOP: i64 = 30;
/// On a trace, a move is of use only against a crossing that comes this soon after it.
const REACH: i64 = 4 * HOUR;
/// The fixed rule evicts the largest pod, and then waits this long.
const COOLDOWN: i64 = MINUTE;
/// The fixed rule is played again after each move, so it is followed only this far.
const MOST_MOVES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    Controller,
    /// In percent of the capacity.
    FixedUse(i64),
    /// Moves once less than this is left above the threshold, in thousandths of the capacity.
    Margin(i64),
}

/// Disks evict at 85% here, so the lower rule is the fairer one for them.
const RULES: [Rule; 3] = [Rule::Controller, Rule::FixedUse(90), Rule::FixedUse(80)];

/// The traces' thresholds lie within their ranges, which are far below any fixed share. These rules
/// know the threshold, and so are the fair baselines there.
const MARGINS: [Rule; 2] = [Rule::Margin(10), Rule::Margin(30)];

impl Rule {
    fn name(self) -> String {
        match self {
            Self::Controller => "The controller".to_owned(),
            Self::FixedUse(percent) => format!("Evict at {percent}% of use"),
            Self::Margin(share) => format!("Evict within {}% of the threshold", share / 10),
        }
    }
}

fn is_over(percent: i64, seen: Observation) -> bool {
    (seen.capacity - seen.available) * 100 >= seen.capacity * percent
}

#[derive(Default)]
struct Tally {
    gradual: usize,
    gradual_prevented: usize,
    sudden: usize,
    sudden_prevented: usize,
    /// Of other pods than the culprit, or where no eviction would have come.
    needless_in_incidents: usize,
    healthy: usize,
    healthy_with_moves: usize,
    healthy_moves: usize,
}

/// Every pod gets a controller, so that it can be moved. The batch jobs are Jobs.
fn scenario_of(case: &Case) -> Scenario {
    let mut written = case.scenario.clone();
    for pod in written["pods"].as_array_mut().unwrap() {
        let is_job = pod["name"].as_str().unwrap().contains("-job");
        pod["controller"] = Value::from(if is_job { "job" } else { "deployment" });
    }
    let text = ScenarioText {
        label: case.name.clone(),
        bytes: written.to_string().into_bytes(),
    };
    Scenario::load(&text, &Overrides::default()).unwrap()
}

fn first_harm(run: &Run) -> Option<i64> {
    let harms = [
        EventKind::Evicted,
        EventKind::OomKilled,
        EventKind::DiskFull,
    ];
    let found = run.events.iter().find(|event| harms.contains(&event.kind));
    found.map(|event| event.at)
}

/// Gives the run, and the workloads of the pods that were moved.
fn play(mut scenario: Scenario, rule: Rule) -> (Run, Vec<String>) {
    let Rule::FixedUse(percent) = rule else {
        scenario.set_controller(true);
        let run = evictcast_simulator::play(&scenario, |_| {});
        let moves = run.events.iter().filter(|it| it.kind == EventKind::Moved);
        let moved = moves.filter_map(|event| event.workload.clone()).collect();
        return (run, moved);
    };
    // To this node, a pod that moves away is one that is deleted.
    let mut moved = Vec::new();
    let mut not_before = 0;
    loop {
        let mut next = None;
        let run = evictcast_simulator::play(&scenario, |step| {
            if next.is_none() && step.at >= not_before {
                next = largest_pod_of_full_resource(step, percent).map(|pod| (step.at, pod));
            }
        });
        let is_it = |pod: &str, name: &str| pod == name || pod.starts_with(&format!("{name}-"));
        let Some((at, pod)) = next.filter(|_| moved.len() < MOST_MOVES) else {
            return (run, moved);
        };
        let mut workloads = scenario.workloads.iter_mut();
        let workload = workloads.find(|it| is_it(&pod, &it.name)).unwrap();
        workload.delete_at = Some(at + 1);
        moved.push(workload.name.clone());
        not_before = at + COOLDOWN;
    }
}

fn largest_pod_of_full_resource(step: &evictcast_simulator::Step, percent: i64) -> Option<String> {
    let is_full = |signal: &&Signal| {
        let seen = step.sample.observation(**signal);
        **signal != Signal::AllocatableMemory && seen.is_some_and(|seen| is_over(percent, seen))
    };
    let resource: Resource = Signal::ALL.iter().find(is_full)?.resource();
    let uses = step.pods().filter_map(|pod| {
        let (_, amount) = pod.amounts.into_iter().find(|(of, _)| *of == resource)?;
        (amount > 0).then_some((amount, pod.name))
    });
    Some(uses.max()?.1.to_owned())
}

pub(crate) fn simulated(cases: &[Case]) -> Vec<Verdict> {
    let mut tallies: BTreeMap<Rule, Tally> = BTreeMap::new();
    for case in cases {
        let mut scenario = scenario_of(case);
        let harm = first_harm(&evictcast_simulator::play(&scenario, |_| {}));
        match (case.onset, harm) {
            (None, None) => {}
            (Some(onset), Some(harm)) if onset < harm => scenario.duration = harm + HOUR,
            // The incident came to nothing, or other harm came first.
            _ => continue,
        }
        for rule in RULES {
            let (run, moved) = play(scenario.clone(), rule);
            let tally = tallies.entry(rule).or_default();
            let Some((onset, harm)) = case.onset.zip(harm) else {
                tally.healthy += 1;
                tally.healthy_with_moves += usize::from(!moved.is_empty());
                tally.healthy_moves += moved.len();
                continue;
            };
            let is_prevented = usize::from(first_harm(&run).is_none());
            if harm - onset >= 15 * MINUTE {
                tally.gradual += 1;
                tally.gradual_prevented += is_prevented;
            } else {
                tally.sudden += 1;
                tally.sudden_prevented += is_prevented;
            }
            tally.needless_in_incidents += moved.iter().filter(|it| *it != "culprit").count();
        }
    }

    heading(&[
        "Simulated",
        "Gradual prevented",
        "Sudden prevented",
        "Other pods moved",
        "Healthy node-weeks with a move",
        "Moves there",
    ]);
    for (rule, tally) in &tallies {
        println!(
            "| {} | {} of {} | {} of {} | {} | {} of {} | {} |",
            rule.name(),
            tally.gradual_prevented,
            tally.gradual,
            tally.sudden_prevented,
            tally.sudden,
            tally.needless_in_incidents,
            tally.healthy_with_moves,
            tally.healthy,
            tally.healthy_moves
        );
    }
    verdicts("simulated", &tallies[&Rule::Controller])
}

fn verdicts(data: &'static str, tally: &Tally) -> Vec<Verdict> {
    let Tally {
        gradual,
        gradual_prevented,
        healthy_moves,
        ..
    } = *tally;
    vec![
        (
            "90% of gradual evictions are prevented",
            format!("{gradual_prevented} of {gradual}, {data}"),
            gradual_prevented * 10 >= gradual * 9,
        ),
        (
            "No pod is moved on a healthy node",
            format!("{healthy_moves}, {data}"),
            healthy_moves == 0,
        ),
    ]
}

/// A trace has no pods, and goes on as if nothing had been moved. So its fall is taken to be one
/// pod's, and a rule gets no second move until the first has stopped counting.
fn moves_on(trace: &Trace, rule: Rule) -> Vec<i64> {
    let signal = Signal::named(&trace.signal).unwrap();
    let mut layers = Layers::new(Version::NEWEST);
    let threshold = (trace.signal.clone(), format!("{}Mi", trace.threshold));
    layers.map(Key::EvictionHard, vec![threshold], &Origin::Configz);
    let mut engine = Engine::new(&Policy::merge(&layers), Some(Layout::Single));
    let mut timing = Timing::default();
    let mut moves: Vec<i64> = Vec::new();
    for &(at, available) in &trace.rows {
        let seen = Observation {
            available: available << 20,
            capacity: trace.capacity << 20,
        };
        let is_due = if let Rule::FixedUse(percent) = rule {
            is_over(percent, seen)
        } else if let Rule::Margin(share) = rule {
            (available - trace.threshold) * 1000 < trace.capacity * share
        } else {
            let mut sample = Sample::default();
            sample.set(signal, Reading::Known(seen));
            let assessment = engine.observe(Duration::from_secs(at.unsigned_abs()), &sample);
            let shortages = NodeShortage::all(&sample, &assessment, |_| None);
            let now = Timestamp::from_second(at).unwrap();
            let needed = Duration::from_secs(TIME_TO_STOP.unsigned_abs());
            timing.note(&shortages, now);
            shortages
                .iter()
                .any(|it| timing.is_due_for(it, needed, now))
        };
        if is_due && moves.last().is_none_or(|last| at - last > REACH) {
            moves.push(at);
        }
    }
    moves
}

pub(crate) fn real(traces: &[Trace]) -> Vec<Verdict> {
    let healthy = traces.iter().filter(|trace| trace.is_healthy);
    let days = healthy.map(Trace::end).sum::<i64>() / DAY;
    heading(&[
        "Real traces",
        "Gradual prevented",
        "Sudden prevented",
        "Needless, near a threshold",
        &format!("Moves in {days} healthy days"),
    ]);
    let mut tallies: BTreeMap<Rule, Tally> = BTreeMap::new();
    for rule in RULES.into_iter().chain(MARGINS) {
        let tally = tallies.entry(rule).or_default();
        for trace in traces {
            let moves = moves_on(trace, rule);
            for (at, is_gradual) in trace.first_crossings() {
                let is_in_time = |moved: &i64| (TIME_TO_STOP..=REACH).contains(&(at - moved));
                let is_prevented = usize::from(moves.iter().any(is_in_time));
                if is_gradual {
                    tally.gradual += 1;
                    tally.gradual_prevented += is_prevented;
                } else {
                    tally.sudden += 1;
                    tally.sudden_prevented += is_prevented;
                }
            }
            let is_needless =
                |at: &&i64| trace.next_crossing(**at).is_none_or(|it| it > *at + REACH);
            if trace.is_healthy {
                tally.healthy_moves += moves.len();
            } else {
                tally.needless_in_incidents += moves.iter().filter(is_needless).count();
            }
        }
        println!(
            "| {} | {} of {} | {} of {} | {} | {} |",
            rule.name(),
            tally.gradual_prevented,
            tally.gradual,
            tally.sudden_prevented,
            tally.sudden,
            tally.needless_in_incidents,
            tally.healthy_moves
        );
    }
    verdicts("real", &tallies[&Rule::Controller])
}
