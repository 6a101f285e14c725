//! A stopped k0s. A running one has an ordinary kubelet process.

use std::path::Path;

use super::{Distribution, Launch};
use crate::discover::args::Args;
use crate::discover::systemd::{Service, words};
use crate::host::Host;
use crate::host::root::ReadError;

pub(super) fn stopped(host: &Host) -> Result<Option<Launch>, ReadError> {
    for unit in ["k0sworker", "k0scontroller"] {
        let Some(service) = Service::load(host, unit)? else {
            continue;
        };
        let Some((binary, k0s_args)) = service.start_of("k0s") else {
            continue;
        };
        if unit == "k0scontroller" && !k0s_args.has(&["enable-worker", "single"]) {
            continue;
        }
        let data_dir = k0s_args.value(&["data-dir"]).unwrap_or("/var/lib/k0s");
        let root_dir = format!("{data_dir}/kubelet");
        // k0s fetches this file from the cluster, and a reboot removes it.
        let config = "/run/k0s/kubelet/config.yaml";
        let older = format!("{data_dir}/kubelet-config.yaml");
        let config = if !host.exists(config)? && host.exists(&older)? {
            &older
        } else {
            config
        };
        host.read(Path::new(config))?;

        let socket = "/run/k0s/containerd.sock";
        let endpoint = k0s_args
            .value(&["cri-socket"])
            .map_or(socket, |socket| socket.trim_start_matches("remote:"));
        let mut args = Args::of([
            format!("--config={config}"),
            format!(
                "--root-dir={}",
                k0s_args.value(&["kubelet-root-dir"]).unwrap_or(&root_dir)
            ),
            format!("--container-runtime-endpoint={endpoint}"),
        ]);
        for flag in k0s_args.all(&["kubelet-extra-args"]) {
            let extra = words::split_at(
                flag.value.as_deref().unwrap_or_default(),
                flag.place.as_ref(),
            );
            args.flags.extend(Args::parse(extra).flags);
        }
        let root = format!("{data_dir}/containerd");
        let containerd = [
            "--address",
            socket,
            "--root",
            &root,
            "--config",
            "/etc/k0s/containerd.toml",
        ];
        return Ok(Some(Launch {
            binary,
            args,
            source: service.unit,
            distribution: Some(Distribution::K0s),
            containerd: Some(Args::of(containerd)),
            ..Launch::default()
        }));
    }
    Ok(None)
}
