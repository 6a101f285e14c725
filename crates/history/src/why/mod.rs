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
pub use sources::Sources;
use subject::Subject;

use crate::coverage::{Covered, Gap};

pub fn run(subject: Subject, window: Window, mut sources: Sources) -> Result<Answer, Failure> {
    let mut cases = Cases::new(subject.clone(), window);
    let mut coverage = sources.gather(&mut cases)?;
    if coverage.covered.is_empty() && cases.is_empty() {
        let gaps: Vec<String> = coverage.gaps.iter().map(Gap::to_string).collect();
        return Err(Failure::Environment(gaps.join("\n")));
    }

    let mut cases = cases.into_sorted();
    look_into::run(&sources, &mut cases, &mut coverage);
    if !cases.is_empty() {
        coverage
            .covered
            .retain(|covered| !matches!(covered, Covered::NoPodOf(_)));
    }
    Ok(Answer {
        subject,
        cases,
        coverage,
    })
}
