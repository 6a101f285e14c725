//! Lays out `why`'s answer: for a terminal, for a pod's owner, and for a team's meeting.

mod chart;
mod story;
mod summary;

use std::cmp::Reverse;

use evictcast_formats::base::text::count;
use evictcast_report::document::{Document, HeadingLevel};
use evictcast_report::table::{BOLD, CAUTION, DIM, PLAIN};

use super::Answer;
use super::incidents::{Story, stories};

/// How much of the answer is laid out.
#[derive(Clone, Copy)]
pub enum Detail {
    /// About two screens.
    Terminal { with_evidence: bool },
    /// Its charts keep it small enough to attach. A page has the evidence folded away.
    Report,
}

impl Detail {
    /// How many stories get their whole explanation.
    fn in_full(self, has_summary: bool) -> usize {
        match (self, has_summary) {
            (Self::Terminal { .. }, true) => 3,
            (Self::Terminal { .. }, false) => 5,
            (Self::Report, _) => 8,
        }
    }

    /// How many more stories get a line, and how many rows a table has.
    fn listed(self) -> usize {
        match self {
            Self::Terminal { .. } => 10,
            Self::Report => 50,
        }
    }
}

impl Answer {
    pub fn title(&self) -> String {
        let mut title = format!("Deaths {}", self.subject);
        if let Some(period) = self.period {
            title += &format!(
                ", {} to {}",
                period.since.strftime("%F"),
                period.until.strftime("%F")
            );
        }
        title
    }

    pub fn document(&self, detail: Detail) -> Document {
        let mut stories = stories(&self.incidents, &self.cases);
        let mut document = Document::default();
        if self.has_summary() {
            summary::add(&mut document, self, detail);
            let losses = |story: &Story| {
                story
                    .deaths()
                    .filter(|it| self.cases[*it].is_loss())
                    .count()
            };
            let is_stopped = |story: &Story| self.cases[story.newest().lead].stop.is_some();
            stories.sort_by_cached_key(|story| (is_stopped(story), Reverse(losses(story))));
        }
        let node_kills = self.node_kills.iter().take(detail.listed());
        document.section().lines(BOLD, node_kills);
        let has_found_nothing = stories.is_empty() && self.node_kills.is_empty();
        if has_found_nothing {
            document.conclusion(BOLD, self.nothing_found());
        }

        let in_full = stories.len().min(detail.in_full(self.has_summary()));
        for (index, story) in stories[..in_full].iter().enumerate() {
            let is_the_answer = index == 0 && !self.has_summary();
            story::add_in_full(
                document.section(),
                story,
                &self.cases,
                detail,
                is_the_answer,
            );
        }
        if stories.len() > in_full {
            self.add_briefly(document.section(), &stories[in_full..], detail);
        }

        document.section().lines(CAUTION, &self.coverage.gaps);
        if has_found_nothing {
            document.section().lines(PLAIN, self.coverage.sources());
        } else if matches!(
            detail,
            Detail::Report
                | Detail::Terminal {
                    with_evidence: true
                }
        ) {
            document.section().lines(DIM, self.coverage.sources());
        }
        document
    }

    fn nothing_found(&self) -> String {
        let subject = &self.subject;
        if !self.is_covered {
            format!("UNKNOWN: no source covers what happened {subject}.")
        } else if self.coverage.gaps.is_empty() {
            let when = if self.coverage.is_of_given_times() {
                ", in the time that you asked about"
            } else {
                ""
            };
            format!("No death was found {subject}{when}.")
        } else {
            format!(
                "UNKNOWN: the sources cover only part of what happened {subject}. In that part \
                 they show nothing."
            )
        }
    }

    fn add_briefly(&self, document: &mut Document, stories: &[Story], detail: Detail) {
        if matches!(detail, Detail::Report) {
            document.heading(HeadingLevel::Section, "The other deaths");
        }
        for story in stories.iter().take(detail.listed()) {
            document.line(PLAIN, story::in_brief(story, &self.cases));
        }
        let mut hint = "Name a pod for its whole story.".to_owned();
        let unlisted = stories.iter().skip(detail.listed());
        let unlisted = unlisted.flat_map(Story::deaths).count();
        if unlisted > 0 {
            hint += &format!(" --output json also has {}.", count(unlisted, "more death"));
        }
        document.line(DIM, hint);
    }
}
