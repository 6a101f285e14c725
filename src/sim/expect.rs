//! A scenario's expectations, judged as the events go by.

use std::ops::RangeInclusive;

use evictcast_signals::{Condition, Signal};

use super::scenario::workload::Workload;
use super::scenario::{file, one_of};
use crate::report::run::event::{Event, Kind};
use crate::report::run::{Run, Verdict};
use crate::text::{amount, clock, span_of};
use crate::yaml::{At, Fault};

const LIMIT_LABELS: [&str; 3] =
    ["emptydirfs.limit", "ephemeralpodfs.limit", "ephemeralcontainerfs.limit"];
/// How many events a verdict lists.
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
    /// Each victim so far, by its name and its workload's.
    Victims {
        wanted: Vec<String>,
        seen: Vec<(String, String)>,
    },
    Lowest(Signal, RangeInclusive<i64>),
    FailedPods(i64),
    /// The warnings that are up, by when each went up. They stand still at the first harm.
    Lead {
        wanted: i64,
        warnings: Vec<(Signal, i64)>,
        harm: Option<(Kind, Signal, i64)>,
    },
}

#[derive(Clone, Debug)]
struct Filter {
    kind: Kind,
    pod: Option<String>,
    signal: Option<&'static str>,
    condition: Option<&'static str>,
    status: Option<&'static str>,
    window: RangeInclusive<i64>,
}

impl Expectation {
    /// Whatever could never match is refused, so that no expectation passes by a slip.
    pub fn resolve(own: &At<file::Expectation>, workloads: &[Workload]) -> Result<Self, Fault> {
        let (least, most) = (own.count.or(own.at_least), own.count.or(own.at_most));
        let bounds = (least.is_some() || most.is_some())
            .then(|| least.map_or(0, |n| n.0)..=most.map_or(i64::MAX, |n| n.0));
        let is_filtered = [
            own.pod.is_some(),
            own.signal.is_some(),
            own.condition.is_some(),
            own.status.is_some(),
        ]
        .contains(&true)
            || own.after.or(own.before).is_some();
        let events = |kind, wanted| {
            let filter = Filter::resolve(kind, own, workloads)?;
            Ok::<_, Fault>(Check::Events {
                filter,
                wanted,
                count: 0,
                within: Vec::new(),
                outside: Vec::new(),
            })
        };
        let check = match (own.event, own.never, &own.victims, &own.lowest, own.failed_pods, bounds)
        {
            (None, None, None, None, None, None) if !is_filtered && let Some(lead) = own.lead => {
                Check::Lead { wanted: lead.0, warnings: Vec::new(), harm: None }
            }
            _ if own.lead.is_some() => {
                return Err(own.fault("lead takes no other key; write it as {lead: 5m}"));
            }
            (Some(kind), None, None, None, None, bounds) => {
                events(kind, bounds.unwrap_or(1..=i64::MAX))?
            }
            (None, Some(kind), None, None, None, None) => events(kind, 0..=0)?,
            (None, None, Some(names), None, None, None) if !is_filtered => {
                let wanted =
                    names.iter().map(|name| pod_name(name, workloads)).collect::<Result<_, _>>()?;
                Check::Victims { wanted, seen: Vec::new() }
            }
            (None, None, None, Some(name), None, Some(bounds)) if !is_filtered => {
                Check::Lowest(*one_of(name, Signal::ALL, |signal| signal.name())?, bounds)
            }
            (None, None, None, None, Some(count), None) if !is_filtered => {
                Check::FailedPods(count.0)
            }
            _ => {
                return Err(own.fault(
                    "write one of: event, with any filters and counts; never, with any filters; victims; \
                     lowest, with at-least or at-most; lead; failed-pods",
                ));
            }
        };
        Ok(Self { line: own.line(), check })
    }

    pub fn observe(&mut self, event: &Event) {
        match &mut self.check {
            Check::Events { filter, count, within, outside, .. } if filter.matches(event) => {
                let is_within = filter.window.contains(&event.at);
                *count += i64::from(is_within);
                let times = if is_within { within } else { outside };
                times.extend((times.len() < SHOWN).then_some(event.at));
            }
            Check::Victims { wanted, seen }
                if event.kind == Kind::Evicted && seen.len() < wanted.len() + SHOWN =>
            {
                seen.extend(event.pod.clone().zip(event.workload.clone()));
            }
            Check::Lead { warnings, harm: harm @ None, .. } => {
                let Some(signal) = event.signal.and_then(Signal::named) else { return };
                match event.kind {
                    Kind::Warning => warnings.push((signal, event.at)),
                    Kind::AllClear => warnings.retain(|(own, _)| *own != signal),
                    Kind::Evicted | Kind::DiskFull => *harm = Some((event.kind, signal, event.at)),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub fn verdict(&self, run: &Run) -> Verdict {
        let times =
            |times: &[i64]| times.iter().map(|&at| clock(at)).collect::<Vec<_>>().join(", ");
        let victims = |names: Vec<&str>| {
            format!(
                "victims: {}",
                if names.is_empty() { "none".to_owned() } else { names.join(", ") }
            )
        };
        let (expected, actual, passed) = match &self.check {
            Check::Events { filter, wanted, count, within, outside } => {
                let actual = match (count, outside.as_slice()) {
                    (0, []) => "none".to_owned(),
                    (0, _) => format!("none then, but at {}", times(outside)),
                    _ => format!("{count}, from {}", times(within)),
                };
                (
                    format!("{} {}", range(wanted, |n| n.to_string()), filter.describe()),
                    actual,
                    wanted.contains(count),
                )
            }
            Check::Victims { wanted, seen } => (
                victims(wanted.iter().map(String::as_str).collect()),
                victims(seen.iter().map(|(pod, _)| pod.as_str()).collect()),
                wanted.len() == seen.len()
                    && wanted.iter().zip(seen).all(|(name, (pod, own))| name == pod || name == own),
            ),
            Check::Lowest(signal, wanted) => {
                let (lowest, show) =
                    (run.summary.lowest.get(signal.name()), |n| amount(signal.resource(), n));
                let actual = lowest.map_or("not observed".to_owned(), |&lowest| show(lowest));
                (
                    format!("lowest {signal}: {}", range(wanted, show)),
                    actual,
                    lowest.is_some_and(|lowest| wanted.contains(lowest)),
                )
            }
            Check::FailedPods(wanted) => {
                let left = run.summary.failed_pods;
                (format!("{wanted} Failed pods at the end"), left.to_string(), left == *wanted)
            }
            Check::Lead { wanted, warnings, harm } => {
                let (actual, lead) = match *harm {
                    None => ("no eviction and no full disk".to_owned(), None),
                    Some((kind, signal, at)) => {
                        let own =
                            warnings.iter().find(|(own, _)| own.resource() == signal.resource());
                        let lead = own.map(|(_, since)| at - since);
                        let notice = lead.map_or("no warning".to_owned(), span_of);
                        (format!("{notice} before {kind} at {}", clock(at)), lead)
                    }
                };
                (
                    format!("a warning at least {} ahead", span_of(*wanted)),
                    actual,
                    lead >= Some(*wanted),
                )
            }
        };
        Verdict { line: self.line, expected, actual, passed }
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
fn pod_name(name: &At<String>, workloads: &[Workload]) -> Result<String, Fault> {
    let stem = name
        .rsplit_once('-')
        .filter(|(_, number)| number.parse::<u32>().is_ok())
        .map(|(stem, _)| stem);
    if !workloads.iter().any(|workload| Some(workload.name.as_str()) == stem) {
        one_of(name, workloads, |workload| &workload.name)?;
    }
    Ok(name.value.clone())
}

impl Filter {
    fn resolve(
        kind: Kind,
        own: &At<file::Expectation>,
        workloads: &[Workload],
    ) -> Result<Self, Fault> {
        let (has_pod, has_signal, statuses) = kind.fields();
        let has_condition = matches!(kind, Kind::Condition | Kind::Taint);
        let keys = [
            ("pod", &own.pod, has_pod),
            ("signal", &own.signal, has_signal),
            ("condition", &own.condition, has_condition),
            ("status", &own.status, !statuses.is_empty()),
        ];
        if let Some((key, Some(value), _)) =
            keys.into_iter().find(|(_, value, applies)| value.is_some() && !applies)
        {
            return Err(value.fault(format!("{kind} events have no {key}; remove it")));
        }
        let pick = |name: &Option<At<String>>, names: &[&'static str]| {
            let exact =
                |name: &At<String>| names.iter().find(|known| known.eq_ignore_ascii_case(name));
            name.as_ref()
                .map(|name| exact(name).map_or_else(|| one_of(name, names, |n| n), Ok).copied())
                .transpose()
        };
        let signals: Vec<_> =
            Signal::ALL.iter().map(|signal| signal.name()).chain(LIMIT_LABELS).collect();
        let conditions: Vec<_> = Condition::ALL.iter().map(|condition| condition.name()).collect();
        let window = own.after.unwrap_or_default().0..=own.before.map_or(i64::MAX, |time| time.0);
        if window.is_empty() {
            return Err(own.fault("after is later than before; swap them"));
        }
        Ok(Self {
            kind,
            pod: own.pod.as_ref().map(|name| pod_name(name, workloads)).transpose()?,
            signal: pick(&own.signal, &signals)?,
            condition: pick(&own.condition, &conditions)?,
            status: pick(&own.status, statuses)?,
            window,
        })
    }

    fn matches(&self, event: &Event) -> bool {
        let labels = [
            (self.signal, event.signal),
            (self.condition, event.condition),
            (self.status, event.status),
        ];
        event.kind == self.kind
            && (self.pod.is_none() || self.pod == event.pod || self.pod == event.workload)
            && labels.iter().all(|(wanted, actual)| wanted.is_none() || wanted == actual)
    }

    fn describe(&self) -> String {
        let (after, before) = (*self.window.start(), *self.window.end());
        let mut words = vec![self.kind.to_string()];
        words.extend(
            [self.pod.as_deref(), self.signal, self.condition, self.status]
                .into_iter()
                .flatten()
                .map(str::to_owned),
        );
        words.extend((after > 0).then(|| format!("after {}", clock(after))));
        words.extend((before < i64::MAX).then(|| format!("before {}", clock(before))));
        words.join(" ")
    }
}
