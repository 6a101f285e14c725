//! Groups the deaths of one workload that have one cause, so that each story is told once.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::{bytes, count};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::pod::is_generated;
use evictcast_signals::Resource;

use super::case::Case;

pub(super) struct Story {
    /// Where its deaths are among the cases. There is one at least, and the newest comes first.
    indices: Vec<usize>,
}

/// The story with the newest death comes first.
pub(super) fn stories(cases: &[Case]) -> Vec<Story> {
    let mut grouped: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, case) in cases.iter().enumerate() {
        let death = &case.death;
        let mut workload = death.workload();
        // The pods of a workload that has gone differ only in the end of their names.
        if death.owner.is_none()
            && let Some((stem, end)) = death.pod.name.rsplit_once('-')
            && is_generated(end)
        {
            stem.clone_into(&mut workload.name);
        }
        let exit_code = if death.cause.is_oom() {
            None
        } else {
            case.exit_code
        };
        // Only the newest kills are looked into, so the older ones of a crash loop stay unplaced.
        let cause = if death.cause == DeathCause::OomLimit {
            DeathCause::Oom
        } else {
            death.cause
        };
        grouped
            .entry((&case.cluster, workload, cause, &death.resource, exit_code))
            .or_default()
            .push(index);
    }
    let mut stories: Vec<Story> = grouped
        .into_values()
        .map(|indices| Story { indices })
        .collect();
    stories.sort_by_key(Story::newest);
    stories
}

impl Story {
    pub(super) fn newest(&self) -> usize {
        self.indices[0]
    }

    pub(super) fn deaths(&self) -> usize {
        self.indices.len()
    }

    /// What stands for the deaths besides the newest, if there are any.
    pub(super) fn tally(&self, cases: &[Case]) -> Option<String> {
        let ours: Vec<&Case> = self.indices.iter().map(|index| &cases[*index]).collect();
        let [newest, .., oldest] = ours[..] else {
            return None;
        };

        let deaths = if newest.death.cause.is_oom() {
            count(ours.len(), "OOM kill")
        } else {
            count(ours.len(), "death") + " with this cause"
        };
        let mut words = match newest.death.owner {
            Some(_) => format!("{}: {deaths}", newest.death.workload()),
            None => format!("These are {deaths}"),
        };
        let nodes: BTreeSet<_> = ours
            .iter()
            .filter_map(|case| case.death.node.as_ref())
            .collect();
        if !nodes.is_empty() {
            words += &format!(" on {}", count(nodes.len(), "node"));
        }
        if let Some(time) = oldest.death.time {
            words += &time.strftime(" since %R UTC on %F").to_string();
        }
        words.push('.');

        let used = |case: &Case| case.victim_use(Resource::Memory).usage;
        if newest.death.short_resource() == Some(Resource::Memory)
            && let Some(most) = ours.iter().filter_map(|case| used(case)).max()
            && Some(most) > used(newest)
        {
            words += &format!(
                " Some used more than the newest, up to {}, so size a request by that.",
                bytes(most)
            );
        }
        Some(words + " The newest:")
    }
}
