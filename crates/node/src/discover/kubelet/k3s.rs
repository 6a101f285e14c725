//! k3s and RKE2, which build the kubelet's arguments from their own settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use evictcast_signals::{Fact, Place};
use serde::Deserialize;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{Distribution, Launch};
use crate::discover::args::{Args, Word};
use crate::discover::systemd::Service;
use crate::host::Host;
use crate::host::root::{ReadError, optional};

const UNITS: [(&str, &str); 4] = [
    ("k3s", "k3s"),
    ("k3s", "k3s-agent"),
    ("rke2", "rke2-server"),
    ("rke2", "rke2-agent"),
];
const SOCKET: &str = "/run/k3s/containerd/containerd.sock";
/// What releases from before the drop-in directory pass as flags.
const BUILT_IN: [&str; 3] = [
    "--eviction-hard=imagefs.available<5%,nodefs.available<5%",
    "--eviction-minimum-reclaim=imagefs.available=10%,nodefs.available=10%",
    "--fail-swap-on=false",
];

/// k3s blanks its own arguments once it runs, so they are taken from its unit.
pub(super) fn running(host: &Host, role: &str, shown: Args) -> Result<Option<Launch>, ReadError> {
    for unit in ["k3s", "k3s-agent"] {
        if let Some(service) = Service::load(host, unit)?
            && let Some((_, args)) = service.start_of("k3s")
            && args
                .positionals
                .first()
                .is_some_and(|word| word.text == role)
        {
            let args = if shown.flags.is_empty() { args } else { shown };
            return launch(host, "k3s", &service, args);
        }
    }
    launch(host, "k3s", &Service::default(), shown)
}

pub(super) fn stopped(host: &Host) -> Result<Option<Launch>, ReadError> {
    for (program, unit) in UNITS {
        if let Some(service) = Service::load(host, unit)?
            && let Some((binary, args)) = service.start_of(program)
        {
            let launch = launch(host, program, &service, args)?;
            return Ok(launch.map(|launch| Launch { binary, ..launch }));
        }
    }
    Ok(None)
}

fn launch(
    host: &Host,
    program: &str,
    service: &Service,
    given: Args,
) -> Result<Option<Launch>, ReadError> {
    let variable = |name: &str| {
        let value = service
            .environment
            .get(&format!("{}_{name}", program.to_uppercase()));
        value.map(|word| word.text.clone())
    };
    let config = variable("CONFIG_FILE")
        .or(given.value(&["config", "c"]).map(str::to_owned))
        .unwrap_or_else(|| format!("/etc/rancher/{program}/config.yaml"));
    // The file's settings become flags ahead of the real ones.
    let mut k3s_args = Args::parse(config_as_flags(host, &config)?);
    k3s_args.flags.extend(given.flags);
    let is_on = |name| k3s_args.has(&[name]) && k3s_args.value(&[name]) != Some("false");
    if is_on("disable-agent") {
        return Ok(None);
    }

    let data_dir = k3s_args
        .value(&["data-dir", "d"])
        .map(str::to_owned)
        .or(variable("DATA_DIR"));
    let agent =
        PathBuf::from(data_dir.unwrap_or(format!("/var/lib/rancher/{program}"))).join("agent");
    let endpoint = if is_on("docker") {
        "/run/k3s/cri-dockerd/cri-dockerd.sock"
    } else {
        k3s_args
            .value(&["container-runtime-endpoint"])
            .unwrap_or(SOCKET)
    };
    let drop_ins = agent.join("etc/kubelet.conf.d");
    let has_drop_ins = host.exists(&drop_ins)?;
    let mut built_in = vec![format!("--container-runtime-endpoint={endpoint}")];
    if has_drop_ins {
        built_in.push(format!("--config-dir={}", drop_ins.display()));
    } else {
        built_in.extend(BUILT_IN.map(str::to_owned));
    }

    let extra = Args::parse(k3s_args.all(&["kubelet-arg"]).filter_map(|flag| {
        let text = flag.value.as_deref()?.trim_start_matches('-');
        Some(Word::new(format!("--{text}"), flag.place.as_ref()))
    }));
    // After `GetArgs`: a `kubelet-arg` replaces the built-in flag, unless its name ends in + or -.
    let mut args = Args::of(built_in);
    args.flags.retain(|flag| !extra.has(&[&flag.name]));
    for mut flag in extra.flags {
        flag.name
            .truncate(flag.name.trim_end_matches(['+', '-']).len());
        // The files that these name were copied into the drop-in directory.
        if !(has_drop_ins && flag.name.starts_with("config")) {
            args.flags.push(flag);
        }
    }

    let path = |name: &str| agent.join(name).display().to_string();
    let containerd = [
        "--address",
        SOCKET,
        "--config",
        &path("etc/containerd/config.toml"),
        "--root",
        &path("containerd"),
    ];
    Ok(Some(Launch {
        args,
        source: service.unit.clone(),
        distribution: Some(if program == "k3s" {
            Distribution::K3s
        } else {
            Distribution::Rke2
        }),
        containerd: Some(Args::of(containerd)),
        at_most: (!has_drop_ins).then(|| Fact::K3sPassesFlags.newest()),
        dropped: service.dropped.clone(),
        ..Launch::default()
    }))
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Values {
    One(String),
    Switch(bool),
    Many(Vec<String>),
    Other(serde::de::IgnoredAny),
}

/// `config.yaml` and then `config.yaml.d`. A later key replaces an earlier, unless it ends in `+`.
fn config_as_flags(host: &Host, config: &str) -> Result<Vec<Word>, ReadError> {
    let drop_ins = host.glob(&Path::new(&format!("{config}.d")).join("*"))?;
    let is_yaml = |path: &PathBuf| {
        path.extension().is_some_and(|ending| {
            ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml")
        })
    };
    let mut settings: BTreeMap<String, Vec<Word>> = BTreeMap::new();
    for file in [PathBuf::from(config)]
        .into_iter()
        .chain(drop_ins.into_iter().filter(is_yaml))
    {
        let Some(bytes) = optional(host.read(&file))? else {
            continue;
        };
        for (key, values) in parse(&file, &bytes)? {
            let place = Place {
                file: file.display().to_string(),
                line: Some(values.referenced.line()),
            };
            let name = key.trim_end_matches('+');
            let texts = match values.value {
                Values::One(text) => vec![text],
                Values::Switch(on) => vec![on.to_string()],
                Values::Many(texts) => texts,
                Values::Other(_) => Vec::new(),
            };
            let words = settings.entry(name.to_owned()).or_default();
            if name == key {
                words.clear();
            }
            words.extend(
                texts
                    .iter()
                    .map(|text| Word::new(format!("--{name}={text}"), Some(&place))),
            );
        }
    }
    Ok(settings.into_values().flatten().collect())
}

fn parse(file: &Path, mut bytes: &[u8]) -> Result<BTreeMap<String, Spanned<Values>>, ReadError> {
    // The file holds the cluster's token, so an error shows no snippet of it.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: 32, max_nodes: 50_000 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 50_000 },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let first = serde_saphyr::read_with_options(&mut bytes, options).next();
    first
        .transpose()
        .map(Option::unwrap_or_default)
        .map_err(|error| {
            let place = error
                .location()
                .map(|at| format!(" on line {}", at.line()))
                .unwrap_or_default();
            ReadError::invalid(
                file,
                format!("is not valid YAML{place}; check the quotes, brackets and indentation"),
            )
        })
}
