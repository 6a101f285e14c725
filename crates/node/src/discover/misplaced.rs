//! Settings that are written where the kubelet never reads them.

use std::path::Path;

use evictcast_signals::{Key, Layers, Origin, Place, Policy};

use super::args::Args;
use super::kubelet::Launch;
use super::settings::Settings;
use super::systemd::words;
use crate::host::Host;

const BACKUP_ENDINGS: [&str; 9] = [
    ".bak",
    "~",
    ".rpmsave",
    ".rpmnew",
    ".orig",
    ".old",
    ".swp",
    ".dpkg-old",
    ".dpkg-dist",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MisplacedSettings {
    pub place: Place,
    pub cause: &'static str,
    pub remedy: &'static str,
    /// The settings that it would change, with the values that it gives them.
    pub settings: Vec<(Key, String)>,
}

/// `launch` must come from the unit's files. A running process does not show dropped lines.
pub(crate) fn find(
    host: &Host,
    launch: Option<&Launch>,
    settings: &Settings,
) -> Vec<MisplacedSettings> {
    let in_force = &settings.policy;
    let dropped = launch
        .iter()
        .flat_map(|launch| &launch.dropped)
        .filter_map(|(name, value)| {
            let mut layers = Layers::new(in_force.version());
            Args::parse(words::split_at(&value.text, None)).add_to(&mut layers);
            let (cause, remedy) = if name.starts_with('\u{feff}') {
                (
                    "systemd drops a line that starts with a byte order mark",
                    "Save the file without the mark",
                )
            } else {
                (
                    "systemd drops a line such as `export NAME=…`",
                    "Leave only NAME=… on the line",
                )
            };
            Some(MisplacedSettings {
                place: value.place.clone()?,
                cause,
                remedy,
                settings: changes(&layers, in_force),
            })
        });
    let is_backup = |file: &Path| {
        BACKUP_ENDINGS
            .iter()
            .any(|ending| file.to_string_lossy().ends_with(ending))
    };
    let skipped = settings
        .skipped
        .iter()
        .filter(|file| !is_backup(file))
        .filter_map(|file| {
            let mut layers = Layers::new(in_force.version());
            let place = Place {
                file: file.display().to_string(),
                line: None,
            };
            layers.drop_in(&place.file, &host.read(file).ok()?);
            let cause = "in --config-dir the kubelet reads only files that end in .conf";
            Some(MisplacedSettings {
                place,
                cause,
                remedy: "Rename the file to end in .conf",
                settings: changes(&layers, in_force),
            })
        });
    dropped
        .chain(skipped)
        .filter(|misplaced| !misplaced.settings.is_empty())
        .collect()
}

fn changes(layers: &Layers, in_force: &Policy) -> Vec<(Key, String)> {
    let misplaced = Policy::merge(layers);
    let differs = |&key: &Key| match misplaced.setting(key).entries() {
        Some(entries) => entries.iter().any(|(name, entry)| {
            entry.origin != Origin::Default
                && in_force
                    .entry(key, name)
                    .is_none_or(|active| !active.agrees_with(entry))
        }),
        None => !misplaced.agrees_on(in_force, key),
    };
    let is_set = |key: &Key| {
        !matches!(
            misplaced.setting(*key).origin(),
            Origin::Default | Origin::Unknown
        )
    };
    let keys = Key::ALL.iter().copied().filter(is_set).filter(differs);
    keys.map(|key| (key, misplaced.setting(key).to_string()))
        .collect()
}
