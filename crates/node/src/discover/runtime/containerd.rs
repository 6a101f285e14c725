//! containerd's root, and the snapshotter's directory that it reports as imagefs.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;

use super::toml_file::{TomlFiles, strings};
use super::{Daemons, Storage, socket_path};
use crate::discover::args::Args;
use crate::host::Host;
use crate::host::root::ReadError;

const CONFIG: &str = "/etc/containerd/config.toml";
const SOCKET: &str = "/run/containerd/containerd.sock";
/// A real setup imports a handful. More means that the imports have run away.
const MAX_FILES: usize = 1000;
/// Where the snapshotter is named, in configuration versions 3 and later, 2 and 1.
const SNAPSHOTTER_KEYS: [&[&str]; 3] = [
    &["plugins", "io.containerd.cri.v1.images", "snapshotter"],
    &[
        "plugins",
        "io.containerd.grpc.v1.cri",
        "containerd",
        "snapshotter",
    ],
    &["plugins", "cri", "containerd", "snapshotter"],
];

/// The storage of the containerd that listens on `socket`, since a host can run several.
///
/// `bundled` is the one that the kubelet's distribution starts. With no socket given it is meant,
/// or else the system's. The result is `None` if the socket is not containerd's at all.
pub(super) fn storage(
    daemons: &Daemons,
    socket: Option<&str>,
    bundled: Option<&Args>,
) -> Result<Option<Storage>, Unknown> {
    let bundled_socket = bundled
        .and_then(|args| args.value(&["address", "a"]))
        .map(socket_path);
    let socket = socket.or(bundled_socket.as_deref());
    let mut launches = daemons.launches("containerd", "containerd")?;
    launches.extend(bundled.cloned());

    let mut failure = None;
    let mut loaded = Vec::new();
    // Prefer a daemon that names its socket, because k3s's containerd blanks its arguments.
    launches.sort_by_key(|args| !args.has(&["address", "a"]));
    for args in launches {
        match Daemon::load(daemons.host, args) {
            Ok(daemon) if daemon.socket() == socket.unwrap_or(SOCKET) => {
                return Ok(Some(daemon.storage()));
            }
            Ok(daemon) => loaded.push(daemon),
            Err(error)
                if error.path != Path::new(CONFIG)
                    && socket.is_some_and(|socket| socket != SOCKET) =>
            {
                return Err(error.into());
            }
            Err(error) => failure = Some(error),
        }
    }
    match (failure, socket, loaded.as_slice()) {
        (Some(error), ..) => Err(error.into()),
        (None, None, [only]) => Ok(Some(only.storage())),
        _ => {
            let daemon = Daemon::load(daemons.host, Args::default())?;
            Ok(socket
                .is_none_or(|socket| socket == daemon.socket())
                .then(|| daemon.storage()))
        }
    }
}

pub(super) fn is_present(daemons: &Daemons) -> bool {
    daemons.host.exists(CONFIG) != Ok(false)
        || daemons.processes.named("containerd").next().is_some()
}

/// Whether the system has a containerd with its CRI plugin on. Docker's packages turn it off.
pub(crate) fn serves_cri(daemons: &Daemons) -> bool {
    let Ok(args) = daemons.args("containerd", "containerd") else {
        return true;
    };
    Daemon::load(daemons.host, args).map_or(true, |daemon| {
        let lists = daemon.files.values(&["disabled_plugins"]);
        let is_off = lists
            .flat_map(|(list, _)| strings(Some(list)))
            .any(|name| name.ends_with("cri"));
        is_present(daemons) && !is_off
    })
}

struct Daemon {
    args: Args,
    files: TomlFiles,
}

impl Daemon {
    /// After `LoadConfig`: imports are read breadth first, each once, and later files win.
    fn load(host: &Host, args: Args) -> Result<Self, ReadError> {
        let main = PathBuf::from(args.value(&["config", "c"]).unwrap_or(CONFIG));
        let mut files = TomlFiles::default();
        let mut ahead = VecDeque::from([main.clone()]);
        let mut seen = BTreeSet::new();
        for _ in 0..MAX_FILES {
            let Some(path) = ahead.pop_front() else {
                return Ok(Self { args, files });
            };
            if !seen.insert(host.resolve(&path)?) {
                continue;
            }
            for import in strings(
                files
                    .add(host, &path)?
                    .and_then(|table| table.get("imports")),
            ) {
                ahead.extend(host.glob(&path.with_file_name("").join(import))?);
                ahead.truncate(MAX_FILES);
            }
        }
        Err(ReadError::invalid(
            main,
            format!("imports over {MAX_FILES} files"),
        ))
    }

    fn socket(&self) -> String {
        let keys: [&[&str]; 2] = [
            &["plugins", "io.containerd.server.v1.grpc", "address"],
            &["grpc", "address"],
        ];
        let configured = keys
            .iter()
            .find_map(|keys| self.files.text(keys))
            .map(|(text, _)| text);
        socket_path(
            self.args
                .value(&["address", "a"])
                .or(configured)
                .unwrap_or(SOCKET),
        )
    }

    fn storage(&self) -> Storage {
        let mut storage = match (self.args.value(&["root"]), self.files.text(&["root"])) {
            (Some(root), Some((same, file))) if root == same => Storage::at(root, file),
            (Some(root), _) => Storage::at(root, "containerd flag"),
            (None, Some((root, file))) => Storage::at(root, file),
            (None, None) => Storage::at(super::RuntimeKind::Containerd.default_root(), "default"),
        };
        let text = |keys: &[&str]| self.files.text(keys).map(|(text, _)| text);
        let name = SNAPSHOTTER_KEYS
            .into_iter()
            .find_map(text)
            .unwrap_or("overlayfs");
        let plugin = format!("io.containerd.snapshotter.v1.{name}");
        let exported = text(&["proxy_plugins", name, "exports", "root"]).or(text(&[
            "plugins",
            &plugin,
            "root_path",
        ]));
        storage.images = vec![exported.map_or_else(|| storage.root.join(&plugin), PathBuf::from)];
        storage.is_proxied = self.files.values(&["proxy_plugins", name]).next().is_some();
        storage
    }
}
