//! A scenario's expectations, judged as the events go by.

use std::fmt::Display;
use std::ops::RangeInclusive;

use evictcast_formats::base::text::{amount, clock, list, or_none, span_of};
use evictcast_formats::base::yaml::{At, YamlError};
use evictcast_node::model::event::{Event, EventKind, EventSignal, EventStatus};
use evictcast_node::model::run::{ExpectationResult, Run};
use evictcast_node::pods::limits::LimitKind;
use evictcast_signals::{Condition, Signal};

use super::workload::Workload;
use super::{file, one_of};

/// How many events a result lists.
const SHOWN: usize = 5;

#[derive(Clone, Debug)]
pub struct Expectation {
    line: u64,
    check: Check,
}

#[derive(Clone, Debug)]
enum Check {
    Events {
        filter: Filter,
        wanted: RangeInclusive<i64>,
        count: i64,
        within: Vec<i64>,
        outside: Vec<i64>,
    },
    Victims {
        wanted: Vec<String>,
        seen: Vec<Victim>,
    },
    Lowest(Signal, RangeInclusive<i64>),
    FailedPods(i64),
    /// The warnings that are up, with when each went up. They are frozen at the first harm.
    Lead {
        wanted: i64,
        warnings: Vec<(Signal, i64)>,
        harm: Option<FirstHarm>,
    },
}

#[derive(Clone, Debug)]
struct Victim {
    pod: String,
    workload: String,
}

#[derive(Clone, Copy, Debug)]
struct FirstHarm {
    kind: EventKind,
    signal: Signal,
    at: i64,
}

#[derive(Clone, Debug)]
struct Filter {
    kind: EventKind,
    pod: Option<String>,
    signal: Option<EventSignal>,
    condition: Option<Condition>,
    status: Option<EventStatus>,
    window: RangeInclusive<i64>,
}

impl Expectation {
    /// Refuses a filter that could never match, so that a typo cannot make `never` pass.
    pub fn resolve(
        entry: &At<file::Expectation>,
        workloads: &[Workload],
    ) -> Result<Self, YamlError> {
        let least = entry.count.or(entry.at_least);
        let most = entry.count.or(entry.at_most);
        let bounds = (least.is_some() || most.is_some())
            .then(|| least.map_or(0, |n| n.0)..=most.map_or(i64::MAX, |n| n.0));
        let is_filtered = [
            entry.pod.is_some(),
            entry.signal.is_some(),
            entry.condition.is_some(),
            entry.status.is_some(),
        ]
        .contains(&true)
            || entry.after.or(entry.before).is_some();
        let events = |kind, wanted| {
            let filter = Filter::resolve(kind, entry, workloads)?;
            Ok::<_, YamlError>(Check::Events {
                filter,
                wanted,
                count: 0,
                within: Vec::new(),
                outside: Vec::new(),
            })
        };
        let fields = (
            entry.event,
            entry.never,
            &entry.victims,
            &entry.lowest,
            entry.failed_pods,
            bounds,
        );
        if let Some(lead) = entry.lead {
            if is_filtered || !matches!(fields, (None, None, None, None, None, None)) {
                return Err(entry.fault("lead takes no other key; write it as {lead: 5m}"));
            }
            let check = Check::Lead {
                wanted: lead.0,
                warnings: Vec::new(),
                harm: None,
            };
            return Ok(Self {
                line: entry.line(),
                check,
            });
        }
        let check = match fields {
            (Some(kind), None, None, None, None, bounds) => {
                events(kind, bounds.unwrap_or(1..=i64::MAX))?
            }
            (None, Some(kind), None, None, None, None) => events(kind, 0..=0)?,
            (None, None, Some(names), None, None, None) if !is_filtered => {
                let wanted = names
                    .iter()
                    .map(|name| pod_name(name, workloads))
                    .collect::<Result<_, _>>()?;
                Check::Victims {
                    wanted,
                    seen: Vec::new(),
                }
            }
            (None, None, None, Some(name), None, Some(bounds)) if !is_filtered => {
                Check::Lowest(*one_of(name, Signal::ALL, |signal| signal.name())?, bounds)
            }
            (None, None, None, None, Some(count), None) if !is_filtered => {
                Check::FailedPods(count.0)
            }
            _ => {
                return Err(entry.fault(
                    "write one of: event, with any filters and counts; never, with any filters; \
                     victims; lowest, with at-least or at-most; lead; failed-pods",
                ));
            }
        };
        Ok(Self {
            line: entry.line(),
            check,
        })
    }

    pub fn observe(&mut self, event: &Event) {
        match &mut self.check {
            Check::Events {
                filter,
                count,
                within,
                outside,
                ..
            } if filter.matches(event) => {
                let is_within = filter.window.contains(&event.at);
                if is_within {
                    *count += 1;
                }
                let times = if is_within { within } else { outside };
                if times.len() < SHOWN {
                    times.push(event.at);
                }
            }
            Check::Victims { wanted, seen }
                if event.kind == EventKind::Evicted && seen.len() < wanted.len() + SHOWN =>
            {
                if let Some(pod) = &event.pod
                    && let Some(workload) = &event.workload
                {
                    seen.push(Victim {
                        pod: pod.clone(),
                        workload: workload.clone(),
                    });
                }
            }
            Check::Lead {
                warnings,
                harm: harm @ None,
                ..
            } => {
                let Some(EventSignal::Node(signal)) = event.signal else {
                    return;
                };
                match event.kind {
                    EventKind::Warning => warnings.push((signal, event.at)),
                    EventKind::AllClear => warnings.retain(|(warned, _)| *warned != signal),
                    EventKind::Evicted | EventKind::DiskFull => {
                        *harm = Some(FirstHarm {
                            kind: event.kind,
                            signal,
                            at: event.at,
                        });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub fn result(&self, run: &Run) -> ExpectationResult {
        let times = |times: &[i64]| list(times.iter().map(|&at| clock(at)));
        let victims = |names: Vec<&str>| format!("victims: {}", or_none(list(names)));
        let (expected, actual, passed) = match &self.check {
            Check::Events {
                filter,
                wanted,
                count,
                within,
                outside,
            } => {
                let actual = match (count, outside.as_slice()) {
                    (0, []) => "none".to_owned(),
                    (0, _) => format!("none then, but at {}", times(outside)),
                    _ => format!("{count}, from {}", times(within)),
                };
                let expected =
                    format!("{} {}", range(wanted, |n| n.to_string()), filter.describe());
                (expected, actual, wanted.contains(count))
            }
            Check::Victims { wanted, seen } => (
                victims(wanted.iter().map(String::as_str).collect()),
                victims(seen.iter().map(|victim| victim.pod.as_str()).collect()),
                wanted.len() == seen.len()
                    && wanted
                        .iter()
                        .zip(seen)
                        .all(|(name, victim)| *name == victim.pod || *name == victim.workload),
            ),
            Check::Lowest(signal, wanted) => {
                let lowest = run.summary.lowest.get(signal);
                let show = |n| amount(signal.resource(), n);
                let actual = lowest.map_or("not observed".to_owned(), |&lowest| show(lowest));
                let expected = format!("lowest {signal}: {}", range(wanted, show));
                (
                    expected,
                    actual,
                    lowest.is_some_and(|lowest| wanted.contains(lowest)),
                )
            }
            Check::FailedPods(wanted) => {
                let left = run.summary.failed_pods;
                (
                    format!("{wanted} Failed pods at the end"),
                    left.to_string(),
                    left == *wanted,
                )
            }
            Check::Lead {
                wanted,
                warnings,
                harm,
            } => {
                let (actual, lead) = match *harm {
                    None => ("no eviction and no full disk".to_owned(), None),
                    Some(FirstHarm { kind, signal, at }) => {
                        let warning = warnings
                            .iter()
                            .find(|(warned, _)| warned.resource() == signal.resource());
                        let lead = warning.map(|(_, since)| at - since);
                        let notice = lead.map_or("no warning".to_owned(), span_of);
                        (format!("{notice} before {kind} at {}", clock(at)), lead)
                    }
                };
                let expected = format!("a warning at least {} ahead", span_of(*wanted));
                (expected, actual, lead >= Some(*wanted))
            }
        };
        ExpectationResult {
            line: self.line,
            expected,
            actual,
            passed,
        }
    }
}

fn range(range: &RangeInclusive<i64>, show: impl Fn(i64) -> String) -> String {
    match (*range.start(), *range.end()) {
        (least, most) if least == most => show(least),
        (least, i64::MAX) => format!("at least {}", show(least)),
        (0, most) => format!("at most {}", show(most)),
        (least, most) => format!("{} to {}", show(least), show(most)),
    }
}

/// A workload's name, or that of one of its pods, such as `web-2`.
fn pod_name(name: &At<String>, workloads: &[Workload]) -> Result<String, YamlError> {
    let numbered = name
        .rsplit_once('-')
        .filter(|(_, number)| number.parse::<u32>().is_ok());
    let stem = numbered.map(|(stem, _)| stem);
    if !workloads
        .iter()
        .any(|workload| Some(workload.name.as_str()) == stem)
    {
        one_of(name, workloads, |workload| &workload.name)?;
    }
    Ok(name.value.clone())
}

/// The choice that the user named, in any letter case.
fn pick<T: Copy + Display>(
    name: &Option<At<String>>,
    choices: &[T],
) -> Result<Option<T>, YamlError> {
    let Some(name) = name else { return Ok(None) };
    let named: Vec<_> = choices
        .iter()
        .map(|choice| (choice.to_string(), *choice))
        .collect();
    let found = named
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    Ok(Some(
        found
            .map_or_else(|| one_of(name, &named, |(known, _)| known), Ok)?
            .1,
    ))
}

impl Filter {
    fn resolve(
        kind: EventKind,
        entry: &At<file::Expectation>,
        workloads: &[Workload],
    ) -> Result<Self, YamlError> {
        let statuses = kind.statuses();
        let has_condition = matches!(kind, EventKind::Condition | EventKind::Taint);
        let keys = [
            ("pod", &entry.pod, kind.names_pod()),
            ("signal", &entry.signal, kind.names_signal()),
            ("condition", &entry.condition, has_condition),
            ("status", &entry.status, !statuses.is_empty()),
        ];
        if let Some((key, Some(value), _)) = keys
            .into_iter()
            .find(|(_, value, applies)| value.is_some() && !applies)
        {
            return Err(value.fault(format!("{kind} events have no {key}; remove it")));
        }
        let signals = Signal::ALL.iter().copied().map(EventSignal::Node);
        let signals: Vec<_> = signals
            .chain(LimitKind::ALL.map(EventSignal::Limit))
            .collect();
        let window =
            entry.after.unwrap_or_default().0..=entry.before.map_or(i64::MAX, |time| time.0);
        if window.is_empty() {
            return Err(entry.fault("after is later than before; swap them"));
        }
        Ok(Self {
            kind,
            pod: entry
                .pod
                .as_ref()
                .map(|name| pod_name(name, workloads))
                .transpose()?,
            signal: pick(&entry.signal, &signals)?,
            condition: pick(&entry.condition, Condition::ALL)?,
            status: pick(&entry.status, statuses)?,
            window,
        })
    }

    fn matches(&self, event: &Event) -> bool {
        event.kind == self.kind
            && (self.pod.is_none() || self.pod == event.pod || self.pod == event.workload)
            && (self.signal.is_none() || self.signal == event.signal)
            && (self.condition.is_none() || self.condition == event.condition)
            && (self.status.is_none() || self.status == event.status)
    }

    fn describe(&self) -> String {
        let after = *self.window.start();
        let before = *self.window.end();
        let mut words = vec![self.kind.to_string()];
        words.extend(self.pod.clone());
        if let Some(signal) = self.signal {
            words.push(signal.to_string());
        }
        if let Some(condition) = self.condition {
            words.push(condition.to_string());
        }
        if let Some(status) = self.status {
            words.push(status.to_string());
        }
        if after > 0 {
            words.push(format!("after {}", clock(after)));
        }
        if before < i64::MAX {
            words.push(format!("before {}", clock(before)));
        }
        words.join(" ")
    }
}
