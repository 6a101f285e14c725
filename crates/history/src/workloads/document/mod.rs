//! Lays out a review: a table of many workloads, or all that is known of one.

mod one;

use evictcast_formats::base::program;
use evictcast_formats::base::text::{bytes, count, some_of};
use evictcast_report::bars::{self, Bar};
use evictcast_report::document::{Document, Figure};
use evictcast_report::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell};
use evictcast_signals::{Quantity, Resource};

use super::Review;
use super::assess::{Assessed, ContainerSize, Status, Withheld};
use super::risk::Risk;

/// What fits on a screen.
const MOST_ROWS: usize = 25;
const MOST_CHARTED: usize = 8;
/// So many of the workloads that could not be judged are named.
const MOST_NAMED: usize = 3;
const AWAITS_ROLLOUT: &str = "The newest pod has other sizes than the template, as before a \
    rollout. The template was judged, so the present pods may be at more risk.";

impl Review {
    pub fn title(&self) -> String {
        match (&self.workloads[..], &self.namespace) {
            ([only], _) if self.is_of_one => only.running.workload.to_string(),
            (_, Some(namespace)) => format!("Workloads in {namespace}"),
            (_, None) => "Workloads".to_owned(),
        }
    }

    /// A terminal gets a screenful, and a report gets every row.
    pub fn document(&self, is_report: bool) -> Document {
        let mut document = Document::default();
        if self.is_of_one {
            for assessed in &self.workloads {
                one::add(&mut document, assessed, self.has_prometheus());
            }
        } else {
            self.add_table(
                &mut document,
                if is_report { usize::MAX } else { MOST_ROWS },
            );
        }
        document.section().lines(DIM, &self.gaps);
        document
    }

    pub(super) fn name_of(&self, assessed: &Assessed) -> String {
        let workload = &assessed.running.workload;
        match self.namespace {
            Some(_) => format!("{} {}", workload.kind, workload.name),
            None => workload.to_string(),
        }
    }

    fn with_status(&self, status: Status) -> impl Iterator<Item = &Assessed> {
        self.workloads
            .iter()
            .filter(move |it| it.status() == status)
    }

    fn add_conclusion(&self, document: &mut Document) {
        let all = count(self.workloads.len(), "workload");
        let unjudged = self.with_status(Status::Unknown).count();
        match self.with_status(Status::AtRisk).count() {
            0 if unjudged == 0 => document.conclusion(GOOD, format!("0 of {all} are at risk.")),
            0 => document.conclusion(
                CAUTION,
                format!("UNKNOWN: {unjudged} of {all} could not be judged. No risk was found."),
            ),
            1 => document.conclusion(BOLD, format!("1 of {all} is at risk.")),
            some => document.conclusion(BOLD, format!("{some} of {all} are at risk.")),
        };
    }

    /// What a pod of each of the first workloads requests, beside what it has used.
    fn add_chart(&self, document: &mut Document, workloads: &[&Assessed]) {
        let mut rows = Vec::new();
        for assessed in workloads.iter().take(MOST_CHARTED) {
            let sizes = || {
                assessed
                    .sizes
                    .iter()
                    .filter(|it| it.resource == Resource::Memory)
            };
            let peaks: Vec<i64> = sizes().filter_map(|it| Some(it.past?.peak)).collect();
            if !peaks.is_empty() {
                let bar = |class, verb, value| Bar {
                    class,
                    value,
                    text: format!("{verb} {}", bytes(value)),
                };
                let request = sizes()
                    .filter_map(|it| it.now.request)
                    .fold(0, i64::saturating_add);
                let peak = peaks.into_iter().fold(0, i64::saturating_add);
                let class = if peak > request { "hard" } else { "running" };
                rows.push((
                    self.name_of(assessed),
                    vec![bar("dim", "requests", request), bar(class, "peak", peak)],
                ));
            }
        }
        if !rows.is_empty() {
            let key = [(
                "dim",
                "The memory of one pod, with its containers added up.",
            )];
            document
                .figure(bars::figure(&rows))
                .figure(Figure::key(key));
        }
    }

    fn add_table(&self, document: &mut Document, most: usize) {
        if self.workloads.is_empty() {
            let place = self
                .namespace
                .as_ref()
                .map_or("The cluster".to_owned(), |it| format!("The namespace {it}"));
            document.conclusion(
                BOLD,
                format!("{place} has no workload. Check -n and --context."),
            );
            return;
        }
        let rows: Vec<&Assessed> = self
            .with_status(Status::AtRisk)
            .chain(self.with_status(Status::Oversized))
            .collect();
        self.add_conclusion(document);
        self.add_chart(document, &rows);
        document.section();
        let mut table = Table::of_phrases(&["WORKLOAD", "RISK", "CHANGE"]);
        for assessed in rows.iter().take(most) {
            let has_deaths = assessed.risks.iter().any(|risk| risk.deaths() > 0);
            let style = if has_deaths { BAD } else { PLAIN };
            let changes = assessed.changes(self.has_prometheus());
            let risks = assessed.risk_phrases();
            // A long row would wrap, so what does not fit goes on the rows below.
            for line in 0..risks.len().max(changes.len()) {
                let name = if line == 0 {
                    self.name_of(assessed)
                } else {
                    String::new()
                };
                let of = |phrases: &[String]| phrases.get(line).cloned().unwrap_or_default();
                table.row([
                    cell(PLAIN, name),
                    cell(style, of(&risks)),
                    cell(PLAIN, of(&changes)),
                ]);
            }
        }
        document.table(table);
        if rows.len() > most {
            document.line(
                DIM,
                format!(
                    "And {} more, which --output json and --report list.",
                    rows.len() - most
                ),
            );
        }

        match self.with_status(Status::Sound).count() {
            0 => {}
            1 => _ = document.line(GOOD, "1 workload is sound."),
            sound => _ = document.line(GOOD, format!("{sound} workloads are sound.")),
        }
        let unknown: Vec<String> = self
            .with_status(Status::Unknown)
            .map(|it| self.name_of(it))
            .collect();
        if !unknown.is_empty() {
            let words = format!(
                "{} could not be judged without a history: {}.",
                count(unknown.len(), "workload"),
                some_of(&unknown, MOST_NAMED)
            );
            document.line(CAUTION, words);
        }

        document.section().lines(CAUTION, self.hindrances(most));
        let all = self.workloads.iter();
        let behind = all.filter(|it| it.running.awaits_rollout);
        let behind: Vec<String> = behind.map(|it| self.name_of(it)).collect();
        if !behind.is_empty() {
            document.line(
                CAUTION,
                format!("{}: {AWAITS_ROLLOUT}", some_of(&behind, MOST_NAMED)),
            );
        }
        if rows.iter().any(|it| it.has_proposal()) {
            let prices = || rows.iter().map(|it| it.price());
            let price = prices().filter(|it| *it > 0).fold(0, i64::saturating_add);
            let saving = -prices().filter(|it| *it < 0).fold(0, i64::saturating_add);
            let mut hint = format!("In all, these changes request {}", price_words(price));
            if saving > 0 {
                hint += &format!(", and give back {}", bytes(saving));
            }
            hint += &format!(
                ". --patch prints them. `{} workloads KIND/NAME` gives the figures.",
                program::name()
            );
            document.line(PLAIN, hint);
        }
    }
}

fn price_words(price: i64) -> String {
    match price {
        0 => "no more memory".to_owned(),
        1.. => format!("{} more memory", bytes(price)),
        _ => format!("{} less memory", bytes(-price)),
    }
}

/// Joins phrases with semicolons, into lines that fit a column.
fn packed(phrases: impl IntoIterator<Item = String>) -> Vec<String> {
    const WIDTH: usize = 48;

    let mut lines: Vec<String> = Vec::new();
    for phrase in phrases {
        match lines.last_mut() {
            Some(last) if last.len() + phrase.len() + 2 <= WIDTH => *last += &format!("; {phrase}"),
            _ => lines.push(phrase),
        }
    }
    lines
}

/// As in "request 1Gi, not 512Mi".
fn change_words(what: &str, new: Option<i64>, now: Option<i64>) -> Option<String> {
    let words = format!("{what} {}", Quantity::bytes(new.filter(|_| new != now)?));
    Some(match now {
        Some(now) => format!("{words}, not {}", Quantity::bytes(now)),
        None => words,
    })
}

impl ContainerSize {
    fn phrases(&self) -> Vec<String> {
        let storage = if self.resource == Resource::Memory {
            ""
        } else {
            "storage "
        };
        let Self { now, new, .. } = self;
        let changes = match self.withheld {
            Some(Withheld::Leak) => return vec!["find the leak".to_owned()],
            Some(Withheld::NoRoom) => {
                return vec![format!(
                    "use less {}, or get larger nodes",
                    self.resource.name()
                )];
            }
            _ if new.request == new.limit && now.request == now.limit => [
                change_words(
                    &format!("{storage}request and limit"),
                    new.request,
                    now.request,
                ),
                None,
            ],
            _ => [
                change_words(&format!("{storage}request"), new.request, now.request),
                change_words(&format!("{storage}limit"), new.limit, now.limit),
            ],
        };
        changes.into_iter().flatten().collect()
    }
}

impl Assessed {
    fn risk_phrases(&self) -> Vec<String> {
        if self.risks.is_empty() {
            return vec!["none; it requests far more than it uses".to_owned()];
        }
        packed(self.risks.iter().map(Risk::to_string))
    }

    fn changes(&self, has_prometheus: bool) -> Vec<String> {
        let has_several = self.running.spec.containers.len() > 1;
        let mut phrases = Vec::new();
        for size in &self.sizes {
            for phrase in size.phrases() {
                phrases.push(if has_several {
                    format!("{}: {phrase}", size.container)
                } else {
                    phrase
                });
            }
        }
        for volume in &self.volumes {
            let what = match self.volumes.len() {
                1 => "sizeLimit".to_owned(),
                _ => format!("{}: sizeLimit", volume.name),
            };
            phrases.extend(change_words(&what, volume.proposed, Some(volume.limit)));
        }
        if phrases.is_empty() && !self.risks.is_empty() {
            phrases.push(self.without_size(has_prometheus));
        }
        packed(phrases)
    }

    /// What to do about a risk that no size answers.
    fn without_size(&self, has_prometheus: bool) -> String {
        let is_short = |size: &ContainerSize| {
            size.resource == Resource::Memory && size.past.is_none_or(|it| !it.is_enough_to_size())
        };
        if self
            .sizes
            .iter()
            .any(|it| it.withheld == Some(Withheld::SetForWholePod))
        {
            "change the sizes of the pod as a whole".to_owned()
        } else if self.risks.iter().any(|risk| risk.deaths() > 0) {
            let workload = &self.running.workload;
            let kind = workload.kind.to_lowercase();
            format!(
                "see `why -n {} {kind}/{}`",
                workload.namespace, workload.name
            )
        } else if !has_prometheus {
            "a size needs Prometheus".to_owned()
        } else if self.sizes.iter().any(is_short) {
            "a size needs more history".to_owned()
        } else {
            "no size would help".to_owned()
        }
    }

    /// Who else has a say in its sizes.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes: Vec<String> = self.hindrances().iter().map(ToString::to_string).collect();
        if let Some(autoscaler) = self
            .running
            .autoscaler
            .as_ref()
            .filter(|_| !self.has_proposal())
        {
            notes.push(format!(
                "VerticalPodAutoscaler {} sets its memory.",
                autoscaler.name
            ));
        }
        if self.running.awaits_rollout {
            notes.push(AWAITS_ROLLOUT.to_owned());
        }
        if let Some(range) = &self.defaults_from {
            notes.push(format!(
                "LimitRange {range} gives it the sizes that its template lacks."
            ));
        }
        if self
            .sizes
            .iter()
            .any(|it| it.withheld == Some(Withheld::SetForWholePod))
        {
            notes.push(
                "Its memory is set for the pod as a whole, so its containers get no proposal."
                    .to_owned(),
            );
        }
        notes
    }
}
