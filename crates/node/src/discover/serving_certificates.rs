//! Finds the certificates by which this node's kubelet can be verified, after its `InitializeTLS`.
//!
//! Only root can write these files, so they deserve as much trust as the kubelet itself.

use std::path::{Path, PathBuf};

use evictcast_formats::base::yaml;
use evictcast_formats::kube::serving_certificates::ServingCertificates;
use serde::Deserialize;

use super::kubelet::{Kubelet, Launch};
use super::settings::absolute;
use crate::host::Host;
use crate::host::processes::Processes;

/// It does not move with `--root-dir`.
const DEFAULT_CERT_DIR: &str = "/var/lib/kubelet/pki";
/// OpenShift signs kubelets' certificates with an authority that a pod's own bundle lacks.
const OPENSHIFT_SIGNERS: &str = "/etc/kubernetes/kubelet-ca.crt";

/// A file that cannot be read adds nothing. The request then fails, and says why.
pub fn find(host: &Host, processes: &Processes) -> ServingCertificates {
    let launch = Kubelet::find(host, processes).launch.ok().flatten();
    let own = own_certificate(host, launch.as_ref());
    ServingCertificates {
        own: host.read_text(own).into_iter().collect(),
        signers: host.read_text(OPENSHIFT_SIGNERS).into_iter().collect(),
    }
}

/// The certificate that the kubelet is given, or else the one that it makes for itself.
fn own_certificate(host: &Host, launch: Option<&Launch>) -> PathBuf {
    let flag = |name| Some(absolute(launch, launch?.args.value(&[name])?));
    if let Some(file) = flag("tls-cert-file") {
        return file;
    }
    let mut settings_files = Vec::from_iter(flag("config"));
    if let Some(directory) = flag("config-dir") {
        let files = host.walk(&directory).unwrap_or_default().into_iter();
        settings_files.extend(files.filter(|file| file.extension() == Some("conf".as_ref())));
    }
    for file in settings_files.iter().rev() {
        if let Some(named) = certificate_named_in(host, file) {
            return named;
        }
    }
    flag("cert-dir")
        .unwrap_or_else(|| DEFAULT_CERT_DIR.into())
        .join("kubelet.crt")
}

/// The kubelet takes a relative path to start at the settings' own directory.
fn certificate_named_in(host: &Host, settings_file: &Path) -> Option<PathBuf> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Settings {
        tls_cert_file: Option<String>,
    }
    let documents = yaml::documents::<Settings>(&host.read(settings_file).ok()?).ok()?;
    let named = documents.into_iter().next()?.tls_cert_file?;
    if named.is_empty() {
        return None;
    }
    Some(settings_file.parent()?.join(named))
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::discover::scan;
    use crate::testing::HostTree;

    fn found_with(flags: &str, config: &str) -> ServingCertificates {
        let tree = Tree::bare()
            .file("/etc/k/config.yaml", config)
            .file("/etc/k/more/10.conf", "tlsCertFile: /certs/drop-in.crt")
            .file("/etc/k/relative.crt", "relative")
            .file("/certs/drop-in.crt", "drop-in")
            .file("/certs/flag.crt", "flag")
            .file("/certs/kubelet.crt", "moved")
            .file("/var/lib/kubelet/pki/kubelet.crt", "default")
            .file(OPENSHIFT_SIGNERS, "signer")
            .process(
                100,
                format!("/usr/bin/kubelet --config=/etc/k/config.yaml {flags}").trim(),
            );
        find(&tree.host(), &scan(&tree.host()))
    }

    #[test]
    fn the_certificate_is_looked_for_where_the_kubelet_looks() {
        let names_one = "tlsCertFile: relative.crt";
        for (flags, config, expected) in [
            ("--root-dir=/data", "maxPods: 110", "default"),
            ("--cert-dir=/certs", "tlsCertFile: ''", "moved"),
            ("--cert-dir=/certs", names_one, "relative"),
            ("--config-dir=/etc/k/more", names_one, "drop-in"),
            ("--tls-cert-file /certs/flag.crt", names_one, "flag"),
        ] {
            let found = found_with(flags, config);
            assert_eq!(found.own, [expected], "{flags}");
            assert_eq!(found.signers, ["signer"]);
        }
    }
}
