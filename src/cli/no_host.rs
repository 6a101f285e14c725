//! `evictcast doctor --no-host`: a gate for files of settings, as in a repository's CI.

use std::path::{Path, PathBuf};

use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_formats::base::text::count;
use evictcast_formats::platform::{ConfigError, GivenConfig, HookedFile, NodeSize};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::node::Node;
use evictcast_report::doctor;
use evictcast_report::repository::{Repository, UnreadFile};
use evictcast_report::table::join_sections;
use evictcast_signals::Quantity;
use serde_json::{Value, json};

use super::settings_files;
use super::targets::{self, Syntax, Target};

pub(super) struct Options<'a> {
    pub size: NodeSize,
    pub skips_unknown: bool,
    pub silence: &'a [FindingId],
    pub excluded: &'a [PathBuf],
    pub sarif: Option<&'a Path>,
}

/// No node or disk is smaller, so a size below this has lost its unit.
const SMALLEST_SIZE: i64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum NodeSizeError {
    #[error(transparent)]
    NotAQuantity(#[from] evictcast_signals::ParseError),
    #[error("{0} is too small; give a unit, as in 16Gi")]
    TooSmall(String),
    #[error("write it like 16Gi, or memory=16Gi,nodefs=100Gi")]
    UnknownPart,
}

pub(super) fn node_size(text: &str) -> Result<NodeSize, NodeSizeError> {
    let mut size = NodeSize::default();
    for piece in text.split(',') {
        let (name, amount) = piece.split_once('=').unwrap_or(("memory", piece));
        let bytes = amount.trim().parse::<Quantity>()?.value();
        if bytes < SMALLEST_SIZE {
            return Err(NodeSizeError::TooSmall(amount.to_owned()));
        }
        match name.trim() {
            "memory" => size.memory = Some(bytes),
            "nodefs" | "disk" => size.nodefs = Some(bytes),
            "imagefs" => size.imagefs = Some(bytes),
            _ => return Err(NodeSizeError::UnknownPart),
        }
    }
    Ok(size)
}

/// What came of reading the files. One that cannot be read does not keep the others from being
/// judged.
#[derive(Default)]
struct Reading {
    groups: Vec<GivenConfig>,
    errors: Vec<(PathBuf, ConfigError)>,
    files: usize,
    has_folder: bool,
}

impl Reading {
    fn of(paths: &[PathBuf], flags: &Overrides, options: &Options) -> Result<Self, Failure> {
        let mut reading = Self::default();
        for path in paths {
            if path.is_dir() {
                reading.has_folder = true;
                for file in settings_files::in_folder(path, options.excluded)? {
                    reading.add(&file, GivenConfig::read_if_meant(&file, flags.platform));
                }
            } else if options.skips_unknown {
                let read = GivenConfig::read_if_meant(path, flags.platform);
                if let Ok(HookedFile::SomethingElse(why)) = &read {
                    say(format!("Skipped: {why}"));
                }
                reading.add(path, read);
            } else {
                reading.add(
                    path,
                    GivenConfig::read_all(path, flags.platform).map(HookedFile::Settings),
                );
            }
        }
        Ok(reading)
    }

    fn add(&mut self, file: &Path, read: Result<HookedFile, ConfigError>) {
        self.files += 1;
        match read {
            Ok(HookedFile::Settings(groups)) => self.groups.extend(groups),
            Ok(HookedFile::SomethingElse(_)) => {}
            Err(error) => self.errors.push((file.to_owned(), error)),
        }
    }

    fn unread(&self) -> Vec<UnreadFile> {
        let of_error = |(file, error): &(PathBuf, ConfigError)| UnreadFile {
            file: file.display().to_string(),
            line: error.line(),
            why: error.cause(),
        };
        self.errors.iter().map(of_error).collect()
    }

    fn gate(&self) -> Result<(), Failure> {
        if self.errors.is_empty() {
            return Ok(());
        }
        // A folder's report has them already.
        let message = if self.has_folder {
            format!(
                "{} could not be read; fix each, or leave it out with --exclude",
                count(self.errors.len(), "file")
            )
        } else {
            let errors: Vec<String> = self
                .errors
                .iter()
                .map(|(_, error)| error.to_string())
                .collect();
            errors.join("\n")
        };
        let is_unknown =
            |error: &ConfigError| matches!(error, ConfigError::UnreadThresholds { .. });
        if self.errors.iter().all(|(_, error)| is_unknown(error)) {
            Err(Failure::Environment(message))
        } else {
            Err(Failure::Input(message))
        }
    }
}

pub(super) fn run(
    paths: &[PathBuf],
    flags: &Overrides,
    options: &Options,
    shared: &Shared,
) -> Result<(), Failure> {
    if paths.is_empty() && flags.flags.is_empty() {
        return Err(Failure::Input(
            "--no-host needs settings to check; give files, a folder, or flags such as \
             --eviction-hard"
                .to_owned(),
        ));
    }
    let sarif = Target {
        command: "doctor",
        flag: "--sarif",
        path: options.sarif,
        syntax: Syntax::Json,
    };
    targets::check([sarif], paths.iter().map(PathBuf::as_path))?;
    let reading = Reading::of(paths, flags, options)?;
    let mut nodes = Vec::new();
    for given in &reading.groups {
        let node = node(given.clone(), flags, options.size);
        // With a file, bad flags are an error. Alone they are what is judged, and become a finding.
        Overrides::check_flags(node.policy())?;
        nodes.push(node);
    }
    if paths.is_empty() {
        nodes.push(Node::of_settings(flags, options.size));
    }

    let diagnoses: Vec<_> = nodes
        .iter()
        .map(|node| Diagnosis::new(node, None, options.silence))
        .collect();
    let gates: Vec<_> = diagnoses
        .iter()
        .filter_map(|diagnosis| diagnosis.verdict().gate().err())
        .collect();
    let unread = reading.unread();
    let repository = Repository {
        diagnoses: &diagnoses,
        unread: &unread,
        files_looked_at: reading.files,
    };
    let is_one = diagnoses.len() == 1 && paths.len() <= 1 && !reading.has_folder;
    let text = || {
        if reading.has_folder {
            return repository.text(shared.verbosity());
        }
        let total = (!is_one).then(|| {
            format!(
                "Judged {} of settings, and {} did not pass.\n",
                count(diagnoses.len(), "set"),
                gates.len()
            )
        });
        let each = diagnoses
            .iter()
            .map(|it| doctor::text(it, Vec::new(), shared.verbosity()));
        join_sections(total.into_iter().chain(each))
    };
    let json = || {
        let mut all: Vec<_> = diagnoses
            .iter()
            .map(|diagnosis| doctor::json(diagnosis, None))
            .collect();
        if is_one {
            all.remove(0)
        } else {
            together(all, &unread)
        }
    };
    if !diagnoses.is_empty() || reading.has_folder || unread.is_empty() {
        shared.output.print(text, json)?;
    }
    sarif.save_text(|| format!("{:#}\n", repository.sarif()))?;
    reading.gate()?;
    gates
        .into_iter()
        .min_by_key(Failure::exit_code)
        .map_or(Ok(()), Err)
}

fn node(mut given: GivenConfig, flags: &Overrides, size: NodeSize) -> Node {
    given.node_memory = size.memory;
    let version = flags.version.or(given.version());
    Node::of_settings(
        &Overrides {
            config: Some(given),
            version,
            ..flags.clone()
        },
        size,
    )
}

/// Each report, and all of their findings in one list.
fn together(reports: Vec<Value>, unread: &[UnreadFile]) -> Value {
    let unread = unread
        .iter()
        .map(|it| json!({"file": it.file, "line": it.line, "reason": it.why}));
    let findings = reports.iter().flat_map(|report| {
        let own = report["findings"].as_array().into_iter().flatten().cloned();
        own.map(|mut finding| {
            finding["file"] = report["file"].clone();
            finding["group"] = report["group"].clone();
            finding
        })
    });
    json!({
        "findings": findings.collect::<Value>(),
        "files": reports,
        "unread": unread.collect::<Value>(),
    })
}
