//! Three read-only calls of the Container Runtime Interface, as gRPC over a Unix socket.

use std::path::Path;
use std::time::Duration;

use evictcast_formats::cri::{Inventory, Stats};
use http_body_util::Full;
use hyper::Request;
use hyper::body::Bytes;
use hyper::header::HeaderName;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::UnixStream;

use crate::blocking::Blocking;
use crate::http::error::HttpError;
use crate::http::reply::Reply;

/// A runtime may measure each container's layer before it answers.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The kubelet's own limit on a runtime's answer.
const SIZE_LIMIT: u32 = 16 << 20;
/// A gRPC message starts with one byte for compression and four for its length.
const FRAME_HEADER: usize = 5;
const GRPC_OK: &str = "0";
const GRPC_UNIMPLEMENTED: &str = "12";

#[derive(Debug, thiserror::Error)]
pub enum CriError {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("it does not serve CRI; for Docker, name the socket of cri-dockerd or dockershim")]
    NotCri,
    #[error("{method}: {cause}")]
    Malformed {
        method: &'static str,
        cause: prost::DecodeError,
    },
    #[error("{path} gave no message")]
    NoMessage { path: String },
    #[error("{path} failed with gRPC status {code}")]
    Failed { path: String, code: String },
}

/// Each of the three answers is a list in its first field.
#[derive(Clone, PartialEq, Message)]
struct List {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    items: Vec<Bytes>,
}

pub fn read_inventory(socket: &Path) -> Result<Inventory, CriError> {
    let read = async {
        let stats: Vec<Stats> = list(socket, "RuntimeService/ListContainerStats").await?;
        Ok(Inventory {
            images: list(socket, "ImageService/ListImages").await?,
            containers: list(socket, "RuntimeService/ListContainers").await?,
            layers: stats
                .into_iter()
                .filter_map(|stats| Some((stats.container?.name, stats.layer?)))
                .collect(),
        })
    };
    let limited = async { tokio::time::timeout(TIME_LIMIT, read).await };
    Blocking::new()?
        .wait(limited)
        .map_err(|_| HttpError::Timeout(TIME_LIMIT))?
}

/// Runtimes from before 2021 have the same calls only under `v1alpha2`.
async fn list<T: Message + Default>(
    socket: &Path,
    method: &'static str,
) -> Result<Vec<T>, CriError> {
    for version in ["v1", "v1alpha2"] {
        if let Some(message) = call(socket, format!("/runtime.{version}.{method}")).await? {
            let items = List::decode(message)
                .and_then(|list| list.items.into_iter().map(T::decode).collect());
            return items.map_err(|cause| CriError::Malformed { method, cause });
        }
    }
    Err(CriError::NotCri)
}

/// `None` means that the runtime has no such method.
async fn call(socket: &Path, path: String) -> Result<Option<Bytes>, CriError> {
    let reply = send_empty_request(socket, &path).await?;
    let body = reply.body.clone()?;
    match reply
        .header(HeaderName::from_static("grpc-status"))
        .unwrap_or("missing")
    {
        GRPC_UNIMPLEMENTED => Ok(None),
        GRPC_OK if body.len() >= FRAME_HEADER => Ok(Some(body.slice(FRAME_HEADER..))),
        GRPC_OK => Err(CriError::NoMessage { path }),
        code => Err(CriError::Failed {
            path,
            code: code.to_owned(),
        }),
    }
}

async fn send_empty_request(socket: &Path, path: &str) -> Result<Reply, HttpError> {
    let stream = UnixStream::connect(socket)
        .await
        .map_err(|error| HttpError::broken(&error))?;
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| HttpError::broken(&error))?;
    tokio::spawn(connection);
    let request = Request::post(format!("http://localhost{path}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from_static(&[0; FRAME_HEADER])))
        .map_err(|error| HttpError::broken(&error))?;
    let response = sender
        .send_request(request)
        .await
        .map_err(|error| HttpError::broken(&error))?;
    Reply::read(response, SIZE_LIMIT).await
}
