//! `recommend`: settings from a pool's own history.
//!
//! The `rules` say what the history asks for. A proposal takes those of the changes that its
//! platform can express and that pass the `gate`, and holds the others back. `causes` asks whether
//! one workload was behind it all.

mod causes;
mod chart;
mod draft;
pub mod form;
mod gate;
pub mod history;
mod notes;
mod pool;
mod proposal;
mod report;
mod rules;
pub mod sources;
mod trial;

use evictcast_net::prometheus::series::Grid;
use form::OutputForm;
use history::LoadHistory;
use proposal::Proposal;
pub use report::Recommendation;

use crate::coverage::Gap;
use crate::prometheus::Prometheus;

/// `server` is where the histories came from, if they are not from files.
pub fn run(
    nodes: Vec<LoadHistory>,
    form: &OutputForm,
    server: Option<(&Prometheus, Grid)>,
    missing: Vec<Gap>,
) -> Recommendation {
    let mut groups = Vec::new();
    for group in pool::groups(nodes) {
        let mut proposal = Proposal::new(group, form);
        proposal.causes = causes::find(&proposal, server.map(|(prometheus, _)| prometheus));
        if let Some((prometheus, grid)) = server
            && proposal.takes_memory_from_pods()
        {
            proposal.pods_displaced = sources::pods_displaced(prometheus, grid.end(), &proposal);
        }
        groups.push(proposal);
    }
    Recommendation {
        groups,
        platform: form.platform,
        missing,
    }
}
