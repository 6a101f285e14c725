//! MicroK8s, whose `kubelite` reads the kubelet's flags from a file.

use std::path::Path;

use evictcast_formats::systemd;
use evictcast_signals::Place;

use super::{Distribution, Launch};
use crate::discover::args::{Args, Word};

use crate::host::Host;
use crate::host::root::{ReadError, optional};

const ARGS_FILE: &str = "/var/snap/microk8s/current/args/kubelet";
pub(crate) const SNAP: &str = "/snap/microk8s/current";

/// The launch from the file that a running `kubelite` names, or else from the usual one.
pub(crate) fn launch(host: &Host, named: Option<&str>) -> Result<Option<Launch>, ReadError> {
    let file = Path::new(named.unwrap_or(ARGS_FILE));
    let read = read_args(host, file);
    let Some(args) = (if named.is_some() {
        Some(read?)
    } else {
        optional(read)?
    }) else {
        return Ok(None);
    };
    Ok(Some(Launch {
        args,
        source: file.to_owned(),
        distribution: Some(Distribution::MicroK8s),
        containerd: optional(read_args(host, &file.with_file_name("containerd")))?,
        ..Launch::default()
    }))
}

fn read_args(host: &Host, file: &Path) -> Result<Args, ReadError> {
    let revision = file
        .ancestors()
        .nth(2)
        .unwrap_or(file)
        .display()
        .to_string();
    let variables = [
        ("SNAP_DATA", revision.as_str()),
        ("SNAP_COMMON", "/var/snap/microk8s/common"),
        ("SNAP", SNAP),
    ];
    let expand = |word: String| {
        variables.iter().fold(word, |word, (name, value)| {
            word.replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value)
        })
    };
    let text = host.read_text(file)?;
    Ok(Args::parse((1..).zip(text.lines()).flat_map(
        |(line, text)| {
            let place = Place {
                file: file.display().to_string(),
                line: Some(line),
            };
            let words = systemd::split(text)
                .into_iter()
                .take_while(|word| !word.starts_with('#'));
            words.map(move |word| Word::new(expand(word), Some(&place)))
        },
    )))
}
