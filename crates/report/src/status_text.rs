//! `status` for a terminal: the verdict, a row for each threshold, conditions and warnings.

use evictcast_formats::base::program;
use evictcast_formats::base::text::{amount, clean, list, sentence, span};
use evictcast_formats::terms::{reason_text, time_left, warning};
use evictcast_node::findings::{FindingId, Severity};
use evictcast_node::host::machine::Machine;
use evictcast_node::model::closest::{Closest, LOW_HEADROOM};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::{Verdict, unread_signal};
use evictcast_signals::{
    Filesystem, Forecast, Layout, Margin, Observation, Outcome, Outlook, Phase, Reading, Signal,
    Status,
};

use crate::node::notes_at;
use crate::node::{doctor_command, unknown_thresholds};
use crate::table::{
    BAD, CAUTION, Cell, DIM, GOOD, PLAIN, Table, bar, cell, join_sections, lines, paint,
};
use crate::{Verbosity, describe_kubelet, findings};

pub fn render(snapshot: &Snapshot, machine: &Machine, verbosity: Verbosity) -> String {
    let name = machine
        .name
        .as_ref()
        .map(|name| format!("{name}: "))
        .unwrap_or_default();
    let kubelet = clean(name + &describe_kubelet(&snapshot.node));
    let Cell { style, text } = headline(snapshot);
    let grace = lines(PLAIN, time_before_grace(snapshot));
    let next_step = lines(PLAIN, next_step(snapshot, machine));
    let heading = format!("{}\n{grace}{next_step}{kubelet}\n", paint(style, text));
    let mut sections = vec![
        heading,
        signals(snapshot),
        reasons(snapshot),
        conditions(snapshot),
    ];
    sections.push(findings_text(snapshot, verbosity));
    let stalls = if Verdict::of_node(snapshot) != Verdict::Thrashing
        && snapshot.node.has_running_kubelet()
    {
        snapshot.thrashing.remark()
    } else {
        None
    };
    sections.push(lines(
        DIM,
        notes_at(&snapshot.node, verbosity)
            .into_iter()
            .chain(stalls.map(sentence)),
    ));
    join_sections(sections)
}

/// Explains why the headline's time is longer than the table's.
fn time_before_grace(snapshot: &Snapshot) -> Option<String> {
    let outlook = Verdict::of_node(snapshot).outlook()?;
    let eviction = outlook.forecast?;
    let mut thresholds = snapshot.assessment.thresholds.iter();
    let soft = thresholds
        .find(|state| state.threshold.signal() == outlook.signal && !state.threshold.is_hard())?;
    let crossing = soft.crossing?;
    if crossing.expected.is_zero() || crossing.expected >= eviction.expected {
        return None;
    }
    Some(format!(
        "It crosses its soft threshold in {}, and the kubelet's grace period begins then.",
        time_left(crossing)
    ))
}

/// What to run for a node that is short, or soon will be.
fn next_step(snapshot: &Snapshot, machine: &Machine) -> Option<String> {
    let is_short = Verdict::of_node(snapshot).calls_for_relief();
    let node = machine.name.as_ref().filter(|_| is_short)?;
    Some(format!(
        "`kubectl evictcast relieve {node}` shows whether moving a pod would help."
    ))
}

/// The doctor has their fixes.
fn findings_text(snapshot: &Snapshot, verbosity: Verbosity) -> String {
    let mut text = String::new();
    for finding in &snapshot.checked.findings {
        if finding.severity > Severity::Info || verbosity == Verbosity::Verbose {
            text += &findings::headline(finding);
        }
    }
    if !text.is_empty() {
        text += &lines(
            DIM,
            [format!(
                "{} gives the fixes.",
                doctor_command(&snapshot.node)
            )],
        );
    }
    text
}

/// The first line, with no styles.
pub fn headline_text(snapshot: &Snapshot) -> String {
    headline(snapshot).text
}

pub(crate) fn headline(snapshot: &Snapshot) -> Cell {
    let place = |margin: Margin, side| {
        let signal = margin.threshold.signal();
        let kind = margin.threshold.kind();
        let gap = amount(signal.resource(), margin.headroom().saturating_abs());
        format!("{signal} is {gap} {side} its {kind} threshold")
    };
    let caution = |text: &str| cell(CAUTION, text);
    let missing = match unread_signal(&snapshot.sample, &snapshot.assessment) {
        Some((signal, why)) if snapshot.node.policy().doubt().is_none() => {
            format!("{signal} could not be read: {why}.")
        }
        _ => unknown_thresholds(&snapshot.node),
    };
    match Verdict::of_node(snapshot) {
        // As just after an eviction, or while the minimum reclaim is not yet reached.
        Verdict::Evicting(margin) if margin.headroom() > 0 => cell(
            BAD,
            format!(
                "EVICTING: the threshold was met at the last pass, though {} now.",
                place(margin, "above")
            ),
        ),
        Verdict::Evicting(margin) => cell(BAD, format!("EVICTING: {}.", place(margin, "below"))),
        Verdict::Pressure(margin) => cell(BAD, format!("PRESSURE: {}.", place(margin, "below"))),
        Verdict::Thrashing => cell(
            BAD,
            format!(
                "THRASHING: {}.",
                snapshot.thrashing.remark().unwrap_or_default()
            ),
        ),
        Verdict::Imminent(page) | Verdict::StillPaging(page) => page_headline(&page),
        Verdict::Approaching(outlook) => caution(&format!("APPROACHING: {}.", warning(&outlook))),

        Verdict::NoKubelet => caution(&format!(
            "NO KUBELET: this machine is no node. To see your cluster's nodes, run `{} nodes`.",
            program::name()
        )),
        Verdict::Unknown(_) => caution(&format!("UNKNOWN: {missing}")),
        Verdict::Exhausted(closest) => {
            cell(BAD, format!("EXHAUSTED: {}.", without_threshold(closest)))
        }
        Verdict::Reported => {
            let troubles = list(&snapshot.node.reported_troubles);
            let is_all_read = snapshot.node.policy().doubt().is_none()
                && unread_signal(&snapshot.sample, &snapshot.assessment).is_none();
            if is_all_read {
                cell(
                    BAD,
                    format!(
                        "REPORTED: the Node reports {troubles}, although no threshold is met now."
                    ),
                )
            } else {
                cell(
                    BAD,
                    format!("REPORTED: the Node reports {troubles}, and {missing}"),
                )
            }
        }
        Verdict::PassesFail => cell(
            BAD,
            "UNGUARDED: the kubelet's eviction passes fail, so nothing is ever evicted.",
        ),
        Verdict::Unguarded | Verdict::EvictionOff => {
            caution("UNGUARDED: no threshold applies, so nothing is ever evicted.")
        }
        Verdict::Close(Closest::Guarded(margin)) => {
            cell(CAUTION, format!("CLOSE: {}.", place(margin, "above")))
        }
        Verdict::Close(Closest::ThresholdUnknown { signal, seen }) => {
            let left = amount(signal.resource(), seen.available);
            caution(&format!(
                "CLOSE: {signal} has only {left} left, and {missing}"
            ))
        }
        Verdict::Close(unguarded) => {
            cell(CAUTION, format!("CLOSE: {}.", without_threshold(unguarded)))
        }
        Verdict::Misconfigured | Verdict::OverLimit | Verdict::NearLimit => {
            let mut findings = snapshot.checked.findings.iter();
            match findings.find(|finding| finding.severity >= Severity::Warning) {
                Some(worst) => caution(&format!(
                    "WARNING: no threshold is met, but `doctor` finds \
                                                 {}.",
                    worst.id.name()
                )),
                None => caution(
                    "WARNING: no threshold is met, but a pod is near a limit of its \
                                 own.",
                ),
            }
        }
        Verdict::PartlyChecked => caution(&format!(
            "PARTLY CHECKED: no threshold is met, but {missing}"
        )),
        Verdict::Fine(closest) => {
            let closest =
                closest.map(|margin| format!(" At the closest, {}.", place(margin, "above")));
            cell(
                GOOD,
                format!("OK: no threshold is met.{}", closest.unwrap_or_default()),
            )
        }
    }
}

fn without_threshold(closest: Closest) -> String {
    let signal = closest.signal();
    let left = amount(signal.resource(), closest.headroom());
    format!("{signal} has {left} left, and no threshold guards it, so nothing is evicted for it")
}

fn signals(snapshot: &Snapshot) -> String {
    // One sample shows no trend, and a column of dashes would read as an all-clear.
    let crossings = snapshot
        .assessment
        .thresholds
        .iter()
        .filter_map(|state| state.crossing);
    let fills = Signal::ALL
        .iter()
        .filter_map(|&signal| until_full(snapshot, signal));
    let has_forecast = crossings
        .chain(fills)
        .any(|forecast| !forecast.expected.is_zero());
    let mut headings = vec![
        "SIGNAL",
        ">AVAILABLE",
        ">CAPACITY",
        "THRESHOLD",
        ">HEADROOM",
        "",
    ];
    if has_forecast {
        headings.push("CROSSES IN");
    }
    headings.push("");
    let mut table = Table::new(&headings);
    for &signal in Signal::ALL
        .iter()
        .filter(|signal| is_shown(snapshot, **signal))
    {
        match snapshot.sample.get(signal) {
            Reading::Known(seen) => known_rows(&mut table, snapshot, signal, *seen, has_forecast),
            Reading::Absent(why) => {
                table.row([cell(DIM, signal), cell(DIM, format!("not observed: {why}"))]);
            }
            Reading::Unreadable(why) => table.unknown_row(signal, why),
        }
    }
    table.render()
}

/// What each forecast rests on, unless the headline has said it or a single sample is all there is.
fn reasons(snapshot: &Snapshot) -> String {
    let in_headline = Verdict::of_node(snapshot).outlook();
    let outlooks = snapshot
        .assessment
        .outlooks
        .iter()
        .filter(|outlook| in_headline != Some(**outlook) && is_shown(snapshot, outlook.signal));
    let reasons = outlooks.filter_map(|outlook| {
        Some((
            outlook.signal,
            outlook.reason.filter(|reason| reason.fallen > 0)?,
        ))
    });
    lines(
        PLAIN,
        reasons.map(|(signal, reason)| format!("{signal} {}.", reason_text(signal, reason))),
    )
}

/// Unless the layout is split, containerfs repeats other rows.
pub fn is_shown(snapshot: &Snapshot, signal: Signal) -> bool {
    signal.filesystem() != Some(Filesystem::Containerfs)
        || snapshot.node.layout == Some(Layout::Split)
}

fn until_full(snapshot: &Snapshot, signal: Signal) -> Option<Forecast> {
    snapshot
        .assessment
        .outlook(signal)
        .filter(|outlook| outlook.outcome == Outcome::Full)?
        .forecast
}

fn known_rows(
    table: &mut Table,
    snapshot: &Snapshot,
    signal: Signal,
    seen: Observation,
    has_forecast: bool,
) {
    let show = |value| amount(signal.resource(), value);
    let disk = snapshot.node.disk_of(signal);
    let on = disk
        .map(|disk| format!("on {}", disk.mount.point.display()))
        .unwrap_or_default();
    let mut lead = [
        signal.to_string(),
        show(seen.available),
        show(seen.capacity),
    ];
    let is_imminent = snapshot
        .assessment
        .outlook(signal)
        .and_then(|outlook| outlook.is_imminent);
    let mut row = |figures: [Cell; 3], crossing: Option<String>, remark: Cell| {
        let crossing = has_forecast.then(|| match crossing {
            Some(text) => cell(
                if is_imminent == Some(true) {
                    BAD
                } else {
                    CAUTION
                },
                text,
            ),
            None => cell(DIM, "-"),
        });
        let lead = std::mem::take(&mut lead).map(|text| cell(PLAIN, text));
        table.row(
            lead.into_iter()
                .chain(figures)
                .chain(crossing)
                .chain([remark]),
        );
    };

    let mut states = snapshot.assessment.thresholds_on(signal).peekable();
    if states.peek().is_none() {
        let none = if snapshot.node.policy().doubt().is_some() {
            "unknown"
        } else {
            "none"
        };
        let is_unwatched =
            signal == Signal::ImagefsBytes && snapshot.checked.has(FindingId::ImagefsUnwatched);
        let remark = if is_unwatched {
            cell(BAD, format!("UNWATCHED {on}"))
        } else {
            cell(DIM, &on)
        };
        let left = (seen.capacity > 0).then(|| seen.available as f64 / seen.capacity as f64);
        let full = until_full(snapshot, signal).map(|left| format!("full: {}", time_left(left)));
        row(
            [cell(DIM, none), cell(DIM, "-"), bar(DIM, left)],
            full,
            remark,
        );
    }
    for state in states {
        let threshold = &state.threshold;
        let left = Margin::new(state.threshold, seen).share_left();
        let level = if threshold.percent().is_some() {
            state.level
        } else {
            None
        };
        let level = level
            .map(|level| format!(" ({})", show(level)))
            .unwrap_or_default();
        let (style, remark) = match state.phase {
            Phase::Armed => (BAD, cell(BAD, format!("MET {on}").trim_end())),
            Phase::Grace(left) => (
                BAD,
                cell(
                    BAD,
                    format!("MET, evicts within {} {on}", span(left)).trim_end(),
                ),
            ),
            _ => {
                if left.is_some_and(|left| left < LOW_HEADROOM) {
                    (CAUTION, cell(DIM, &on))
                } else {
                    (GOOD, cell(DIM, &on))
                }
            }
        };
        let figures = [
            cell(PLAIN, format!("{} {threshold}{level}", threshold.kind())),
            cell(style, state.headroom.map(show).unwrap_or_default()),
            bar(style, left),
        ];
        row(figures, state.crossing.map(time_left), remark);
    }
}

fn conditions(snapshot: &Snapshot) -> String {
    let mut table = Table::new(&["CONDITION", "STATUS", ""]);
    for state in &snapshot.assessment.conditions {
        let (style, remark) = match (state.status, state.clears_in) {
            (Status::True, Some(left)) => (
                BAD,
                format!("{}; clears {} after recovery", state.message(), span(left)),
            ),
            (Status::Unknown, _) if snapshot.node.policy().doubt().is_some() => {
                (CAUTION, "the thresholds are unknown".to_owned())
            }
            (Status::Unknown, _) => (CAUTION, state.message().to_owned()),
            _ => (GOOD, state.message().to_owned()),
        };
        table.row([
            cell(PLAIN, state.condition),
            cell(style, state.status),
            cell(DIM, remark),
        ]);
    }
    table.render()
}

pub(crate) fn page_headline(page: &Outlook) -> Cell {
    if evictcast_node::model::closest::is_soon(page) {
        return cell(BAD, format!("IMMINENT: {}.", warning(page)));
    }
    let fall = if page.forecast.is_some() {
        "falls only slowly"
    } else {
        "has stopped falling"
    };
    let signal = page.signal;
    cell(
        CAUTION,
        format!(
            "WARNED: {signal} {fall}. Its alert stays on for a while, in case the fall \
                 resumes."
        ),
    )
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use evictcast_node::testing::{HostTree, node_of};
    use evictcast_signals::Engine;
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::status_json;

    /// Memory falls by 4Mi a second for this long, from 8Gi.
    fn after_falling(settings: &str, seconds: i64) -> (Engine, Snapshot) {
        let tree = Tree::with_kubelet(settings);
        let host = tree.host();
        let node = node_of(&host);
        let mut engine = Engine::new(node.policy(), node.layout);
        let read = node.measure(&host);
        let mut snapshot = Snapshot::first(node.into(), read, SystemTime::UNIX_EPOCH, &[]);
        for at in (0..=seconds).step_by(10) {
            let seen = Observation {
                available: (8192 - 4 * at) << 20,
                capacity: 8 << 30,
            };
            snapshot.sample.set(Signal::Memory, Reading::Known(seen));
            snapshot.assessment =
                engine.observe(Duration::from_secs(at.unsigned_abs()), &snapshot.sample);
        }
        (engine, snapshot)
    }

    #[test]
    fn status_says_when_a_grace_period_lies_between_the_crossing_and_the_eviction() {
        let settings = "evictionSoft: {memory.available: 1Gi}\n\
                        evictionSoftGracePeriod: {memory.available: 1m}";
        let (_, snapshot) = after_falling(settings, 1500);
        let text = render(&snapshot, &Default::default(), Verbosity::Brief);
        assert!(text.contains("leads to eviction in 6m"), "{text}");
        assert!(text.contains("its soft threshold in 4m52s"), "{text}");
    }

    #[test]
    fn status_shows_a_forecast_once_there_is_one() {
        let settings = "evictionHard: {memory.available: 1Gi}";
        let (_, first) = after_falling(settings, 0);
        assert!(!render(&first, &Default::default(), Verbosity::Brief).contains("CROSSES IN"));

        // 1168Mi are left above the threshold at the end.
        let (mut engine, mut snapshot) = after_falling(settings, 1500);
        let text = render(&snapshot, &Default::default(), Verbosity::Brief);
        let text = anstream::adapter::strip_str(&text).to_string();
        let headline = "IMMINENT: memory.available leads to eviction in 4m52s: it fell 5.9Gi in \
                        25m, at 240Mi a minute, with 1.1Gi left.\n";
        assert!(text.starts_with(headline), "{text}");
        assert!(
            text.contains("CROSSES IN") && text.contains("░  4m52s\n"),
            "{text}"
        );
        let status = status_json::render(&snapshot, &Default::default());
        let memory = &status["signals"]["memory.available"];
        assert_eq!(
            (&memory["imminent"], &memory["fall"]["cause"]),
            (&true.into(), &"steady-fall".into())
        );
        assert_eq!(
            memory["fall"]["rate"].as_f64().map(f64::round),
            Some(-4_194_304.0)
        );
        assert_eq!(memory["forecast"]["expected_seconds"], 292.0);
        assert_eq!(memory["thresholds"][0]["crossing"], memory["forecast"]);

        for at in (1510..=3300).step_by(10) {
            snapshot.assessment = engine.observe(Duration::from_secs(at), &snapshot.sample);
        }
        let text = render(&snapshot, &Default::default(), Verbosity::Brief);
        assert!(
            text.contains("WARNED: memory.available has stopped falling"),
            "{text}"
        );

        let day = Duration::from_secs(86_400);
        snapshot.assessment.outlooks[0].forecast = Some(Forecast::new(day, day, day));
        let text = render(&snapshot, &Default::default(), Verbosity::Brief);
        assert!(
            text.contains("WARNED: memory.available falls only slowly."),
            "{text}"
        );
    }
}
