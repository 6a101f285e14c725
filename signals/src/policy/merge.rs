//! The kubelet's precedence: defaults, then `--config`, then `--config-dir`, then flags.
//!
//! After `loadConfigFile`, `mergeKubeletConfigurations` and `kubeletConfigFlagPrecedence` in 1.36.

use std::collections::{BTreeMap, BTreeSet};

use super::file::ConfigFile;
use super::key::{Key, Kind};
use super::layers::Layers;
use super::origin::{Ignored, Origin, Refusal};
use super::setting::{Assignment, Change, Entry, Setting, Value, is_same};
use crate::policy::setting::EntryChange;
use crate::signal::Signal;
use crate::units::quoted;
use crate::version::{Fact, Version};

/// The hard thresholds that a kubelet of this version applies when its file names none.
pub fn default_hard_thresholds(version: Version) -> impl Iterator<Item = (Signal, &'static str)> {
    let mut defaults = vec![
        (Signal::Memory, "100Mi"),
        (Signal::NodefsBytes, "10%"),
        (Signal::NodefsInodes, "5%"),
        (Signal::ImagefsBytes, "15%"),
    ];
    if version.has(Fact::DefaultImagefsInodes) {
        defaults.push((Signal::ImagefsInodes, "5%"));
    }
    defaults.into_iter()
}

/// Type errors by setting and map entry. A later drop-in can still overwrite one.
type Faults = BTreeMap<(Key, Option<String>), Refusal>;

pub(crate) struct Merged {
    version: Version,
    /// One for each of `Key::ALL`.
    pub settings: Vec<Setting>,
    pub refusals: Vec<Refusal>,
    pub ignored: Vec<Ignored>,
}

impl Merged {
    pub(crate) fn of(layers: &Layers) -> Self {
        let mut merged = Self::defaults(layers.version);
        match &layers.config {
            Some(file) => merged.apply_main_file(file),
            None if layers.version.has(Fact::DefaultsNeedConfigFile) => {}
            None => merged.add_default_thresholds(),
        }
        if let Some(files) = &layers.drop_ins {
            merged.apply_drop_ins(files);
        }
        let (ours, theirs): (Vec<_>, Vec<_>) = layers
            .flags
            .iter()
            .partition(|flag| flag.origin == Origin::Override);
        merged.apply_flags(&theirs);
        merged.refusals.extend_from_slice(&layers.refusals);
        if let Some(answer) = &layers.configz {
            merged.apply_configz(answer);
        }
        merged.apply_flags(&ours);
        merged
    }

    fn defaults(version: Version) -> Self {
        let settings = Key::ALL
            .iter()
            .map(|&key| Setting::default_of(key, version))
            .collect();
        Self {
            version,
            settings,
            refusals: Vec::new(),
            ignored: Vec::new(),
        }
    }

    fn get(&mut self, key: Key) -> &mut Setting {
        &mut self.settings[key as usize]
    }

    fn reset(&mut self, key: Key) {
        *self.get(key) = Setting::default_of(key, self.version);
    }

    fn add_default_thresholds(&mut self) {
        let defaults = default_hard_thresholds(self.version);
        if let Value::Map(entries) = &mut self.get(Key::EvictionHard).value {
            for (signal, text) in defaults {
                let entry = Entry {
                    text: text.to_owned(),
                    origin: Origin::Default,
                };
                entries.entry(signal.name().to_owned()).or_insert(entry);
            }
        }
    }

    fn default_zero_values(&mut self) {
        for setting in &mut self.settings {
            if setting.is_zero() && !setting.key.default_text().is_empty() {
                *setting = Setting::default_of(setting.key, self.version);
            }
        }
    }

    fn apply_main_file(&mut self, file: &ConfigFile) {
        let mut faults = Faults::new();
        for assignment in &file.assignments {
            // Go decodes a null into a string as "", which is no valid duration or map value.
            let mut assignment = assignment.clone();
            match (assignment.key.kind(), &mut assignment.change) {
                (_, Change::Map(entries)) => {
                    for entry in entries {
                        if matches!(entry.change, Change::Null) {
                            entry.change = Change::Text(String::new());
                        }
                    }
                }
                (Kind::Duration, change @ Change::Null) => *change = Change::duration(""),
                (_, Change::Null) => continue,
                _ => {}
            }
            self.patch(&assignment, &mut faults);
        }
        self.default_zero_values();
        if self.get(Key::EvictionHard).origin == Origin::Default
            || self.get(Key::MergeDefaults).is_on()
        {
            self.add_default_thresholds();
        }
        self.refusals.extend(faults.into_values());
        self.ignored.extend_from_slice(&file.ignored);
    }

    fn apply_drop_ins(&mut self, files: &[ConfigFile]) {
        // The kubelet writes its settings out as JSON to patch them, and an empty list is left out.
        let loses_enforcement = self.get(Key::EnforceNodeAllocatable).items().is_empty();
        if loses_enforcement && self.version.has(Fact::DefaultsAfterDropIns) {
            self.reset(Key::EnforceNodeAllocatable);
        }
        let mut faults = Faults::new();
        for file in files {
            if self.version.has(Fact::DropInsAreDefaulted) {
                self.overlay_defaulted(file);
                continue;
            }
            for mut assignment in file.assignments.iter().cloned() {
                if !self.version.has(Fact::DropInNullDeletes) {
                    match &mut assignment.change {
                        Change::Null => continue,
                        Change::Map(entries) => {
                            entries.retain(|entry| !matches!(entry.change, Change::Null));
                        }
                        _ => {}
                    }
                }
                self.patch(&assignment, &mut faults);
            }
            self.ignored.extend_from_slice(&file.ignored);
        }
        if self.version.has(Fact::DefaultsAfterDropIns) {
            self.default_zero_values();
        }
        self.refusals.extend(faults.into_values());
    }

    /// Loads a drop-in as if it were the main file, and lays all that is not empty over the rest.
    fn overlay_defaulted(&mut self, file: &ConfigFile) {
        let mut whole = Self::defaults(self.version);
        whole.apply_main_file(file);
        for (below, above) in self.settings.iter_mut().zip(whole.settings) {
            let is_empty = matches!(above.to_string().as_str(), "" | "0" | "0s");
            if is_empty {
                continue;
            }
            match (&mut below.value, above.value) {
                (Value::Map(below), Value::Map(above)) => below.extend(above),
                (below, above) => *below = above,
            }
            below.origin = above.origin;
        }
        self.refusals.extend(whole.refusals);
        self.ignored.extend(whole.ignored);
    }

    /// A value that the files and flags agree with keeps its origin, since that is where to edit
    /// it.
    fn apply_configz(&mut self, answer: &ConfigFile) {
        let mut told = Self::defaults(self.version);
        // The answer leaves out what is empty, and holds no defaults to fill in.
        told.get(Key::EnforceNodeAllocatable).value = Value::List(Vec::new());
        for assignment in &answer.assignments {
            told.patch(assignment, &mut Faults::new());
        }
        for (merged, mut told) in self.settings.iter_mut().zip(told.settings) {
            let is_reported = told.origin != Origin::Default || told.key.is_field_in(self.version);
            // An old kubelet has its endpoint only as a flag, whatever version we assumed for it.
            let is_flag_only = told.origin == Origin::Default && told.key == Key::RuntimeEndpoint;
            if is_reported && !is_flag_only && merged.to_string() != told.to_string() {
                told.origin = Origin::Configz;
                if let Value::Map(entries) = &mut told.value {
                    for entry in entries.values_mut() {
                        entry.origin = Origin::Configz;
                    }
                }
                *merged = told;
            }
        }
        // The kubelet is running, so it cannot have refused the settings that it reports.
        self.refusals.clear();
    }

    /// A flag's first occurrence replaces a whole map or list, and its later ones add to it.
    fn apply_flags(&mut self, flags: &[&Assignment]) {
        let before = self.settings.clone();
        let mut seen = BTreeSet::new();
        for &flag in flags {
            let first = seen.insert(flag.key);
            let mut flag = flag.clone();
            match (flag.key.kind(), &mut flag.change) {
                (Kind::Map(_), _) if first => self.reset(flag.key),
                (_, Change::List(items)) if !first => {
                    items.splice(0..0, self.get(flag.key).items().iter().cloned());
                }
                _ => {}
            }
            let mut faults = Faults::new();
            self.patch(&flag, &mut faults);
            self.refusals.extend(faults.into_values());
        }
        for (old, new) in before.iter().zip(&self.settings) {
            let lost = match new.entries() {
                Some(kept) => old.pairs().any(|(name, entry)| {
                    entry.origin != Origin::Default
                        && kept
                            .get(name)
                            .is_none_or(|kept| !is_same(&kept.text, &entry.text))
                }),
                None => old.value != new.value,
            };
            if lost && matches!(old.origin, Origin::File(_)) {
                self.ignored.push(Ignored {
                    key: old.key,
                    origin: old.origin.clone(),
                    cause: format!("the flag replaces {old} with {new}"),
                    replaced_by: Some(new.origin.clone()),
                });
            }
        }
    }

    /// A JSON merge patch: maps merge by name, a null deletes, and all else replaces.
    fn patch(
        &mut self,
        Assignment {
            key,
            origin,
            change,
        }: &Assignment,
        faults: &mut Faults,
    ) {
        faults.remove(&(*key, None));
        let version = self.version;
        let setting = self.get(*key);
        match (change, &mut setting.value) {
            (Change::Invalid(cause), _) => {
                faults.insert((*key, None), Refusal::new(origin, *key, cause));
            }
            (Change::Null, _) => {
                faults.retain(|(faulty, _), _| faulty != key);
                *setting = Setting::default_of(*key, version);
            }
            (Change::Text(text), value) => *value = Value::Text(text.clone()),
            (Change::List(items), value) => *value = Value::List(items.clone()),
            (Change::Map(changes), Value::Map(entries)) => {
                for EntryChange {
                    name,
                    origin,
                    change,
                } in changes
                {
                    let slot = (*key, Some(name.clone()));
                    faults.remove(&slot);
                    entries.remove(name);
                    if let Change::Text(text) = change {
                        let entry = Entry {
                            text: text.clone(),
                            origin: origin.clone(),
                        };
                        entries.insert(name.clone(), entry);
                    } else if let Change::Invalid(cause) = change {
                        let cause = format!("{}: {cause}", quoted(name));
                        faults.insert(slot, Refusal::new(origin, *key, cause));
                    }
                }
            }
            (Change::Map(_), _) => {}
        }
        setting.origin = origin.clone();
    }
}
