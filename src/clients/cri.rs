//! Three read-only calls of the Container Runtime Interface, as gRPC over a Unix socket.
//!
//! The messages have only the fields that we use, under the tags of `runtime/v1/api.proto`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use http_body_util::Full;
use hyper::Request;
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::UnixStream;

use super::{collect, describe, within};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The kubelet's own limit on a runtime's answer.
const SIZE_LIMIT: u32 = 16 << 20;
const UNIMPLEMENTED: &str = "12";
const EXITED: i32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub images: Vec<Image>,
    pub containers: Vec<Container>,
    /// By container id.
    pub layers: BTreeMap<String, Usage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Image {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, repeated, tag = "2")]
    tags: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    digests: Vec<String>,
    #[prost(uint64, tag = "4")]
    pub size: u64,
    #[prost(bool, tag = "8")]
    pinned: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, optional, tag = "4")]
    image: Option<Named>,
    #[prost(string, tag = "5")]
    image_ref: String,
    #[prost(int32, tag = "6")]
    state: i32,
    #[prost(btree_map = "string, string", tag = "8")]
    labels: BTreeMap<String, String>,
    #[prost(string, tag = "10")]
    image_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Usage {
    #[prost(message, optional, tag = "3")]
    pub bytes: Option<u64>,
    #[prost(message, optional, tag = "4")]
    pub inodes: Option<u64>,
}

/// An `ImageSpec` or a `ContainerAttributes`, both of which start with their name.
#[derive(Clone, PartialEq, Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, PartialEq, Message)]
struct Stats {
    #[prost(message, optional, tag = "1")]
    container: Option<Named>,
    #[prost(message, optional, tag = "4")]
    layer: Option<Usage>,
}

/// Each of the three answers is a list in its first field.
#[derive(Clone, PartialEq, Message)]
struct List {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    items: Vec<Bytes>,
}

impl Image {
    pub fn name(&self) -> &str {
        self.tags.first().unwrap_or(&self.id)
    }
}

impl Container {
    pub fn is_dead(&self) -> bool {
        self.state == EXITED
    }

    /// Its pod's uid, and the pod as `namespace/name`.
    pub fn pod(&self) -> Option<(&str, String)> {
        let label = |name| self.labels.get(&format!("io.kubernetes.pod.{name}"));
        Some((label("uid")?, format!("{}/{}", label("namespace")?, label("name")?)))
    }
}

impl Inventory {
    pub fn read(socket: &Path) -> Result<Self, String> {
        within(TIME_LIMIT, async {
            let stats: Vec<Stats> = list(socket, "RuntimeService/ListContainerStats").await?;
            Ok(Self {
                images: list(socket, "ImageService/ListImages").await?,
                containers: list(socket, "RuntimeService/ListContainers").await?,
                layers: stats
                    .into_iter()
                    .filter_map(|stats| Some((stats.container?.name, stats.layer?)))
                    .collect(),
            })
        })
    }

    /// Whether image GC must leave it. A dead container keeps its image too.
    pub fn is_in_use(&self, image: &Image) -> bool {
        let is_it = |name: &String| {
            let name =
                name.trim_start_matches("docker-pullable://").trim_start_matches("docker://");
            let mut names = [&image.id].into_iter().chain(&image.tags).chain(&image.digests);
            names.any(|known| known == name)
        };
        let uses = |container: &Container| {
            let name = container.image.as_ref().map(|image| &image.name);
            [&container.image_ref, &container.image_id].into_iter().chain(name).any(is_it)
        };
        image.pinned || self.containers.iter().any(uses)
    }
}

/// Runtimes from before 2021 have the same calls only under `v1alpha2`.
async fn list<T: Message + Default>(socket: &Path, method: &str) -> Result<Vec<T>, String> {
    for version in ["v1", "v1alpha2"] {
        if let Some(message) = call(socket, &format!("/runtime.{version}.{method}")).await? {
            let items = List::decode(message)
                .and_then(|list| list.items.into_iter().map(T::decode).collect());
            return items.map_err(|error| format!("{method}: {error}"));
        }
    }
    Err("it does not serve CRI; for Docker, name the socket of cri-dockerd or dockershim"
        .to_owned())
}

/// Sends an empty request. `None` means that the runtime has no such method.
async fn call(socket: &Path, path: &str) -> Result<Option<Bytes>, String> {
    let stream = UnixStream::connect(socket).await.map_err(describe)?;
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(describe)?;
    tokio::spawn(connection);
    // An empty gRPC message is five zero bytes: one for compression and four for its length.
    let request = Request::post(format!("http://localhost{path}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let request = request.body(Full::new(Bytes::from_static(&[0; 5]))).map_err(describe)?;
    let (head, body) = sender.send_request(request).await.map_err(describe)?.into_parts();
    let body = collect(body, SIZE_LIMIT).await?;
    let trailers = body.trailers().unwrap_or(&head.headers);
    let status = trailers.get("grpc-status").and_then(|code| code.to_str().ok());
    match status.unwrap_or("missing") {
        UNIMPLEMENTED => Ok(None),
        "0" => Some(body.to_bytes())
            .filter(|frame| frame.len() >= 5)
            .map(|frame| Some(frame.slice(5..)))
            .ok_or(format!("{path} gave no message")),
        code => Err(format!("{path} failed with gRPC status {code}")),
    }
}
