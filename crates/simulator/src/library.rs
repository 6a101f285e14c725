//! The scenarios that are built into the binary.

use std::path::Path;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input;
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::closest;

use crate::scenario::{Scenario, ScenarioText};

macro_rules! built_in {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../scenarios/", $name, ".yaml"))),)+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "docker-data-disk-fills",
    "system-disk-fills-with-logs",
    "fix-imagefs-thresholds",
    "fix-move-root-dir",
    "memory-leak",
    "relief",
    "victim-order",
    "oom-before-eviction",
    "page-cache",
    "flapping",
    "flapping-with-transition-period",
    "minimum-reclaim",
    "inode-exhaustion",
    "pid-exhaustion",
    "emptydir-over-limit",
    "ephemeral-storage-limit",
    "container-memory-limit",
    "tmpfs-memory-limit",
    "quiet-at-the-limit",
    "image-gc-in-time",
    "image-gc-too-late",
    "defaults-dropped",
    "eviction-storm",
    "stuck-terminating",
    "slow-termination",
];

#[derive(Debug, thiserror::Error)]
pub enum LibraryError {
    #[error("there is no built-in scenario {name:?}; did you mean {meant}?")]
    Misspelt { name: String, meant: &'static str },
    #[error("there is no built-in scenario {0:?}; see `evictcast simulate --list`")]
    NotFound(String),
}

pub fn text_of(name: &str) -> Result<&'static str, LibraryError> {
    if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
        return Ok(text);
    }
    Err(
        match closest(name, BUILT_IN.iter().map(|(name, _)| *name)) {
            Some(meant) => LibraryError::Misspelt {
                name: name.to_owned(),
                meant,
            },
            None => LibraryError::NotFound(name.to_owned()),
        },
    )
}

/// A file, or if there is none of that name, the built-in.
pub fn open(path: &Path) -> Result<ScenarioText, Failure> {
    let label = path.display().to_string();
    let bytes = match input::read(path) {
        Ok(bytes) => bytes,
        Err(why) if label.contains(['/', '.']) || path.is_file() => {
            return Err(Failure::input(why));
        }
        Err(why) => text_of(&label)
            .map_err(|also| Failure::Input(format!("{why}, and {also}")))?
            .into(),
    };
    Ok(ScenarioText { label, bytes })
}

/// Each built-in's name and story.
pub fn stories() -> Result<Vec<(&'static str, String)>, Failure> {
    let story = |&(name, text): &(&'static str, &str)| {
        let source = ScenarioText {
            label: name.to_owned(),
            bytes: text.into(),
        };
        Ok((name, Scenario::load(&source, &Overrides::default())?.story))
    };
    BUILT_IN.iter().map(story).collect()
}
