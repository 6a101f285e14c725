//! `evictcast doctor --no-host`: a gate for files of settings, as in a repository's CI.

use std::path::PathBuf;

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
use evictcast_report::table::join_sections;
use evictcast_signals::Quantity;
use serde_json::{Value, json};

pub(super) struct Options<'a> {
    pub size: NodeSize,
    pub skips_unknown: bool,
    pub silence: &'a [FindingId],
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

/// A file that cannot be read does not keep the others from being judged.
pub(super) fn run(
    files: &[PathBuf],
    flags: &Overrides,
    options: &Options,
    shared: &Shared,
) -> Result<(), Failure> {
    if files.is_empty() && flags.flags.is_empty() {
        return Err(Failure::Input(
            "--no-host needs settings to check; give files, or flags such as --eviction-hard"
                .to_owned(),
        ));
    }
    let mut nodes = Vec::new();
    let mut faults = Vec::new();
    let mut unread = Vec::new();
    if files.is_empty() {
        nodes.push(Node::of_settings(flags, options.size));
    }
    for file in files {
        let read = if options.skips_unknown {
            GivenConfig::read_if_meant(file, flags.platform)
        } else {
            GivenConfig::read_all(file, flags.platform).map(HookedFile::Settings)
        };
        match read {
            Ok(HookedFile::Settings(groups)) => {
                nodes.extend(
                    groups
                        .into_iter()
                        .map(|given| node(given, flags, options.size)),
                );
            }
            Ok(HookedFile::SomethingElse(why)) => say(format!("Skipped: {why}")),
            Err(error @ ConfigError::UnreadThresholds(_)) => unread.push(error.to_string()),
            Err(error) => faults.push(error.to_string()),
        }
    }
    // With a file, bad flags are an error. Alone they are what is judged, and become a finding.
    if !files.is_empty() {
        for node in &nodes {
            Overrides::check_flags(node.policy())?;
        }
    }

    let diagnoses: Vec<_> = nodes
        .iter()
        .map(|node| Diagnosis::new(node, None, options.silence))
        .collect();
    let gates: Vec<_> = diagnoses
        .iter()
        .filter_map(|diagnosis| diagnosis.verdict().gate().err())
        .collect();
    let is_one = diagnoses.len() == 1 && files.len() <= 1;
    let text = || {
        let total = (!is_one).then(|| {
            format!(
                "Judged {} of settings, and {} did not pass.\n",
                count(diagnoses.len(), "set"),
                gates.len()
            )
        });
        join_sections(
            diagnoses
                .iter()
                .map(|diagnosis| doctor::text(diagnosis, Vec::new()))
                .chain(total),
        )
    };
    let json = || {
        let mut all: Vec<_> = diagnoses
            .iter()
            .map(|diagnosis| doctor::json(diagnosis, None))
            .collect();
        if is_one { all.remove(0) } else { together(all) }
    };
    if !diagnoses.is_empty() || faults.is_empty() && unread.is_empty() {
        shared.output.print(text, json)?;
    }
    if !faults.is_empty() {
        faults.extend(unread);
        return Err(Failure::Input(faults.join("\n")));
    }
    if !unread.is_empty() {
        return Err(Failure::Environment(unread.join("\n")));
    }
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
fn together(reports: Vec<Value>) -> Value {
    let findings = reports.iter().flat_map(|report| {
        let own = report["findings"].as_array().into_iter().flatten().cloned();
        own.map(|mut finding| {
            finding["file"] = report["file"].clone();
            finding["group"] = report["group"].clone();
            finding
        })
    });
    json!({"findings": findings.collect::<Value>(), "files": reports})
}
