//! Reads the files that a kubelet's arguments name, and hands everything over as layers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::platform::{GivenConfig, Platform};
use evictcast_signals::{Fact, Key, Layers, Origin, Place, Policy, Refusal, Signal, Version};

use super::kubelet::Launch;
use crate::host::Host;
use crate::host::root::{ReadCause, ReadError};

/// What our own command line says. It beats whatever is discovered.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub flags: Vec<(Key, String)>,
    /// A file that stands in for the kubelet's `--config`.
    pub config: Option<GivenConfig>,
    /// The form in which fixes are asked for.
    pub platform: Option<&'static Platform>,
    pub version: Option<Version>,
    pub runtime_root: Option<PathBuf>,
}

impl Overrides {
    /// Whether they change the kubelet's settings, so that an answer is of what would be.
    pub fn is_what_if(&self) -> bool {
        self.config.is_some() || !self.flags.is_empty()
    }
    pub fn is_empty(&self) -> bool {
        self.flags.is_empty() && self.config.is_none() && self.version.is_none()
    }

    /// The policy of a kubelet that has no other settings than these.
    pub fn policy(&self) -> Policy {
        self.settings().policy
    }

    pub fn settings(&self) -> Settings {
        let version = self.version.unwrap_or(Version::NEWEST);
        Settings::overridden(Settings::without_launch(None, version, self), self)
    }

    /// The same, for a node that has these settings now.
    pub fn on_node_with(&self, present: impl FnOnce() -> Policy) -> Self {
        Self {
            config: self
                .config
                .as_ref()
                .map(|given| given.on_node_with(&present())),
            ..self.clone()
        }
    }

    /// How the given file was read, and what in it has no effect.
    pub fn notes(&self, policy: &Policy) -> Vec<String> {
        let Some(given) = &self.config else {
            return Vec::new();
        };
        given
            .notes(policy)
            .into_iter()
            .chain(
                given
                    .unused()
                    .iter()
                    .map(|(place, why)| format!("No effect: {place}: {why}.")),
            )
            .collect()
    }

    /// Fails if the kubelet would refuse one of our flags.
    pub fn check_flags(policy: &Policy) -> Result<(), Failure> {
        Failure::if_refused(
            policy
                .refusals()
                .iter()
                .filter(|refusal| refusal.origin == Origin::Override),
        )
    }

    /// Fails if the kubelet would refuse what the user gave us. The node's own faults are not that.
    pub fn check(&self, policy: &Policy) -> Result<(), Failure> {
        Failure::if_refused(
            policy
                .refusals()
                .iter()
                .filter(|refusal| self.is_source_of(&refusal.origin)),
        )
    }

    /// Fails if the file sets thresholds in a way that could not be read, since the defaults would
    /// then stand in for them.
    pub fn check_is_read(&self) -> Result<(), Failure> {
        let policy = self.policy();
        match policy.doubt() {
            Some(why) if policy.refusals().is_empty() => Err(Failure::Environment(format!(
                "the thresholds are unknown: {why}; give the file that the kubelet ends up with, \
                 or its /configz"
            ))),
            _ => Ok(()),
        }
    }

    /// The signals whose thresholds in `policy` come from our own flags or file.
    pub fn signals_set_in(&self, policy: &Policy) -> BTreeSet<Signal> {
        let written = [Key::EvictionHard, Key::EvictionSoft]
            .into_iter()
            .flat_map(|key| policy.written(key));
        written
            .filter(|(_, entry)| self.is_source_of(&entry.origin))
            .map(|(signal, _)| signal)
            .collect()
    }

    fn is_source_of(&self, origin: &Origin) -> bool {
        match origin.place() {
            Some(place) => self
                .config
                .as_ref()
                .is_some_and(|given| given.file == place.file),
            None => *origin == Origin::Override,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub policy: Policy,
    /// The host's files that went into it.
    pub files: Vec<PathBuf>,
    /// Files in the drop-in directory that the kubelet passes over.
    pub skipped: Vec<PathBuf>,
    /// The file that the user gave in place of the kubelet's.
    pub given: Option<Box<GivenConfig>>,
    /// Those of `files` that are JSON.
    pub json_files: Vec<PathBuf>,
    /// The form in which fixes are asked for.
    pub wanted_form: Option<&'static Platform>,
    /// Whether the kubelet's `/configz` went into it.
    pub is_confirmed: bool,
}

impl Settings {
    /// `launch` is `Ok(None)` if there is no kubelet, and an error if we could not look.
    pub fn read(
        host: &Host,
        launch: Result<Option<&Launch>, &Unknown>,
        version: Version,
        configz: Option<&[u8]>,
        overrides: &Overrides,
    ) -> Self {
        let mut reader = Reader {
            host,
            layers: Layers::new(version),
            files: Vec::new(),
            json_files: Vec::new(),
            skipped: Vec::new(),
        };
        match launch {
            Ok(Some(launch)) => reader.launch(launch, version, overrides.config.is_none()),
            _ => reader.layers = Self::without_launch(launch.err(), version, overrides),
        }
        if let Some(Err(refusal)) = configz.map(|answer| reader.layers.configz(answer)) {
            reader.layers.unread_file(refusal.to_string());
        }
        Self {
            is_confirmed: configz.is_some(),
            files: reader.files,
            json_files: reader.json_files,
            skipped: reader.skipped,
            ..Self::overridden(reader.layers, overrides)
        }
    }

    /// A kubelet given an empty file, unless there is a real one that we could not read.
    pub(crate) fn without_launch(
        unread: Option<&Unknown>,
        version: Version,
        overrides: &Overrides,
    ) -> Layers {
        let mut layers = Layers::new(version);
        match unread {
            Some(why) if overrides.config.is_none() => layers.unread_flags(why.to_string()),
            _ => layers.empty_config_file(),
        }
        layers
    }

    pub fn overridden(mut layers: Layers, overrides: &Overrides) -> Self {
        if let Some(given) = &overrides.config {
            given.add_to(&mut layers);
        }
        for (key, value) in &overrides.flags {
            layers.flag(*key, Some(value), Origin::Override);
        }
        Self {
            is_confirmed: false,
            given: overrides.config.clone().map(Box::new),
            json_files: Vec::new(),
            wanted_form: overrides.platform,
            policy: Policy::merge(&layers),
            files: Vec::new(),
            skipped: Vec::new(),
        }
    }
}

/// A path that a kubelet was given, made absolute and rid of trailing and doubled slashes.
pub fn absolute(launch: Option<&Launch>, path: &str) -> PathBuf {
    let base = launch
        .and_then(|launch| launch.directory.as_deref())
        .unwrap_or(Path::new("/"));
    base.join(path).components().collect()
}

struct Reader<'a> {
    host: &'a Host,
    layers: Layers,
    files: Vec<PathBuf>,
    json_files: Vec<PathBuf>,
    skipped: Vec<PathBuf>,
}

impl Reader<'_> {
    fn launch(&mut self, launch: &Launch, version: Version, with_config: bool) {
        let path = |flag| {
            launch
                .args
                .value(&[flag])
                .map(|path| absolute(Some(launch), path))
        };
        if with_config && let Some(file) = path("config") {
            self.layers.empty_config_file();
            self.file(file, Layers::config_file);
        }
        match path("config-dir") {
            Some(_) if !version.has(Fact::DropIns) => {
                let cause = format!("kubelet {version} has no --config-dir; remove it");
                self.layers
                    .refuse(Refusal::new(&Origin::Flag(None), None, cause));
            }
            Some(directory) => self.drop_ins(&directory),
            None => {}
        }
        launch.args.add_to(&mut self.layers);
    }

    fn drop_ins(&mut self, directory: &Path) {
        self.layers.drop_in_directory();
        let files = self.host.walk(directory).unwrap_or_else(|error| {
            self.failed(error);
            Vec::new()
        });
        for file in files {
            if file.as_os_str().as_encoded_bytes().ends_with(b".conf") {
                self.file(file, Layers::drop_in);
            } else {
                self.skipped.push(file);
            }
        }
    }

    fn file(&mut self, path: PathBuf, add: fn(&mut Layers, &str, &[u8])) {
        match self.host.read(&path) {
            Ok(bytes) => {
                if bytes.trim_ascii_start().starts_with(b"{") {
                    self.json_files.push(path.clone());
                }
                add(&mut self.layers, &path.display().to_string(), &bytes);
            }
            Err(error) => self.failed(error),
        }
        self.files.push(path);
    }

    /// A missing file would stop the kubelet, so it is a refusal. One we may not read is unknown.
    fn failed(&mut self, error: ReadError) {
        if !matches!(error.cause, ReadCause::Missing | ReadCause::Invalid(_)) {
            return self.layers.unread_file(error.to_string());
        }
        let place = Place {
            file: error.path.display().to_string(),
            line: None,
        };
        let cause = format!(
            "{}; check the kubelet's --config and --config-dir",
            error.cause
        );
        self.layers
            .refuse(Refusal::new(&Origin::File(place), None, cause));
    }
}
