//! `pods` for a terminal: the verdict, victim and cause, the order, and pods near their own limits.

use evictcast_signals::{Quantity, Resource};

use super::{Lineup, qos_name};
use crate::pods::advice::Advice;
use crate::pods::growth::{Fastest, Growth};
use crate::pods::order::{Row, freed};
use crate::report::snapshot::threshold_kind;
use crate::report::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell, paint};
use crate::text::{bytes, clean, count, ordinal, span};

impl Lineup<'_> {
    pub fn text(&self) -> String {
        let mut sections = vec![
            self.verdict() + "\n",
            self.victim_and_cause(),
            self.table(),
            self.advice.map(|advice| self.advice_text(&advice)).unwrap_or_default(),
            self.limits(),
            self.notes.iter().map(|note| paint(DIM, note) + "\n").collect(),
        ];
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    fn verdict(&self) -> String {
        let signal = self.order.signal;
        let subject = match self.summary.node.as_str() {
            "" => signal.to_string(),
            node => format!("{node}: {signal}"),
        };
        let Some(shortfall) = self.order.shortfall else {
            return paint(
                CAUTION,
                match self.summary.sample.get(signal).reason() {
                    Some(why) => format!("{subject} is not observed: {why}."),
                    None => format!(
                        "{subject} has no known threshold, and without one it evicts nothing."
                    ),
                },
            );
        };
        let state = shortfall.state;
        let gap = self.amount(state.headroom.unwrap_or_default().saturating_abs());
        let level = self.amount(state.level.unwrap_or_default());
        let line = format!("its {} threshold of {level}", threshold_kind(&state.threshold));
        match shortfall.is_crossed {
            true => {
                let wanted = self.amount(shortfall.amount);
                paint(
                    BAD,
                    format!("{subject} is {gap} below {line}. The kubelet must free {wanted}."),
                )
            }
            false => {
                paint(GOOD, format!("{subject} is {gap} above {line}, so it evicts nothing now."))
            }
        }
    }

    fn victim_and_cause(&self) -> String {
        let Some(first) = self.rows.first().filter(|row| row.place.is_some()) else {
            return "No pod here can be evicted.\n".to_owned();
        };
        let listed = self.active(first).listed;
        let victim = format!("{listed}: {}, priority {}", self.why(first), listed.pod.priority);
        let describe = |growth: Growth, over: &dyn Fn(String) -> String| {
            let time = over(span(std::time::Duration::from_secs_f64(growth.seconds)));
            let place = self.rows.iter().find(|row| row.ranked.index == growth.index);
            let place = place
                .and_then(|row| row.place)
                .map_or("exempt".to_owned(), |place| format!("{} in line", ordinal(place)));
            format!(
                "{}: +{} {time}, {place}",
                self.pods[growth.index].listed,
                self.amount(growth.amount)
            )
        };
        let cause = match self.fastest {
            Fastest::Recent(Some(growth)) => {
                describe(growth, &|time| format!("in the last {time}"))
            }
            Fastest::Recent(None) => "no pod grew between the two summaries".to_owned(),
            Fastest::SinceStart(growth) => {
                describe(growth, &|time| format!("in the {time} since it started"))
            }
            Fastest::Unknown => "unknown".to_owned(),
        };
        format!("Evicted first    {}\nGrowing fastest  {}\n", clean(victim), clean(cause))
    }

    fn table(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let used = match self.resource() {
            Resource::Inodes => ">INODES",
            Resource::Pids => ">PROCESSES",
            _ => ">USE",
        };
        let mut table = Table::new(&[">#", "POD", used, ">REQUEST", ">PRIORITY", "QOS", "WHY"]);
        let last_taken = self.rows.iter().rposition(|row| row.is_taken);
        let is_crossed = self.order.shortfall.is_some_and(|shortfall| shortfall.is_crossed);
        for (index, row) in self.rows.iter().enumerate() {
            let listed = self.active(row).listed;
            let (style, name_style) = match row {
                Row { place: None, .. } => (DIM, DIM),
                Row { is_taken: true, .. } => (PLAIN, if is_crossed { BAD } else { CAUTION }),
                _ => (PLAIN, PLAIN),
            };
            let or_dash = |text: Option<String>| cell(style, text.unwrap_or("-".to_owned()));
            table.row([
                or_dash(row.place.map(|place| place.to_string())),
                cell(name_style, listed),
                cell(
                    style,
                    row.ranked.usage.map_or("unknown".to_owned(), |used| self.amount(used)),
                ),
                or_dash(self.has_requests().then(|| self.amount(row.ranked.request))),
                cell(style, listed.pod.priority),
                cell(style, qos_name(listed.pod.qos())),
                cell(style, self.why(row)),
            ]);
            if Some(index) == last_taken {
                table.row([cell(PLAIN, ""), cell(BOLD, format!("── {} ──", self.cut(index + 1)))]);
            }
        }
        table.render()
    }

    /// What evicting the first `taken` pods does.
    fn cut(&self, taken: usize) -> String {
        let (pods, freed) = (count(taken, "pod"), freed(&self.rows));
        let amount = match self.resource() {
            Resource::Pids => format!("{freed} or more"),
            _ => self.amount(freed),
        };
        match self.order.shortfall {
            Some(shortfall) if freed < shortfall.amount => {
                format!(
                    "every pod that can go frees only {amount}, of {} needed",
                    self.amount(shortfall.amount)
                )
            }
            Some(shortfall) if shortfall.is_crossed => {
                format!("evicting {pods} frees {amount}, which clears the threshold")
            }
            _ => format!("once the threshold is crossed, {pods} would go, freeing {amount}"),
        }
    }

    fn advice_text(&self, advice: &Advice) -> String {
        let listed = self.active(&advice.now).listed;
        let Some(place) = advice.now.place else {
            return clean(format!("{listed} is exempt, so the kubelet never evicts it.")) + "\n";
        };
        let total = self.rows.iter().filter(|row| row.place.is_some()).count();
        let risk = match self.order.shortfall {
            Some(shortfall) if advice.now.is_taken && shortfall.is_crossed => {
                ", and must go".to_owned()
            }
            Some(_) if advice.now.is_taken => ", and goes once the threshold is crossed".to_owned(),
            _ if place == 1 => String::new(),
            _ => {
                format!(", and is safe until over {} must be freed", self.amount(advice.now.ahead))
            }
        };
        let outcome = |row: Row| {
            let verdict = match (advice.now.is_taken, row.is_taken) {
                (true, false) => ", and spare it",
                (true, true) => ", which is not enough",
                (false, _) => "",
            };
            format!("would make it {}{verdict}", ordinal(row.place.unwrap_or_default()))
        };
        let resource = advice.requested.name();
        let request = match advice.request {
            Some(change) => {
                let value = Quantity::bytes(change.value);
                format!("Requesting {value} of {resource} {}.", outcome(change.row))
            }
            None if advice.requested == Resource::Pids => "PIDs cannot be requested.".to_owned(),
            None if advice.now.is_taken => format!("No request of {resource} moves it back."),
            None => format!("Requesting all the {resource} that it uses does not move it back."),
        };
        let priority = match advice.priority {
            Some(change) => format!("Priority {} {}.", change.value, outcome(change.row)),
            None => {
                "No priority moves it back, short of a system class, which exempts it.".to_owned()
            }
        };
        let headline = paint(BOLD, format!("{listed} is {} of {total}{risk}.", ordinal(place)));
        format!("{headline}\n  {request}\n  {priority}\n")
    }

    fn limits(&self) -> String {
        if self.near_limits.is_empty() {
            return String::new();
        }
        let mut table = Table::new(&["POD", "STORAGE", ">USE", ">LIMIT", ""]);
        for near in &self.near_limits {
            let (name, limit) = (near.limit.name, near.limit.limit.value());
            let part = match near.limit.label {
                "emptydirfs.limit" => format!("emptyDir {name}"),
                "ephemeralcontainerfs.limit" => format!("container {name}"),
                _ => "whole pod".to_owned(),
            };
            let state = match near.limit.usage > limit {
                true => cell(BAD, "over: evicted at the next pass"),
                false => cell(CAUTION, format!("{:.0}% used", (near.share * 100.0).floor())),
            };
            let [pod, part, used, limit] =
                [near.pod.to_string(), part, bytes(near.limit.usage), bytes(limit)]
                    .map(|text| cell(PLAIN, text));
            table.row([pod, part, used, limit, state]);
        }
        format!(
            "Near a limit of their own, which evicts with no node pressure:\n{}",
            table.render()
        )
    }
}
