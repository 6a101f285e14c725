//! Settings that the user gave in a file, in whichever form, as layers of the kubelet's.

use std::path::Path;

use evictcast_signals::{Fact, Key, Layers, Origin, Place, Policy, Quantity, Version};
use serde_json::{Value, json};

use super::error::{ConfigError, Unrecognised};
use super::locate::{self, Found};
use super::part::{Part, Piece};
use super::schema::Platform;
use super::table::{CONFIGZ, KUBELET, eks_reservation, openshift_reservation};
use super::template::Placeholder;
use super::terraform;
use super::unread;
use super::value::{flag, native, with_field};
use super::write::Spot;
use crate::base::failure::Failure;
use crate::base::input::{self, FileError, FileFault, decode};
use crate::base::text::clean;
use crate::platform::tree::ParseFault;

#[derive(Clone, Debug, PartialEq)]
pub struct GivenConfig {
    pub file: String,
    /// The kubelet's own file, which is read exactly as the kubelet reads it.
    exact: Option<Vec<u8>>,
    part: Part,
    /// What a platform's default depends on, where it is known: the node's memory, and what the
    /// node reserves now.
    pub node_memory: Option<i64>,
    present_reservation: Option<String>,
}

/// The capacities that rules are judged against when there is no node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeSize {
    pub memory: Option<i64>,
    pub nodefs: Option<i64>,
    /// Set if the runtime has a disk of its own.
    pub imagefs: Option<i64>,
}

pub enum HookedFile {
    Settings(Vec<GivenConfig>),
    SomethingElse(Unrecognised),
}

/// What the platform would reserve if the file said nothing.
pub struct UsualReservation {
    pub bytes: i64,
    /// What that goes by, as in " for 110 pods".
    pub basis: String,
}

/// A plan has every resource twice, and is not written by hand.
const MOST_PLAN_BYTES: u64 = 32 << 20;

fn group_names(groups: &[GivenConfig]) -> Vec<String> {
    groups
        .iter()
        .filter_map(|given| given.part.name.clone())
        .collect()
}

fn unread_thresholds(file: &str, line: Option<u64>, advice: &str) -> Option<ConfigError> {
    Some(ConfigError::UnreadThresholds {
        place: Place {
            file: file.to_owned(),
            line: Some(line?),
        },
        advice: advice.to_owned(),
    })
}

impl GivenConfig {
    /// Every group of nodes in a file. `FILE#NAME` picks one.
    pub fn read_all(
        path: &Path,
        hint: Option<&'static Platform>,
    ) -> Result<Vec<Self>, ConfigError> {
        let label = path.display().to_string();
        // A file's own name may hold a `#` too.
        if path.exists() {
            return Self::read_file(path, hint);
        }
        let Some((file, name)) = label.rsplit_once('#') else {
            return Self::read_file(path, hint);
        };
        let mut groups = Self::read_file(file.as_ref(), hint)?;
        let names = group_names(&groups);
        groups.retain(|given| given.name() == Some(name));
        if groups.is_empty() {
            return Err(ConfigError::NoSuchGroup {
                file: file.to_owned(),
                name: name.to_owned(),
                groups: names,
            });
        }
        Ok(groups)
    }

    /// For a hook, which is given every file of a repository.
    pub fn read_if_meant(
        path: &Path,
        hint: Option<&'static Platform>,
    ) -> Result<HookedFile, ConfigError> {
        if !path.exists() {
            return Self::read_all(path, hint).map(HookedFile::Settings);
        }
        let file = path.display().to_string();
        let bytes = input::read_up_to(path, MOST_PLAN_BYTES)?;
        let why = match Self::of_bytes(&file, &bytes, hint) {
            Ok(groups) if groups.iter().any(Self::lacks_header) => {
                Unrecognised::NoHeader { file: file.clone() }
            }
            Err(ConfigError::Unrecognised(why)) => why,
            outcome => return outcome.map(HookedFile::Settings),
        };
        let advice = "check the file that it renders or writes, or exclude it";
        let is_terraforms = file.ends_with(".tf.json");
        let fits = if is_terraforms {
            unread::names_a_pools_setting
        } else {
            unread::names_a_threshold
        };
        let line = unread::first_line_outside_definitions(&decode(&bytes), fits);
        match unread_thresholds(&file, line, advice) {
            Some(error) => Err(error),
            None => Ok(HookedFile::SomethingElse(why)),
        }
    }

    fn read_file(path: &Path, hint: Option<&'static Platform>) -> Result<Vec<Self>, ConfigError> {
        Self::of_bytes(
            &path.display().to_string(),
            &input::read_up_to(path, MOST_PLAN_BYTES)?,
            hint,
        )
    }

    fn of_bytes(
        file: &str,
        bytes: &[u8],
        hint: Option<&'static Platform>,
    ) -> Result<Vec<Self>, ConfigError> {
        if bytes.len() as u64 > input::SMALL_FILE && !terraform::is_json(&decode(bytes)) {
            return Err(ConfigError::Unrecognised(Unrecognised::TooLarge(
                FileError {
                    path: file.into(),
                    cause: FileFault::TooLarge {
                        limit: input::SMALL_FILE,
                    },
                },
            )));
        }
        Self::parse(file, bytes, hint).map_err(|why| {
            let text = decode(bytes);
            match &why {
                Unrecognised::Template { advice, .. } => {
                    let line = unread::first_line_outside_definitions(
                        &text,
                        unread::names_a_setting_or_their_file,
                    );
                    unread_thresholds(file, line, advice).unwrap_or(ConfigError::Unrecognised(why))
                }
                Unrecognised::Malformed { .. } if locate::names_a_platform(&text) => {
                    ConfigError::Broken(why)
                }
                _ => ConfigError::Unrecognised(why),
            }
        })
    }

    /// The one group of nodes in a file, or the only one that has any settings.
    pub fn read(path: &Path, hint: Option<&'static Platform>) -> Result<Self, ConfigError> {
        let mut groups = Self::read_all(path, hint)?;
        if groups.iter().any(|given| given.part.has_settings()) {
            groups.retain(|given| given.part.has_settings());
        } else {
            groups.truncate(1);
        }
        if groups.len() != 1 {
            let file = path.display().to_string();
            return Err(ConfigError::SeveralGroups {
                file,
                groups: group_names(&groups),
            });
        }
        Ok(groups.remove(0))
    }

    pub fn parse(
        file: &str,
        bytes: &[u8],
        hint: Option<&'static Platform>,
    ) -> Result<Vec<Self>, Unrecognised> {
        let file = file.to_owned();
        let given = |part, exact| Self {
            file: file.clone(),
            exact,
            part,
            node_memory: None,
            present_reservation: None,
        };
        let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let is_kubelets = text.contains("KubeletConfiguration") && !text.contains("kubeadm.k8s.io");
        match locate::find(&text, &file, hint) {
            Ok(Found::Parts(parts)) => {
                Ok(parts.into_iter().map(|part| given(part, None)).collect())
            }
            Err(fault)
                if !locate::is_named_as_hcl(&file)
                    && let Some(placeholder) = Placeholder::find(&text, fault.line) =>
            {
                let advice = placeholder.advice(&file);
                Err(Unrecognised::Template { file, advice })
            }
            // The kubelet's own reader says what is wrong with it.
            Err(_)
                if is_kubelets
                    && text
                        .lines()
                        .any(|line| line.trim_start_matches([' ', '"']).starts_with("kind"))
                    && !terraform::is_hcl(&text) =>
            {
                Ok(vec![given(Part::new(&KUBELET), Some(bytes.to_vec()))])
            }
            Ok(Found::NoPools) => Err(Unrecognised::NoPools { file }),
            Ok(Found::KubeletsOwn(unused)) => Ok(vec![given(
                Part {
                    unused,
                    ..Part::new(&KUBELET)
                },
                Some(bytes.to_vec()),
            )]),
            Ok(Found::Unknown(Some(kind))) => Err(Unrecognised::OtherKind { file, kind }),
            Ok(Found::Unknown(None)) => Err(Unrecognised::NoKind { file }),
            Err(ParseFault { line, why: fault }) => Err(Unrecognised::Malformed {
                place: Place { file, line },
                fault,
            }),
        }
    }

    /// A file of this platform that sets nothing, and so stands for its defaults.
    pub fn defaults_of(platform: &'static Platform) -> Self {
        Self {
            file: platform.title.to_owned(),
            exact: None,
            part: Part::new(platform),
            node_memory: None,
            present_reservation: None,
        }
    }

    /// Where in the file a change of settings goes.
    pub fn spot(&self) -> Spot {
        Spot {
            group: self.part.name.clone(),
            ..self.part.spot.clone()
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.part.name.as_deref()
    }

    /// `None` for the kubelet's own file, and for a saved `/configz`, which nobody edits.
    pub fn platform(&self) -> Option<&'static Platform> {
        if [&KUBELET, &CONFIGZ].contains(&self.part.platform) {
            None
        } else {
            Some(self.part.platform)
        }
    }

    pub fn is_configz(&self) -> bool {
        *self.part.platform == CONFIGZ
    }

    /// Whether it was taken for the kubelet's own file only by the names of its keys, or by being
    /// empty.
    fn lacks_header(&self) -> bool {
        self.exact
            .as_ref()
            .is_some_and(|bytes| !decode(bytes).contains("KubeletConfig"))
    }

    pub fn is_json(&self) -> bool {
        self.exact
            .as_ref()
            .is_some_and(|bytes| decode(bytes).trim_start().starts_with('{'))
    }

    /// The Kubernetes version that the file names.
    pub fn version(&self) -> Option<Version> {
        self.part.version
    }

    /// Where the platform sizes the reservation for each node, the node's present one is the best
    /// guess.
    pub fn on_node_with(&self, present: &Policy) -> Self {
        let sized = self.part.platform.sized_reservation();
        let entry = sized.and_then(|key| present.entry(key, "memory"));
        Self {
            present_reservation: entry.map(|entry| entry.text.clone()),
            ..self.clone()
        }
    }

    /// For a node on which the platform is known to have sized the reservation to so many bytes.
    #[must_use]
    pub fn sized_to(self, bytes: i64) -> Self {
        Self {
            present_reservation: Some(Quantity::bytes(bytes).to_string()),
            ..self
        }
    }

    /// The memory that the platform reserves by itself on this node, where that depends on the
    /// node.
    fn sized_memory(&self) -> Option<String> {
        if self.present_reservation.is_some() {
            return self.present_reservation.clone();
        }
        let node = self.node_memory.map(|bytes| bytes >> 20);
        let mebibytes = match self.part.platform.reservation {
            Some(formula) => formula(self.most_pods(), node),
            None if self.part.is_auto_sized => openshift_reservation(node?),
            None => return None,
        };
        Some(Quantity::bytes(mebibytes << 20).to_string())
    }

    fn place(&self, line: u64) -> Place {
        Place {
            file: self.file.clone(),
            line: Some(line),
        }
    }

    /// Where its settings begin, or if it has none, the group itself.
    pub fn first_place(&self) -> Place {
        self.place(self.part.first_line_of_settings())
    }

    /// Why there may be settings that the file does not show.
    pub fn doubt(&self) -> Option<(Place, &str)> {
        let note = self.part.doubt.as_ref()?;
        Some((self.place(note.line), &note.why))
    }

    /// Whether it leaves the value of a setting to some other program.
    pub fn computes(&self, key: Key) -> bool {
        self.part.computed.contains(&key)
    }

    /// `None` where the platform reserves no memory, or goes by a size that is not known.
    pub fn usual_reservation(&self) -> Option<UsualReservation> {
        let platform = self.part.platform;
        let node = self.node_memory.map(|bytes| bytes >> 20);
        if platform.reserves_for_pods {
            let Some(pods) = self.most_pods() else {
                // The instance type then decides, and this is the least for any.
                return Some(UsualReservation {
                    bytes: eks_reservation(Some(0), node) << 20,
                    basis: " before 11Mi is added for each pod".to_owned(),
                });
            };
            return Some(UsualReservation {
                bytes: eks_reservation(Some(pods), node) << 20,
                basis: format!(" for {pods} pods"),
            });
        }
        if let Some(formula) = platform.reservation {
            return Some(UsualReservation {
                bytes: formula(None, Some(node?)) << 20,
                basis: " on a node of this size".to_owned(),
            });
        }
        let mut bytes = 0;
        for &(key, value) in platform.defaults {
            if matches!(key, Key::KubeReserved | Key::SystemReserved) {
                let memory = native(key, value)["memory"]
                    .as_str()
                    .map(str::parse::<Quantity>);
                bytes += memory.and_then(Result::ok).map_or(0, Quantity::value);
            }
        }
        (bytes > 0).then(|| UsualReservation {
            bytes,
            basis: String::new(),
        })
    }

    fn most_pods(&self) -> Option<i64> {
        let pods = self.part.piece("maxPods", None)?.value.as_i64()?;
        (1..100_000).contains(&pods).then_some(pods)
    }

    /// What the platform would refuse.
    pub fn faults(&self) -> Vec<(Place, &str)> {
        self.part
            .faults
            .iter()
            .map(|note| (self.place(note.line), note.why.as_str()))
            .collect()
    }

    /// What is written where it has no effect.
    pub fn unused(&self) -> Vec<(Place, &str)> {
        self.part
            .unused
            .iter()
            .map(|note| (self.place(note.line), note.why.as_str()))
            .collect()
    }

    pub fn check(&self) -> Result<(), Failure> {
        let lines: String = self
            .faults()
            .iter()
            .map(|(place, why)| format!("\n  {}", clean(format!("{place}: {why}"))))
            .collect();
        if lines.is_empty() {
            Ok(())
        } else {
            Err(Failure::Input(format!(
                "{} would refuse these settings:{lines}",
                self.part.platform.title
            )))
        }
    }

    /// Whether an origin is the platform's defaults, which we assumed.
    pub fn is_assumed(&self, origin: &Origin) -> bool {
        *origin == self.defaults_origin()
    }

    fn defaults_origin(&self) -> Origin {
        Origin::File(Place {
            file: format!("default of {}", self.part.platform.title),
            line: None,
        })
    }

    /// The platform's defaults that the file leaves in force.
    fn defaults(&self, version: Version) -> Vec<(Key, Value)> {
        let part = &self.part;
        let platform = self.part.platform;
        let mut defaults: Vec<_> = platform
            .defaults
            .iter()
            .map(|&(key, value)| (key, native(key, value)))
            .collect();
        if let Some(sized) = platform.sized_reservation()
            && let Some(memory) = self.sized_memory()
        {
            match defaults.iter_mut().find(|(key, _)| *key == sized) {
                Some((_, reserved)) => reserved["memory"] = json!(memory),
                None => defaults.push((sized, json!({"memory": memory}))),
            }
        }
        // The kubelet leaves an empty map out of its answer.
        if self.is_configz() {
            defaults.push((Key::EvictionHard, json!({})));
        }
        let is_replaced = |key: Key| {
            part.flags.iter().any(|flag| {
                flag.key == key && !(flag.is_added && version.has(Fact::K3sPassesFlags))
            }) || (part.sets(key) && !platform.by_key.contains(&key))
        };
        defaults.retain(|(key, _)| !is_replaced(*key));
        for (key, map) in defaults
            .iter_mut()
            .filter_map(|(key, value)| Some((key.field()?, value.as_object_mut()?)))
        {
            map.retain(|name, _| part.piece(key, Some(name)).is_none());
        }
        defaults
    }

    /// Stands in for the kubelet's `--config` file, and adds the flags that the platform would.
    pub fn add_to(&self, layers: &mut Layers) {
        if let Some(bytes) = &self.exact {
            return layers.config_file(&self.file, bytes);
        }
        layers.empty_config_file();
        for (key, value) in self.defaults(layers.version()) {
            if self.part.flags.iter().any(|flag| flag.key == key) {
                layers.flag(key, Some(&flag(key, &value)), self.defaults_origin());
            } else {
                layers.config_piece(
                    json!({key.name(): value}).to_string().as_bytes(),
                    &self.defaults_origin(),
                );
            }
        }
        for Piece {
            field,
            entry,
            value,
            line,
        } in &self.part.pieces
        {
            if with_field(field).is_some_and(|key| self.part.hangs_on_the_unknown(key)) {
                continue;
            }
            let piece = match entry {
                // Where maps are merged by key, a null removes the entry.
                Some(_) if value.is_null() && !self.part.platform.by_key.is_empty() => continue,
                Some(entry) => json!({field: {entry: value}}),
                None => json!({field: value}),
            };
            layers.config_piece(
                piece.to_string().as_bytes(),
                &Origin::File(self.place(*line)),
            );
        }
        for flag in &self.part.flags {
            if self.part.hangs_on_the_unknown(flag.key) {
                continue;
            }
            layers.flag(
                flag.key,
                flag.value.as_deref(),
                Origin::Flag(Some(self.place(flag.line))),
            );
        }
        if let Some(doubt) = &self.part.doubt {
            layers.unread_file(format!("in {}, {}", self.file, doubt.why));
        }
    }

    /// Those of the [notes](Self::notes) that could change an answer.
    pub fn caveats(&self, policy: &Policy) -> Vec<String> {
        let file = &self.file;
        let is_ours = |origin: &Origin| origin.place().is_some_and(|place| place.file == *file);
        let is_used = Key::ALL
            .iter()
            .any(|&key| is_ours(policy.setting(key).origin()))
            || !policy.refusals().is_empty();
        let group = self
            .name()
            .map(|name| format!(" for {name}"))
            .unwrap_or_default();
        let mut notes = Vec::new();
        if !is_used && self.part.doubt.is_none() && self.part.computed.is_empty() {
            notes.push(format!(
                "{file} gives no setting that bears on eviction{group}, so these are only the \
                 defaults."
            ));
        }
        for key in &self.part.computed {
            notes.push(format!(
                "{file} computes {}, so that is unknown.",
                key.name()
            ));
        }
        for need in &self.part.needs {
            notes.push(format!("{file} needs {need}."));
        }
        notes
    }

    /// How the file was read, and what was assumed.
    pub fn notes(&self, policy: &Policy) -> Vec<String> {
        let mut notes = self.caveats(policy);
        let file = &self.file;
        let Some(platform) = self.platform() else {
            return notes;
        };
        let assumed = self
            .defaults(policy.version())
            .into_iter()
            .filter(|(_, value)| *value != json!({}));
        let assumed: Vec<_> = assumed
            .map(|(key, value)| format!("{} {}", key.name(), flag(key, &value)))
            .collect();
        notes.push(if assumed.is_empty() {
            format!(
                "{file} was read as a file of {} ({}). Whatever it leaves out has the kubelet's \
                 default.",
                platform.title, platform.defaults_from
            )
        } else {
            format!(
                "{file} was read as a file of {}, with these defaults assumed ({}): {}.",
                platform.title,
                platform.defaults_from,
                assumed.join("; ")
            )
        });
        let is_sized = platform.reservation.is_some()
            && policy
                .entry(Key::KubeReserved, "memory")
                .is_some_and(|entry| self.is_assumed(&entry.origin));
        if is_sized && self.present_reservation.is_none() {
            notes.push(
                "That kubeReserved.memory is a guess, since the platform sizes it for each node."
                    .to_owned(),
            );
        }
        notes.extend(self.merging());
        notes
    }

    /// What the file's hard thresholds do to the others.
    pub fn merging(&self) -> Option<String> {
        let title = self.platform()?.title;
        let is_flag = self
            .part
            .flags
            .iter()
            .any(|flag| flag.key == Key::EvictionHard);
        if !is_flag && !self.part.sets(Key::EvictionHard) {
            None
        } else if self.part.platform.by_key.contains(&Key::EvictionHard) && !is_flag {
            Some(format!(
                "Under {title}, hard thresholds that are left out keep the platform's defaults."
            ))
        } else {
            Some(format!(
                "Under {title}, hard thresholds that are given like this replace all the defaults."
            ))
        }
    }
}
