//! `doctor --usage` on a tree of real files, with a scripted runtime.

use std::process::{Command, Stdio};

use evictcast_testkit::run::{binary, eventually};
use evictcast_testkit::tree::Tree;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{HeaderMap, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nix::sys::signal::{Signal, kill};
use prost::encoding::encode_varint;
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;
const EMPTY_DIR: &str = "/var/lib/kubelet/pods/uid1/volumes/kubernetes.io~empty-dir/tmp";

fn node() -> Tree {
    // These bytes do not compress, so they take their full size on any filesystem.
    let mib = |count: u64| {
        (0..count * MIB / 8)
            .flat_map(|n| {
                (n * n)
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    .rotate_left(29)
                    .to_le_bytes()
            })
            .collect::<Vec<_>>()
    };
    let tree = Tree::with_kubelet("")
        .file("/var/log/pods/shop_cart_uid1/app/0.log", mib(2))
        .file(format!("{EMPTY_DIR}/a"), mib(3))
        .file("/var/lib/containerd/blobs", mib(10))
        .file("/opt/cache/a", mib(4))
        .disk(1, "/mnt/remote", "nfs4")
        .file("/mnt/remote/a", mib(1))
        .link("/opt/cache/loop", "/");
    std::fs::hard_link(tree.at("/opt/cache/a"), tree.at("/opt/cache/b")).unwrap();
    std::fs::File::create(tree.at("/opt/cache/sparse"))
        .unwrap()
        .set_len(1 << 34)
        .unwrap();
    tree
}

fn usage(tree: &Tree, flags: &[&str]) -> Value {
    tree.run(&[&["doctor", "--usage", "--output=json"], flags].concat())
        .json()["usage"]
        .clone()
}

/// A part's whole MiB, and its largest owner.
fn part(disk: &Value, name: &str) -> Value {
    let part = disk["parts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|part| part["name"] == name)
        .unwrap();
    json!([
        part["bytes"].as_u64().map(|bytes| (bytes + MIB / 2) / MIB),
        part["largest"][0]["name"]
    ])
}

fn assert_adds_up(disk: &Value) {
    let sum = |key| {
        disk["parts"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|part| part[key].as_i64())
            .sum::<i64>()
    };
    assert_eq!(
        json!([sum("bytes"), sum("inodes")]),
        json!([disk["used"], disk["inodes_used"]])
    );
}

#[test]
fn files_count_once_by_their_blocks_and_never_across_a_link_or_a_mount() {
    let disk = &usage(&node(), &[])[0];
    assert_eq!(part(disk, "logs"), json!([2, "shop/cart"]));
    assert_eq!(part(disk, "empty-dirs"), json!([3, "shop/cart"]));
    assert_eq!(part(disk, "other"), json!([4, "/opt/cache"]));
    assert_eq!(
        [part(disk, "images"), part(disk, "runtime-data")],
        [json!([null, null]), json!([10, null])]
    );
    assert!(disk["freed_by_gc"].is_null());
    assert_adds_up(disk);
}

#[test]
fn a_network_filesystem_is_not_walked() {
    let disks = usage(&node().disk(2, "/var/log", "cifs"), &[]);
    assert!(
        disks[1]["reason"]
            .as_str()
            .unwrap()
            .starts_with("cifs is not known to be a local")
            && disks[1]["used"].is_null()
    );
    assert_eq!(part(&disks[0], "logs"), json!([0, null]));
}

fn field(tag: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(tag << 3 | 2, &mut bytes);
    encode_varint(content.as_ref().len() as u64, &mut bytes);
    [&bytes, content.as_ref()].concat()
}

fn number(tag: u64, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(tag << 3, &mut bytes);
    encode_varint(value, &mut bytes);
    bytes
}

/// An old runtime, which has only `v1alpha2`, and refuses whatever is not one of three lists.
fn reply(path: &str) -> Option<Vec<u8>> {
    let label = |name: &str, value| {
        field(
            8,
            [
                field(1, format!("io.kubernetes.pod.{name}")),
                field(2, value),
            ]
            .concat(),
        )
    };
    let labels = [
        label("uid", "uid1"),
        label("namespace", "shop"),
        label("name", "cart"),
    ]
    .concat();
    let container = |id, state| {
        field(
            1,
            [
                field(1, id),
                field(5, "sha256:1"),
                number(6, state),
                labels.clone(),
            ]
            .concat(),
        )
    };
    let stats = |id, mib| {
        field(
            1,
            [
                field(1, field(1, id)),
                field(4, field(3, number(1, mib * MIB))),
            ]
            .concat(),
        )
    };
    let image = |id, tag, size| field(1, [field(1, id), field(2, tag), number(4, size)].concat());
    match path.strip_prefix("/runtime.v1alpha2.")? {
        "ImageService/ListImages" => Some(
            [
                image("sha256:1", "cart:2", 100),
                image("sha256:2", "cart:1", 200),
            ]
            .concat(),
        ),
        "RuntimeService/ListContainers" => {
            Some([container("live", 1), container("dead", 2)].concat())
        }
        "RuntimeService/ListContainerStats" => Some([stats("live", 3), stats("dead", 1)].concat()),
        _ => None,
    }
}

#[test]
fn the_runtime_divides_its_directory_into_images_and_layers() {
    let tree = node();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime
        .block_on(async { tokio::net::UnixListener::bind(tree.at("/run/cri.sock")) })
        .unwrap();
    let service = hyper::service::service_fn(|request: hyper::Request<_>| {
        let message = reply(request.uri().path());
        let trailers = HeaderMap::from_iter([(
            "grpc-status".parse().unwrap(),
            if message.is_some() { 0 } else { 12 }.into(),
        )]);
        let frame = message.map(|message| {
            [
                &[0][..],
                &u32::try_from(message.len()).unwrap().to_be_bytes(),
                &message,
            ]
            .concat()
        });
        let body = Full::new(Bytes::from(frame.unwrap_or_default()))
            .with_trailers(std::future::ready(Some(Ok(trailers))));
        std::future::ready(Ok::<_, hyper::Error>(Response::new(body)))
    });
    std::thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(
                    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
    });

    let disk = &usage(&tree, &["--runtime-endpoint=unix:///run/cri.sock"])[0];
    let parts = [
        "writable-layers",
        "dead-containers",
        "images-unused",
        "images-in-use",
    ]
    .map(|name| part(disk, name));
    assert_eq!(
        json!(parts),
        json!([
            [3, "shop/cart"],
            [1, "shop/cart"],
            [4, "cart:1"],
            [2, "cart:2"]
        ])
    );
    assert_eq!(
        ["freed_by_gc", "freed_by_eviction"].map(|key| disk[key].as_u64().unwrap() / MIB),
        [5, 8]
    );
    assert_adds_up(disk);

    let unreachable = usage(&tree, &["--runtime-endpoint=/run/none.sock"]);
    assert!(
        unreachable[0]["parts"][0]["reason"]
            .as_str()
            .unwrap()
            .starts_with("/run/none.sock: ")
    );
}

#[test]
fn a_paced_walk_can_be_interrupted_and_shows_no_progress_to_a_pipe() {
    let tree = node();
    for n in 0..6000 {
        drop(std::fs::File::create(tree.at(format!("/many/{n}"))));
    }
    let mut command = Command::new(binary());
    command
        .args([
            "doctor",
            "--usage",
            "--usage-rate=100",
            "--output=json",
            "--host-root",
        ])
        .arg(tree.path());
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It has one of its directories open once the walk has begun.
    eventually("the walk", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", child.id())).ok()?;
        let mut targets = open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        targets.find(|target| target.ends_with("many"))
    });
    kill(
        nix::unistd::Pid::from_raw(child.id().cast_signed()),
        Signal::SIGINT,
    )
    .unwrap();

    let output = child.wait_with_output().unwrap();
    assert!(!String::from_utf8_lossy(&output.stderr).contains("Looked at"));
    let disk = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["usage"][0];
    assert_eq!(
        (output.status.code(), &disk["interrupted"]),
        (Some(3), &json!(true))
    );
    assert_adds_up(disk);
}
