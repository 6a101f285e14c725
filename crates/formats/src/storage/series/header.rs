//! What each column of a series holds, going by its title.

use std::collections::BTreeMap;

use evictcast_signals::{Signal, closest};

use super::number::Unit;
use super::quoted;
use crate::base::text::list;

const TIME_TITLES: [&str; 6] = ["time", "timestamp", "datetime", "date", "seconds", "t"];
/// How many unused columns a note names.
const NAMED: usize = 5;

pub(super) struct Header {
    /// One column, or a date and a time of day.
    pub time: Vec<usize>,
    /// The unit that the time's title gives, in lower case.
    pub time_unit: String,
    pub pairs: Vec<Pair>,
    pub notes: Vec<String>,
}

pub(super) struct Pair {
    pub signal: Signal,
    pub available: Column,
    pub capacity: Column,
}

pub(super) struct Column {
    pub index: usize,
    pub name: String,
    /// The unit that its title gives, for values that have none.
    pub unit: Option<Unit>,
}

/// A title as it is compared, so that `Memory Available` is `memory.available`.
fn folded(title: &str) -> String {
    title
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Splits `memory.available (GiB)` into its name and its unit.
fn split_unit(title: &str) -> (&str, &str) {
    let parts = title
        .strip_suffix([')', ']'])
        .and_then(|rest| rest.rsplit_once(['(', '[']));
    let bare_percent = if title.contains('%') { "%" } else { "" };
    parts.map_or((title, bare_percent), |(name, unit)| (name, unit.trim()))
}

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Figure {
    signal: Signal,
    is_capacity: bool,
}

/// Why a line is no header.
pub(super) struct NotAHeader {
    /// How many of its titles were understood. The line with the most was meant as the header.
    pub likeness: usize,
    pub message: String,
}

fn meaning(title: &str) -> Option<Figure> {
    // Unless told otherwise, Grafana gives a column the name and the labels of its series.
    if let Some((_, labels)) = title.split_once("signal=") {
        let signal = Signal::named(
            labels
                .trim_start_matches('"')
                .split(['"', ',', '}'])
                .next()?,
        )?;
        let is_capacity = title.contains("evictcast_signal_capacity_");
        return (is_capacity || title.contains("evictcast_signal_available_")).then_some(Figure {
            signal,
            is_capacity,
        });
    }
    let title = folded(title);
    let stem = title.strip_suffix("capacity");
    let is_named = |signal: &&Signal| folded(signal.name()) == stem.unwrap_or(&title);
    Signal::ALL.iter().find(is_named).map(|&signal| Figure {
        signal,
        is_capacity: stem.is_some(),
    })
}

fn name(signal: Signal, is_capacity: bool) -> String {
    format!("{signal}{}", if is_capacity { ".capacity" } else { "" })
}

impl Header {
    pub(super) fn of<'a>(titles: impl Iterator<Item = &'a str>) -> Result<Self, NotAHeader> {
        let mut times = BTreeMap::new();
        let mut columns = BTreeMap::new();
        let mut unused = Vec::new();
        let mut fault = None;
        for (index, title) in titles.enumerate().filter(|(_, title)| !title.is_empty()) {
            let (stem, unit) = split_unit(title);
            if let Some(known) = TIME_TITLES.into_iter().find(|known| *known == folded(stem)) {
                times.entry(known).or_insert((index, unit));
            } else if let Some(figure) = meaning(stem) {
                let name = name(figure.signal, figure.is_capacity);
                let column = Column {
                    index,
                    name: name.clone(),
                    unit: Unit::named(unit),
                };
                if column.unit.is_none() && !unit.is_empty() {
                    let unit = quoted(unit);
                    fault = Some(format!(
                        "{name}: {unit} is no unit; write one such as GiB, or none"
                    ));
                } else if columns.insert(figure, column).is_some() {
                    fault = Some(format!("two columns hold {name}; keep one node in a file"));
                }
            } else {
                unused.push(title);
            }
        }

        let likeness = times.len() + columns.len();
        let wrong = |message| NotAHeader { likeness, message };
        if let Some(fault) =
            fault.or_else(|| unused.iter().take(100).find_map(|title| misspelt(title)))
        {
            return Err(wrong(fault));
        }
        let mut pairs = Vec::new();
        for &signal in Signal::ALL {
            let available = columns.remove(&Figure {
                signal,
                is_capacity: false,
            });
            let capacity = columns.remove(&Figure {
                signal,
                is_capacity: true,
            });
            match (available, capacity) {
                (None, None) => {}
                (Some(available), Some(capacity)) => {
                    pairs.push(Pair {
                        signal,
                        available,
                        capacity,
                    });
                }
                (Some(column), None) | (None, Some(column)) => {
                    let missing = name(signal, column.name == signal.name());
                    let why = format!("{} needs a column {missing} beside it", column.name);
                    return Err(wrong(why));
                }
            }
        }
        let Some(&(index, unit)) = TIME_TITLES.iter().find_map(|title| times.get(title)) else {
            return Err(wrong(
                "no column is named time; add one, of seconds or of dates".to_owned(),
            ));
        };
        if pairs.is_empty() {
            let advice = renaming(&unused).unwrap_or_else(|| format!("use {}", list(Signal::ALL)));
            return Err(wrong(format!("no column is named for a signal; {advice}")));
        }
        let date = times
            .get("date")
            .map(|(date, _)| *date)
            .filter(|date| *date != index);
        let mut notes = Vec::new();
        if !unused.is_empty() {
            let named = list(unused.iter().take(NAMED).map(|title| quoted(title)));
            let more = if unused.len() > NAMED {
                " and more"
            } else {
                ""
            };
            notes.push(format!(
                "Left out, as no signal has such a name: {named}{more}."
            ));
        }
        Ok(Self {
            time: date.into_iter().chain([index]).collect(),
            time_unit: unit.to_lowercase(),
            pairs,
            notes,
        })
    }

    /// Takes the units from a row that holds nothing else, as instruments write under their header.
    /// Says whether it was such a row.
    pub(crate) fn take_units<'a>(&mut self, cell: impl Fn(usize) -> &'a str) -> bool {
        let cell = |index| cell(index).trim_matches(['(', ')', '[', ']']);
        let columns = || {
            self.pairs
                .iter()
                .flat_map(|pair| [&pair.available, &pair.capacity])
        };
        let units = || {
            columns()
                .map(|column| cell(column.index))
                .filter(|text| !text.is_empty())
        };
        if units().next().is_none() || !units().all(|text| Unit::named(text).is_some()) {
            return false;
        }
        for column in self
            .pairs
            .iter_mut()
            .flat_map(|pair| [&mut pair.available, &mut pair.capacity])
        {
            column.unit = Unit::named(cell(column.index)).or(column.unit);
        }
        if let Some(unit) = self
            .time
            .last()
            .map(|index| cell(*index))
            .filter(|unit| !unit.is_empty())
        {
            self.time_unit = unit.to_lowercase();
        }
        true
    }

    /// The columns that are read.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = usize> {
        let amounts = self
            .pairs
            .iter()
            .flat_map(|pair| [pair.available.index, pair.capacity.index]);
        self.time.iter().copied().chain(amounts)
    }
}

/// For the export of a stock dashboard's memory panel, which has none of the kubelet's own figures.
fn renaming(titles: &[&str]) -> Option<String> {
    let with = |word: &str| {
        let is_it = |title: &str| {
            let title = folded(title);
            (title.starts_with("ram") || title.starts_with("mem")) && title.contains(word)
        };
        titles.iter().find(|title| is_it(title))
    };
    let total = with("total")?;
    let available = with("avail").or_else(|| with("free"))?;
    Some(format!(
        "rename {} to memory.available, and {} to memory.available.capacity. The result is then \
         only near the truth, since the kubelet counts the inactive page cache as available, and \
         not the active",
        quoted(available),
        quoted(total)
    ))
}

/// A misspelt signal is an error. Leaving its column out would give a false all-clear.
fn misspelt(title: &str) -> Option<String> {
    let names: Vec<_> = Signal::ALL
        .iter()
        .flat_map(|&signal| [name(signal, false), name(signal, true)])
        .collect();
    // No signal's name is nearly this long, and a long title is slow to compare.
    if title.len() >= 100 {
        return None;
    }
    let meant = closest(title, names.iter().map(String::as_str))?;
    Some(format!(
        "{} is not a signal; did you mean {meant}?",
        quoted(title)
    ))
}
