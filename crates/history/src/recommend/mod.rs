//! `recommend`: settings from a pool's own history.

mod draft;
pub mod history;
mod pool;
pub mod proposal;
pub(crate) mod report;
mod rules;
pub mod sources;
mod trial;

use history::LoadHistory;
use proposal::{OutputForm, Proposal};
use report::Recommendation;

use crate::coverage::Gap;

pub fn run(mut nodes: Vec<LoadHistory>, form: &OutputForm, missing: Vec<Gap>) -> Recommendation {
    for node in &mut nodes {
        form.assume_reservation(node);
    }
    let groups = pool::groups(nodes)
        .into_iter()
        .map(|group| Proposal::new(group, form))
        .collect();
    Recommendation {
        groups,
        platform: form.platform,
        missing,
    }
}
