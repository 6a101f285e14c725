//! Lays out `why`'s answer, for a terminal and for the page that is sent to a pod's owner.

use evictcast_formats::base::text::count;
use evictcast_node::advice::Remedy;
use evictcast_report::document::{Document, Field, HeadingLevel, Medium};
use evictcast_report::table::{BOLD, CAUTION, DIM, PLAIN};

use super::case::Case;
use super::explain::explain;
use super::stories::{Story, stories};
use crate::why::{Answer, chart};

/// How many stories get their whole explanation, and how many are named at all.
#[derive(Clone, Copy)]
struct Room {
    in_full: usize,
    listed: usize,
}

/// About two screens.
const TERMINAL: Room = Room {
    in_full: 5,
    listed: 40,
};
/// With a chart each, these keep the page small enough to attach.
const PAGE: Room = Room {
    in_full: 50,
    listed: 50,
};

impl Answer {
    pub fn text(&self) -> String {
        self.document(TERMINAL).text()
    }

    pub fn html(&self) -> String {
        self.document(PAGE)
            .html(&format!("Deaths {}", self.subject))
    }

    fn document(&self, room: Room) -> Document {
        let covered = self.coverage.sources();
        let gaps = &self.coverage.gaps;
        let stories = stories(&self.cases);
        let mut document = Document::default();
        if stories.is_empty() {
            document.line(BOLD, self.nothing_found());
        }
        for story in stories.iter().take(room.in_full) {
            let case = &self.cases[story.newest()];
            add_in_full(document.section(), case, story.tally(&self.cases));
        }
        if stories.len() > room.in_full {
            self.add_briefly(
                document.section(),
                &stories[room.in_full..],
                room.listed - room.in_full,
            );
        }

        document.section().lines(CAUTION, gaps);
        if stories.is_empty() {
            document.section().lines(PLAIN, covered);
        } else {
            document.only_in(Medium::Page).lines(DIM, covered);
        }
        document
    }

    fn nothing_found(&self) -> String {
        let subject = &self.subject;
        if !self.is_covered {
            format!("UNKNOWN: no source covers what happened {subject}.")
        } else if self.coverage.gaps.is_empty() {
            format!("No death was found {subject}.")
        } else {
            format!(
                "UNKNOWN: the sources cover only part of what happened {subject}. In that part \
                 they show nothing."
            )
        }
    }

    fn add_briefly(&self, document: &mut Document, stories: &[Story], most: usize) {
        for story in stories.iter().take(most) {
            let mut line = explain(&self.cases[story.newest()]).headline;
            if story.deaths() > 1 {
                line += &format!(" So it went for {} more.", story.deaths() - 1);
            }
            document.line(PLAIN, line);
        }
        let mut hint = "Name a pod for its whole story.".to_owned();
        let unlisted: usize = stories.iter().skip(most).map(Story::deaths).sum();
        if unlisted > 0 {
            hint += &format!(
                " --output json also has {}.",
                count(unlisted, "older death")
            );
        }
        document.line(DIM, hint);
    }
}

fn add_in_full(document: &mut Document, case: &Case, tally: Option<String>) {
    let explanation = explain(case);
    document
        .lines(PLAIN, tally)
        .heading(HeadingLevel::Section, &explanation.headline);
    chart::add(document, case);

    let advice = explanation.advice.iter().map(Remedy::to_string).collect();
    let evidence = explanation
        .evidence
        .iter()
        .map(|evidence| format!("From {}: {}", evidence.source.title(), evidence.statement));
    document.section().fields(vec![
        Field {
            label: "Cause",
            style: PLAIN,
            sentences: explanation.cause,
        },
        Field {
            label: "Why this pod",
            style: PLAIN,
            sentences: explanation.why_this_pod,
        },
        Field {
            label: "What to change",
            style: PLAIN,
            sentences: advice,
        },
        Field {
            label: "Not known",
            style: PLAIN,
            sentences: explanation.unknown,
        },
        Field {
            label: "Evidence",
            style: DIM,
            sentences: evidence.collect(),
        },
    ]);
}
