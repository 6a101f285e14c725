//! `why`: finds deaths in whatever sources there are, and explains each as far as they allow.
//!
//! The [`sources`] give each death as a case with evidence, and `look_into` adds what its node was
//! doing. `explain` puts one case into words, and `document` lays out the answer.

mod answer;
mod case;
mod chart;
mod document;
mod evidence;
mod explain;
mod look_into;
mod node_finder;
pub mod sources;
mod stories;
pub mod subject;
pub mod timeline;

pub use answer::Answer;
use case::Cases;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::window::Window;
use jiff::{SignedDuration, Timestamp};
pub use sources::Sources;
use subject::{Subject, Target};

use crate::coverage::{Coverage, Covered, Extent};

/// The time that is asked about.
#[derive(Clone, Copy)]
pub enum Period {
    /// What the user gave. Either end may be open.
    Given(Window),
    /// What stands in for that when every pod is asked about.
    LastDay,
}

impl Period {
    fn window(self) -> Window {
        match self {
            Self::Given(window) => window,
            Self::LastDay => Window {
                since: Timestamp::now() - SignedDuration::from_hours(24),
                ..Window::ALL_TIME
            },
        }
    }
}

pub fn run(mut subject: Subject, period: Period, mut sources: Sources) -> Result<Answer, Failure> {
    let window = period.window();
    let mut cases = Cases::new(subject.clone(), window);
    let mut coverage = sources.gather(&mut cases)?;

    // The files were searched for both readings of a name such as `jobs/export`. A server is asked
    // about the second only if it knows nothing of the first.
    if cases.is_empty()
        && !coverage.reaches_into(window)
        && let Some(pod) = subject.as_pod()
    {
        let mut other_cases = Cases::new(pod.clone(), window);
        let other_coverage = sources.servers().gather(&mut other_cases)?;
        if !other_cases.is_empty() || other_coverage.reaches_into(window) {
            subject = pod;
            cases = other_cases;
            coverage = other_coverage;
        }
    }

    let mut cases = cases.into_sorted();
    look_into::run(&sources, &subject, &mut cases, &mut coverage);
    let has_found_named_pod = matches!(subject.target, Target::Pod(_)) && !cases.is_empty();
    if !has_found_named_pod && let Some(asked) = asked_time(period, &coverage, sources.is_live()) {
        coverage.add_missing_times(asked);
    }
    if !cases.is_empty() {
        coverage.forget_absence();
    }
    match period {
        Period::Given(window) if window == Window::ALL_TIME => {}
        Period::Given(_) => coverage.add(Covered::OnlyGivenTimes, Extent::Nothing),
        Period::LastDay => coverage.add(Covered::OnlyLastDay, Extent::Nothing),
    }
    Ok(Answer {
        is_covered: !cases.is_empty() || coverage.reaches_into(window),
        subject,
        cases,
        coverage,
    })
}

/// The time that the user expects an answer for. An end that was left open goes as far as the
/// sources do, and a live source should reach the present.
fn asked_time(period: Period, coverage: &Coverage, is_live: bool) -> Option<Window> {
    let covered = coverage.span()?;
    let mut asked = period.window();
    if matches!(period, Period::LastDay) || asked.since == Timestamp::MIN {
        asked.since = asked.since.max(covered.since);
    }
    if asked.until == Timestamp::MAX && !is_live {
        asked.until = covered.until;
    }
    asked.until = asked.until.min(Timestamp::now());
    Some(asked)
}
