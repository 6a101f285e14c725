//! Three read-only calls of the Container Runtime Interface, as gRPC over a Unix socket.

use evictcast_formats::cri::Inventory;
use evictcast_formats::cri::Stats;
use std::path::Path;
use std::time::Duration;

use http_body_util::Full;
use hyper::Request;
use hyper::body::Bytes;
use hyper_util::rt::TokioExecutor;
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::UnixStream;

use crate::collect;
use crate::describe;
use crate::within;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The kubelet's own limit on a runtime's answer.
const SIZE_LIMIT: u32 = 16 << 20;
const UNIMPLEMENTED: &str = "12";

/// Each of the three answers is a list in its first field.
#[derive(Clone, PartialEq, Message)]
struct List {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    items: Vec<Bytes>,
}

pub fn read_inventory(socket: &Path) -> Result<Inventory, String> {
    within(TIME_LIMIT, async {
        let stats: Vec<Stats> = list(socket, "RuntimeService/ListContainerStats").await?;
        Ok(Inventory {
            images: list(socket, "ImageService/ListImages").await?,
            containers: list(socket, "RuntimeService/ListContainers").await?,
            layers: stats
                .into_iter()
                .filter_map(|stats| Some((stats.container?.name, stats.layer?)))
                .collect(),
        })
    })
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
