//! Learns the kubelet's version without running anything on the host.

use std::path::Path;

use evictcast_formats::base::input::decode;
use evictcast_formats::base::provenance::Provenance;
use evictcast_signals::{Fact, Version};

use super::kubelet::{Distribution, KubeletState, Launch, microk8s};
use crate::host::Host;
use crate::host::root::LARGE_FILE;

const DPKG_STATUS: &str = "/var/lib/dpkg/status";
/// Flags that went away with dockershim.
const DOCKERSHIM_FLAGS: [&str; 5] = [
    "network-plugin",
    "cni-bin-dir",
    "cni-conf-dir",
    "docker-endpoint",
    "image-pull-progress-deadline",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeletRelease {
    pub version: Version,
    pub provenance: Provenance,
    /// Where the version was learned, or why it was assumed.
    pub basis: String,
}

impl KubeletRelease {
    pub fn measured(version: Version, source: impl Into<String>) -> Self {
        Self {
            version,
            provenance: Provenance::Measured,
            basis: source.into(),
        }
    }

    pub fn given(version: Version, source: impl Into<String>) -> Self {
        Self {
            version,
            provenance: Provenance::Given,
            basis: source.into(),
        }
    }

    pub fn assumed(version: Version, why: impl Into<String>) -> Self {
        Self {
            version,
            provenance: Provenance::Assumed,
            basis: why.into(),
        }
    }

    pub fn newest() -> Self {
        Self::assumed(Version::NEWEST, "the newest that evictcast knows")
    }

    /// `given` is the value of `--kubelet-version`.
    pub(crate) fn given_or_newest(given: Option<Version>) -> Self {
        match given {
            Some(version) => Self::given(version, "--kubelet-version"),
            None => Self::newest(),
        }
    }

    pub fn is_assumed(&self) -> bool {
        self.provenance == Provenance::Assumed
    }

    pub fn learn(host: &Host, presence: &KubeletState, launch: &Launch) -> Self {
        let executable = match presence {
            KubeletState::Running(process) => host.link_target(process.file("exe")),
            _ => host.resolve(&launch.binary).ok(),
        };
        let paths = [executable.as_ref(), Some(&launch.binary)];
        if let Some(version) = paths.into_iter().flatten().find_map(|path| in_path(path)) {
            return Self::measured(version, "the binary's path");
        }
        match recorded(host, launch) {
            // The kernel adds this to the name of a binary that an upgrade has replaced.
            Some((version, file))
                if executable
                    .is_some_and(|path| path.to_string_lossy().ends_with(" (deleted)")) =>
            {
                Self::assumed(
                    version,
                    format!("that in {file}, which is newer than the process"),
                )
            }
            Some((version, file)) => Self::measured(version, file),
            None => bounded(launch),
        }
    }
}

/// A directory or file named like `v1.30.4` or `kubelet-1.30.4`.
fn in_path(path: &Path) -> Option<Version> {
    let parts = path.iter().rev().filter_map(|part| part.to_str());
    parts
        .filter(|part| part.matches('.').count() >= 2)
        .find_map(|part| {
            part.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "-_".contains(c))
                .parse()
                .ok()
        })
}

fn recorded(host: &Host, launch: &Launch) -> Option<(Version, String)> {
    let parse = |text: &str, file: &str| {
        Some((
            text.trim().trim_matches(['"', '\'']).parse().ok()?,
            file.to_owned(),
        ))
    };
    if launch.distribution == Some(Distribution::MicroK8s) {
        let file = format!("{}/meta/snap.yaml", microk8s::SNAP);
        let text = host.read_text(&file).ok()?;
        return parse(
            text.lines()
                .find_map(|line| line.strip_prefix("version:"))?,
            &file,
        );
    }
    // The package's version applies only if the kubelet is the packaged binary.
    let is_packaged = ["/usr/bin/kubelet", "/bin/kubelet", "kubelet"]
        .map(Path::new)
        .contains(&&*launch.binary);
    let kind = host
        .read_text("/kind/version")
        .ok()
        .and_then(|text| parse(&text, "/kind/version"));
    kind.or_else(|| {
        parse(
            &is_packaged.then(|| packaged(host, &["kubelet"]))??,
            DPKG_STATUS,
        )
    })
}

/// The version of whichever of these packages is installed.
pub fn packaged(host: &Host, names: &[&str]) -> Option<String> {
    host.cached(DPKG_STATUS, names[0], || {
        let bytes = host.timed(DPKG_STATUS, |root, path| root.read(path, LARGE_FILE))?;
        let status = decode(&bytes);
        let version = names.iter().find_map(|name| installed(&status, name));
        Ok(version.map(|version| version.trim().to_owned()))
    })
    .ok()?
}

fn installed<'a>(status: &'a str, package: &str) -> Option<&'a str> {
    let lines = status.lines().map(str::trim_end);
    let lines = lines.skip_while(|line| line.strip_prefix("Package: ") != Some(package));
    let stanza: Vec<&str> = lines.take_while(|line| !line.is_empty()).collect();
    let field = |name| stanza.iter().find_map(|line| line.strip_prefix(name));
    if field("Status:").is_none_or(|status| status.ends_with(" installed")) {
        field("Version:")
    } else {
        None
    }
}

/// The newest version that accepts the kubelet's flags.
fn bounded(launch: &Launch) -> KubeletRelease {
    let having = |fact: Fact, flag: &str| {
        KubeletRelease::assumed(fact.newest(), format!("the last that has --{flag}"))
    };
    if let Some(flag) = launch.args.all(&DOCKERSHIM_FLAGS).next() {
        return having(Fact::Dockershim, &flag.name);
    }
    match (launch.args.value(&["container-runtime"]), launch.at_most) {
        (Some("docker"), _) => having(Fact::Dockershim, "container-runtime=docker"),
        (Some(_), _) => having(Fact::ContainerRuntimeFlag, "container-runtime"),
        (None, Some(version)) => {
            KubeletRelease::assumed(version, "the last without kubelet.conf.d")
        }
        (None, None) => KubeletRelease::newest(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_the_paths_that_distributions_use() {
        for path in [
            "/var/lib/minikube/binaries/v1.30.4/kubelet",
            "/var/lib/rancher/rke2/data/v1.30.4-rke2r1-0a1b/bin/kubelet",
            "/usr/local/bin/kubelet-1.30.4",
        ] {
            assert_eq!(in_path(Path::new(path)), Some(Version::minor(30)), "{path}");
        }
        assert_eq!(in_path(Path::new("/snap/microk8s/7964/kubelite")), None);
    }

    #[test]
    fn a_removed_package_gives_no_version() {
        let status =
            |state| format!("Package: kubelet\nStatus: {state}\nVersion: 1.2\n\nPackage: z\n");
        assert_eq!(
            installed(&status("hold ok installed"), "kubelet"),
            Some(" 1.2")
        );
        assert_eq!(
            installed(&status("deinstall ok config-files"), "kubelet"),
            None
        );
    }
}
