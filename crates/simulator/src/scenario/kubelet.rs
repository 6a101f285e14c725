//! A scenario's kubelet settings, as layers.

use std::path::Path;

use evictcast_formats::base::input;
use evictcast_formats::base::yaml::{At, YamlError};
use evictcast_formats::platform::GivenConfig;
use evictcast_node::discover::args::{Args, Word};
use evictcast_node::discover::settings::{Overrides, Settings};
use evictcast_node::model::run::ignored_settings;
use evictcast_signals::{Key, Layers, Place, Policy, Version, closest};
use serde_json::Value;

use super::ScenarioText;
use super::file::Kubelet;

/// The settings, and a note for each thing in them that has no effect.
pub(super) fn policy(
    source: &ScenarioText,
    kubelet: &Kubelet,
    overrides: &Overrides,
) -> Result<(Policy, Vec<String>), YamlError> {
    let parse = |text: &At<String>| {
        text.parse::<Version>()
            .map_err(|error| text.fault(error.to_string()))
    };
    let written = kubelet.version.as_ref().map(parse);
    let version = overrides.version.or(written.transpose()?);
    let mut notes = Vec::new();
    if version.is_none() {
        notes.push(format!(
            "No kubelet version is given, so {} is assumed.",
            Version::NEWEST
        ));
    }

    let mut layers = Layers::new(version.unwrap_or(Version::NEWEST));
    let mut own_file = Overrides::default();
    let config = if overrides.config.is_none() {
        kubelet.config.as_ref()
    } else {
        None
    };
    match config.map(|config| (config, &config.value)) {
        None => layers.empty_config_file(),
        Some((config, Value::String(path))) => {
            let given = GivenConfig::read(&source.beside(Path::new(path)), overrides.platform)
                .map_err(|error| config.fault(error))?;
            given.check().map_err(|failure| config.fault(failure))?;
            given.add_to(&mut layers);
            own_file.config = Some(given);
        }
        Some((_, Value::Object(_))) => {
            let text = input::decode(&source.bytes);
            layers.config_within(&source.label, text.as_bytes(), &["kubelet", "config"]);
        }
        Some((config, _)) => {
            return Err(config.fault("write a KubeletConfiguration's fields here, or its path"));
        }
    }

    let flags = kubelet.flags.as_deref().unwrap_or_default();
    for flag in flags {
        notes.extend(check_flag(flag)?);
    }
    let word = |flag: &At<String>| {
        Word::new(
            &flag.value,
            Some(&Place {
                file: source.label.clone(),
                line: Some(flag.line()),
            }),
        )
    };
    Args::parse(flags.iter().map(word)).add_to(&mut layers);

    let policy = Settings::overridden(layers, overrides).policy;
    notes.extend(
        ignored_settings(&policy)
            .chain(own_file.notes(&policy))
            .chain(overrides.notes(&policy)),
    );
    Ok((policy, notes))
}

/// A misspelt flag is an error, as it is to the kubelet. Any other that we do not read gets a note.
fn check_flag(flag: &At<String>) -> Result<Option<String>, YamlError> {
    let Some(name) = flag
        .strip_prefix("--")
        .and_then(|rest| rest.split('=').next())
    else {
        return Ok(None);
    };
    match closest(name, Key::ALL.iter().filter_map(|key| key.flag())) {
        Some(known) if known == name.replace('_', "-") => Ok(None),
        Some(meant) => Err(flag.fault(format!(
            "the kubelet has no flag --{name}; did you mean --{meant}?"
        ))),
        None if name.contains(' ') => Err(flag.fault("write one flag to an item, as --name=value")),
        None if name == "config" || name == "config-dir" => {
            Err(flag.fault("give the configuration as kubelet.config instead"))
        }
        None => Ok(Some(format!("The flag --{name} is not modelled."))),
    }
}
