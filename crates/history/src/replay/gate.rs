//! `--fail-on`: what else, besides an eviction at the restart, makes a replay fail.

use std::collections::BTreeSet;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{count, list, non_empty};
use evictcast_node::model::run::Run;
use evictcast_node::model::what_if::Harm;
use evictcast_signals::Signal;

use super::fleet::result::FleetResult;
use crate::coverage::Gap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    /// Some node would have had more evictions, or more pressure
    Hurt,
    /// Something that bears on the result could not be read. The exit code is 3
    Unchecked,
    /// Some signal would lose its last threshold
    Unguarded,
    /// None of those
    None,
}

impl FailOn {
    /// The conditions that hold a run, given those that the user named.
    pub fn in_force(named: &[Self], has_change: bool) -> Result<Vec<Self>, Failure> {
        match named {
            [] if has_change => Ok(vec![Self::Hurt, Self::Unguarded, Self::Unchecked]),
            [Self::None] => Ok(Vec::new()),
            _ if named.contains(&Self::None) => {
                Err(Failure::input("--fail-on takes none only by itself"))
            }
            _ => Ok(named.to_vec()),
        }
    }
}

/// The conditions that are in force and hold, each with a sentence.
pub struct Gate(Vec<(FailOn, String)>);

impl Gate {
    fn new(
        asked: &[FailOn],
        hurt: usize,
        unguarded: BTreeSet<Signal>,
        unchecked: Option<String>,
    ) -> Self {
        let mut failed = Vec::new();
        if hurt > 0 {
            failed.push((
                FailOn::Hurt,
                format!(
                    "FAILED: {} would have had more evictions or more pressure.",
                    count(hurt, "node")
                ),
            ));
        }
        if !unguarded.is_empty() {
            failed.push((
                FailOn::Unguarded,
                format!("FAILED: no threshold would guard {}.", list(unguarded)),
            ));
        }
        if let Some(what) = unchecked {
            failed.push((
                FailOn::Unchecked,
                format!("FAILED: not everything could be checked. {what}"),
            ));
        }
        failed.retain(|(condition, _)| asked.contains(condition));
        Self(failed)
    }

    pub fn of_fleet(asked: &[FailOn], fleet: &FleetResult) -> Self {
        let hurt = fleet
            .impacts()
            .filter(|(_, impact)| impact.harm() > Harm::NONE)
            .count();
        let unguarded = fleet
            .impacts()
            .flat_map(|(_, impact)| impact.no_longer_guarded.iter().copied())
            .collect();
        // What the gate needed is named before what it could do without.
        let mut unchecked = non_empty(&fleet.first_shortfall(true))
            .or_else(|| non_empty(&fleet.first_shortfall(false)));
        if unchecked.is_none()
            && let Some(warning) = fleet.warnings.first()
        {
            unchecked = Some(Gap::PartialNodeList(warning.clone()).to_string());
        }
        Self::new(asked, hurt, unguarded, unchecked)
    }

    pub fn of_run(asked: &[FailOn], run: &Run) -> Self {
        let comparison = run.what_if.as_ref().map(|baseline| &baseline.comparison);
        let is_hurt =
            comparison.is_some_and(|both| Harm::of(&both.recorded, &both.proposed) > Harm::NONE);
        Self::new(
            asked,
            is_hurt.into(),
            comparison
                .map(|both| both.no_longer_guarded.clone())
                .unwrap_or_default(),
            run.missing.first().or(run.partly_unread.as_ref()).cloned(),
        )
    }

    pub fn fails_on(&self, condition: FailOn) -> bool {
        self.0.iter().any(|(failed, _)| *failed == condition)
    }

    pub fn sentences(&self) -> Vec<String> {
        self.0.iter().map(|(_, why)| why.clone()).collect()
    }

    /// `usual` is how the replay would have ended without `--fail-on`. A known harm outranks a
    /// doubt.
    pub fn close(&self, usual: Result<(), Failure>) -> Result<(), Failure> {
        match self.0.first() {
            Some((FailOn::Unchecked, _)) => usual.and(Err(Failure::Environment(
                "not everything could be checked".to_owned(),
            ))),
            Some(_) => Err(Failure::Check),
            None => usual,
        }
    }
}
