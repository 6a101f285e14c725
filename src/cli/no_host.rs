//! `evictcast doctor --no-host`: a gate for files of settings, as in a repository's CI.

use std::path::PathBuf;

use evictcast_signals::Quantity;
use serde_json::Value;
use serde_json::json;

use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_formats::base::text::count;
use evictcast_formats::platform::GivenConfig;
use evictcast_formats::platform::NodeSize;
use evictcast_formats::platform::Unknown;
use evictcast_node::discover::Node;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::diagnosis::NO_HOST;
use evictcast_report::doctor;
use evictcast_report::table::join_sections;

pub struct Options<'a> {
    pub size: NodeSize,
    pub skips_unknown: bool,
    pub silence: &'a [FindingId],
}

pub fn node_size(text: &str) -> Result<NodeSize, String> {
    let mut size = NodeSize::default();
    for piece in text.split(',') {
        let (name, amount) = piece.split_once('=').unwrap_or(("memory", piece));
        let bytes = amount.trim().parse::<Quantity>().map_err(|error| error.to_string())?.value();
        *match name.trim() {
            "memory" => &mut size.memory,
            "nodefs" | "disk" => &mut size.nodefs,
            "imagefs" => &mut size.imagefs,
            _ => return Err("write it like 16Gi, or memory=16Gi,nodefs=100Gi".to_owned()),
        } = Some(
            Some(bytes)
                .filter(|bytes| *bytes >= 64 << 20)
                .ok_or(format!("{amount} is too small; give a unit, as in 16Gi"))?,
        );
    }
    Ok(size)
}

/// A file that cannot be read does not keep the others from being judged.
pub fn run(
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
    let (mut nodes, mut faults) = (Vec::new(), Vec::new());
    nodes.extend(files.is_empty().then(|| Node::of_settings(flags, options.size, NO_HOST)));
    for file in files {
        match GivenConfig::read_all(file, flags.platform) {
            Ok(Ok(groups))
                if options.skips_unknown && groups.iter().any(GivenConfig::lacks_header) =>
            {
                say(format!("Skipped: {} names no kind", file.display()))
            }
            Ok(Ok(groups)) => {
                nodes.extend(groups.into_iter().map(|given| node(given, flags, options.size)))
            }
            Ok(Err(Unknown(why))) if options.skips_unknown => {
                say(format!("Skipped: {}", why.split("; ").next().unwrap_or(&why)))
            }
            Ok(Err(Unknown(why))) => faults.push(why),
            Err(failure) => faults.extend(failure.message().map(str::to_owned)),
        }
    }
    // With a file, bad flags are an error. Alone they are what is judged, and become a finding.
    nodes
        .iter()
        .filter(|_| !files.is_empty())
        .try_for_each(|node| Overrides::check_flags(node.policy()))?;

    let diagnoses =
        Vec::from_iter(nodes.iter().map(|node| Diagnosis::new(node, None, options.silence)));
    let gates =
        Vec::from_iter(diagnoses.iter().filter_map(|diagnosis| diagnosis.verdict().gate().err()));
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
            diagnoses.iter().map(|diagnosis| doctor::text(diagnosis, Vec::new())).chain(total),
        )
    };
    let json = || {
        let mut all =
            Vec::from_iter(diagnoses.iter().map(|diagnosis| doctor::json(diagnosis, None)));
        if is_one { all.remove(0) } else { together(all) }
    };
    if !diagnoses.is_empty() || faults.is_empty() {
        shared.output.print(text, json)?;
    }
    match gates.into_iter().min_by_key(Failure::exit_code) {
        _ if !faults.is_empty() => Err(Failure::Input(faults.join("\n"))),
        gate => gate.map_or(Ok(()), Err),
    }
}

fn node(mut given: GivenConfig, flags: &Overrides, size: NodeSize) -> Node {
    given.node_memory = size.memory;
    let version = flags.version.or(given.version());
    Node::of_settings(&Overrides { config: Some(given), version, ..flags.clone() }, size, NO_HOST)
}

/// Each report, and all of their findings in one list.
fn together(reports: Vec<Value>) -> Value {
    let findings = reports.iter().flat_map(|report| {
        let own = report["findings"].as_array().into_iter().flatten().cloned();
        own.map(|mut finding| {
            (finding["file"], finding["group"]) = (report["file"].clone(), report["group"].clone());
            finding
        })
    });
    json!({"findings": findings.collect::<Value>(), "files": reports})
}
