//! The sources of a kubelet's settings, gathered before they are merged.

use super::file::{ConfigFile, FileRole};
use super::flag;
use super::key::Key;
use super::origin::{Origin, Refusal};
use super::setting::{Assignment, Change};
use crate::policy::setting::EntryChange;
use crate::version::Version;

/// Everything that one kubelet is given. With nothing added, that is a kubelet with no arguments.
#[derive(Clone, Debug)]
pub struct Layers {
    pub(crate) version: Version,
    pub(crate) config: Option<ConfigFile>,
    pub(crate) drop_ins: Option<Vec<ConfigFile>>,
    pub(crate) flags: Vec<Assignment>,
    pub(crate) configz: Option<ConfigFile>,
    pub(crate) refusals: Vec<Refusal>,
    /// Why some file that the kubelet reads is missing from the layers.
    pub(crate) unread_file: Option<String>,
    /// Why even the kubelet's flags are missing.
    pub(crate) unread_flags: Option<String>,
}

impl Layers {
    /// No sources yet, for a kubelet of this version.
    pub fn new(version: Version) -> Self {
        Self {
            version,
            config: None,
            drop_ins: None,
            flags: Vec::new(),
            configz: None,
            refusals: Vec::new(),
            unread_file: None,
            unread_flags: None,
        }
    }

    /// Gives the kubelet a `--config` file that sets nothing, so that the defaults apply.
    pub fn empty_config_file(&mut self) {
        self.config = Some(ConfigFile::default());
    }

    /// Gives the kubelet this `--config` file. `name` is how origins refer to it.
    pub fn config_file(&mut self, name: &str, bytes: &[u8]) {
        self.config = Some(self.parse(name, bytes, &[], FileRole::Main));
    }

    /// Gives the kubelet, as its `--config` file, the part of a document under these keys.
    pub fn config_within(&mut self, name: &str, bytes: &[u8], keys: &[&str]) {
        self.config = Some(self.parse(name, bytes, keys, FileRole::Main));
    }

    /// Lays some fields over the `--config` file, as a platform does when it writes that file.
    /// They need no header, maps merge by key, and every value gets this origin.
    pub fn config_piece(&mut self, bytes: &[u8], origin: &Origin) {
        match ConfigFile::read(
            &|_| origin.clone(),
            bytes,
            &[],
            true,
            FileRole::Main,
            self.version,
        ) {
            Ok(piece) => {
                let file = self.config.get_or_insert_default();
                file.assignments.extend(piece.assignments);
                // A misspelt map is remarked on once, at its own key, which comes last.
                file.ignored.retain(|earlier| {
                    piece
                        .ignored
                        .iter()
                        .all(|ignored| ignored.cause != earlier.cause)
                });
                file.ignored.extend(piece.ignored);
            }
            Err(refusal) => self.refuse(refusal),
        }
    }

    /// The version of the kubelet that these are for.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Gives the kubelet a `--config-dir`. Even an empty one changes some settings.
    pub fn drop_in_directory(&mut self) {
        self.drop_ins.get_or_insert_default();
    }

    /// Adds a drop-in, which beats those added before it.
    pub fn drop_in(&mut self, name: &str, bytes: &[u8]) {
        let file = self.parse(name, bytes, &[], FileRole::DropIn);
        self.drop_ins.get_or_insert_default().push(file);
    }

    /// Adds one occurrence of a flag. Those from [`Origin::Override`] beat all others.
    pub fn flag(&mut self, key: Key, value: Option<&str>, origin: Origin) {
        self.flags.push(flag::assignment(key, value, origin));
    }

    /// Sets a map, such as the hard thresholds, as its flag would. Each entry is a name and a
    /// value.
    pub fn map(
        &mut self,
        key: Key,
        entries: impl IntoIterator<Item = (String, String)>,
        origin: &Origin,
    ) {
        let entries = entries
            .into_iter()
            .map(|(name, value)| EntryChange {
                name,
                origin: origin.clone(),
                change: Change::Text(value),
            })
            .collect();
        self.flags.push(Assignment {
            key,
            origin: origin.clone(),
            change: Change::Map(entries),
        });
    }

    /// Adds a running kubelet's answer to `/configz`, which beats its files and its flags.
    ///
    /// An answer that is no configuration is an error, and changes nothing.
    pub fn configz(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.configz = Some(ConfigFile::parse(
            "/configz",
            bytes,
            &["kubeletconfig"],
            FileRole::Main,
            Version::NEWEST,
        )?);
        Ok(())
    }

    /// Records a fault that the caller found, such as a file that does not exist.
    pub fn refuse(&mut self, refusal: Refusal) {
        if refusal.key.is_none() {
            self.unread_file(format!(
                "{} is not what a running kubelet loaded",
                refusal.origin
            ));
        }
        self.refusals.push(refusal);
    }

    /// Records that a file could not be read, which leaves whatever it might set unknown.
    pub fn unread_file(&mut self, reason: String) {
        self.unread_file.get_or_insert(reason);
    }

    /// Records that the kubelet's flags could not be read, which leaves every setting unknown.
    pub fn unread_flags(&mut self, reason: String) {
        self.unread_flags.get_or_insert(reason);
    }

    fn parse(&mut self, name: &str, bytes: &[u8], path: &[&str], role: FileRole) -> ConfigFile {
        ConfigFile::parse(name, bytes, path, role, self.version).unwrap_or_else(|refusal| {
            self.refuse(refusal);
            ConfigFile::default()
        })
    }
}
