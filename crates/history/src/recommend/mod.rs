//! `recommend`: settings from a pool's own history.

mod draft;
pub mod history;
mod pool;
pub mod proposal;
pub mod report;
mod rules;
pub mod sources;
mod trial;

use crate::coverage::Gap;
use history::LoadHistory;
use proposal::Form;
use proposal::Proposal;
use report::Recommendation;

pub fn run(mut nodes: Vec<LoadHistory>, form: &Form, missing: Vec<Gap>) -> Recommendation {
    for node in &mut nodes {
        form.assume_reservation(node);
    }
    let groups = pool::groups(nodes).into_iter().map(|group| Proposal::new(group, form)).collect();
    Recommendation { groups, platform: form.platform, missing }
}
