//! `status` for a terminal: the verdict, a row for each threshold, conditions and warnings.

use std::time::Duration;

use anstyle::Style;
use evictcast_signals::{
    ConditionState, Filesystem, Forecast, Layout, Observation, Outcome, Phase, Reading, Signal,
    Status, ThresholdState,
};

use super::snapshot::{Snapshot, share_left, threshold_kind};
use super::table::{BAD, CAUTION, Cell, DIM, GOOD, PLAIN, Table, cell, paint};
use super::{describe_kubelet, doctor, forecast, notes};
use crate::findings::Severity;
use crate::host::machine::Machine;
use crate::text::{amount, clean, count, span};

const BAR_WIDTH: u8 = 10;
/// The share of the usable range below which headroom is shown as low.
const LOW: f64 = 0.1;
/// A page with this long to go has outlasted its cause.
const IMMINENT: Duration = Duration::from_secs(4 * 3600);

pub fn render(snapshot: &Snapshot, machine: &Machine) -> String {
    let name = machine.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let mut sections = vec![
        format!("{}\n{}\n", verdict(snapshot), clean(name + &describe_kubelet(&snapshot.node))),
        signals(snapshot),
        conditions(snapshot),
    ];
    // Only what is critical is worth its whole text here. The doctor has the rest.
    let (critical, lesser): (Vec<_>, Vec<_>) = snapshot
        .checked
        .findings
        .iter()
        .partition(|finding| finding.severity == Severity::Critical);
    sections.extend(critical.into_iter().map(doctor::finding));
    let warnings: String = lesser
        .iter()
        .filter(|own| own.severity == Severity::Warning)
        .map(|own| doctor::headline(own))
        .collect();
    let more = (!lesser.is_empty()).then(|| {
        paint(DIM, format!("`evictcast doctor` explains {}.", count(lesser.len(), "more finding")))
            + "\n"
    });
    sections.push(warnings + &more.unwrap_or_default());
    sections.push(notes(&snapshot.node).iter().map(|note| paint(DIM, note) + "\n").collect());
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn verdict(snapshot: &Snapshot) -> String {
    let states = snapshot.assessment.thresholds.iter();
    let closest = states
        .filter_map(|state| Some((state, share_left(&snapshot.sample, state)?)))
        .min_by(|(a, a_left), (b, b_left)| {
            let is_armed = |state: &ThresholdState| state.phase == Phase::Armed;
            is_armed(b).cmp(&is_armed(a)).then(a_left.total_cmp(b_left))
        });
    let is_unknown = |state: &ConditionState| state.status == Status::Unknown;
    let has_unknown = snapshot.assessment.conditions.iter().any(is_unknown);
    let pages = || snapshot.assessment.outlooks.iter().filter(|own| own.is_imminent == Some(true));
    let lingering =
        pages().find(|own| snapshot.sample.get(own.signal).observation().is_some()).map(|own| {
            let fall =
                if own.forecast.is_some() { "falls only slowly" } else { "has stopped falling" };
            paint(CAUTION, format!("WARNED: {} {fall}, and its page is still up.", own.signal))
        });
    let imminent = pages()
        .filter_map(|outlook| Some((outlook.forecast?.expected, outlook)))
        .filter(|(left, _)| *left < IMMINENT)
        .min_by_key(|(left, _)| *left)
        .map(|(_, outlook)| paint(BAD, format!("IMMINENT: {}.", forecast::sentence(outlook))))
        .or(lingering);
    let Some((state, left)) = closest else {
        return imminent.unwrap_or_else(|| match has_unknown {
            true => paint(CAUTION, "UNKNOWN: no threshold could be checked."),
            false => paint(CAUTION, "UNGUARDED: no threshold applies, so nothing is ever evicted."),
        });
    };
    let signal = state.threshold.signal();
    let gap = amount(signal.resource(), state.headroom.unwrap_or_default().saturating_abs());
    let place = |side| {
        format!("{signal} is {gap} {side} its {} threshold", threshold_kind(&state.threshold))
    };
    match state.phase {
        Phase::Armed if snapshot.node.kubelet.presence.process().is_some() => {
            paint(BAD, format!("EVICTING: {}.", place("below")))
        }
        Phase::Armed | Phase::Grace(_) => paint(BAD, format!("PRESSURE: {}.", place("below"))),
        _ if let Some(imminent) = imminent => imminent,
        _ if has_unknown => paint(CAUTION, "UNKNOWN: some thresholds could not be checked."),
        _ if left < LOW => paint(CAUTION, format!("CLOSE: {}.", place("above"))),
        _ if snapshot.checked.has_warning() => {
            paint(CAUTION, "WARNING: no threshold is met, but see below.")
        }
        _ => paint(GOOD, format!("OK: no threshold is met. At the closest, {}.", place("above"))),
    }
}

fn signals(snapshot: &Snapshot) -> String {
    // One sample shows no trend, and a column of dashes would read as an all-clear.
    let crossings = snapshot.assessment.thresholds.iter().filter_map(|state| state.crossing);
    let fills = Signal::ALL.iter().filter_map(|&signal| until_full(snapshot, signal));
    let has_forecast = crossings.chain(fills).any(|forecast| !forecast.expected.is_zero());
    let mut headings = vec!["SIGNAL", ">AVAILABLE", ">CAPACITY", "THRESHOLD", ">HEADROOM", ""];
    headings.extend(has_forecast.then_some("CROSSES IN").into_iter().chain([""]));
    let mut table = Table::new(&headings);
    for &signal in Signal::ALL {
        // Unless the layout is split, containerfs repeats other rows.
        if signal.filesystem() == Some(Filesystem::Containerfs)
            && snapshot.node.layout() != Some(Layout::Split)
        {
            continue;
        }
        match snapshot.sample.get(signal) {
            Reading::Known(seen) => known_rows(&mut table, snapshot, signal, *seen, has_forecast),
            Reading::Absent(why) => {
                table.row([cell(DIM, signal), cell(DIM, format!("not observed: {why}"))])
            }
            Reading::Unreadable(why) => {
                table.row([cell(PLAIN, signal), cell(CAUTION, format!("unknown: {why}"))])
            }
        }
    }
    table.render()
}

fn until_full(snapshot: &Snapshot, signal: Signal) -> Option<Forecast> {
    snapshot.assessment.outlook(signal).filter(|outlook| outlook.outcome == Outcome::Full)?.forecast
}

fn known_rows(
    table: &mut Table,
    snapshot: &Snapshot,
    signal: Signal,
    seen: Observation,
    has_forecast: bool,
) {
    let show = |value| amount(signal.resource(), value);
    let disk = signal.filesystem().and_then(|role| snapshot.node.disk(role).ok());
    let on = disk.map(|disk| format!("on {}", disk.mount.point.display())).unwrap_or_default();
    let mut lead = [signal.to_string(), show(seen.available), show(seen.capacity)];
    let is_imminent = snapshot.assessment.outlook(signal).and_then(|outlook| outlook.is_imminent);
    let mut row = |figures: [Cell; 3], crossing: Option<String>, remark: Cell| {
        let crossing = has_forecast.then(|| match crossing {
            Some(text) => cell(if is_imminent == Some(true) { BAD } else { CAUTION }, text),
            None => cell(DIM, "-"),
        });
        let lead = std::mem::take(&mut lead).map(|text| cell(PLAIN, text));
        table.row(
            lead.into_iter().chain(figures).chain(crossing).chain([remark]).collect::<Vec<_>>(),
        );
    };

    let mut states = snapshot.assessment.thresholds_on(signal).peekable();
    if states.peek().is_none() {
        let none = if snapshot.node.policy().doubt().is_some() { "unknown" } else { "none" };
        let is_unwatched = signal == Signal::ImagefsBytes
            && snapshot.checked.findings.iter().any(|f| f.id == "imagefs-unwatched");
        let remark =
            if is_unwatched { cell(BAD, format!("UNWATCHED {on}")) } else { cell(DIM, &on) };
        let left = (seen.capacity > 0).then(|| seen.available as f64 / seen.capacity as f64);
        let full =
            until_full(snapshot, signal).map(|left| format!("full: {}", forecast::brief(left)));
        row([cell(DIM, none), cell(DIM, "-"), bar(DIM, left)], full, remark);
    }
    for state in states {
        let (threshold, left) = (&state.threshold, share_left(&snapshot.sample, state));
        let level = state.level.filter(|_| threshold.percent().is_some());
        let level = level.map(|level| format!(" ({})", show(level))).unwrap_or_default();
        let (style, remark) = match state.phase {
            Phase::Armed => (BAD, cell(BAD, format!("MET {on}").trim_end())),
            Phase::Grace(left) => {
                (BAD, cell(BAD, format!("MET, evicts within {} {on}", span(left)).trim_end()))
            }
            _ if left.is_some_and(|left| left < LOW) => (CAUTION, cell(DIM, &on)),
            _ => (GOOD, cell(DIM, &on)),
        };
        let figures = [
            cell(PLAIN, format!("{} {threshold}{level}", threshold_kind(threshold))),
            cell(style, state.headroom.map(show).unwrap_or_default()),
            bar(style, left),
        ];
        row(figures, state.crossing.map(forecast::brief), remark);
    }
}

/// Any headroom at all shows as one block, so an empty bar means that none is left.
fn bar(style: Style, left: Option<f64>) -> Cell {
    let Some(left) = left else { return cell(style, "") };
    let is_full = |block: u8| {
        left * f64::from(BAR_WIDTH) > (f64::from(block) + 0.5) * f64::from(block.min(1))
    };
    cell(
        style,
        (0..BAR_WIDTH).map(|block| if is_full(block) { '█' } else { '░' }).collect::<String>(),
    )
}

fn conditions(snapshot: &Snapshot) -> String {
    let mut table = Table::new(&["CONDITION", "STATUS", ""]);
    for state in &snapshot.assessment.conditions {
        let (style, remark) = match (state.status, state.clears_in) {
            (Status::True, Some(left)) => {
                (BAD, format!("{}; clears {} after recovery", state.message(), span(left)))
            }
            (Status::Unknown, _) if snapshot.node.policy().doubt().is_some() => {
                (CAUTION, "the thresholds are unknown".to_owned())
            }
            (Status::Unknown, _) => (CAUTION, state.message().to_owned()),
            _ => (GOOD, state.message().to_owned()),
        };
        table.row([cell(PLAIN, state.condition), cell(style, state.status), cell(DIM, remark)]);
    }
    table.render()
}
