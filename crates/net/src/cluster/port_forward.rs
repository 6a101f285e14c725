//! Asks a server on a pod's loopback, as `kubectl port-forward` reaches it.
//!
//! The API server authorises the caller, and no NetworkPolicy stands in the way.

use evictcast_formats::kube::identity::PodId;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{CONNECTION, HOST};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube_client::api::Portforwarder;

use super::api::{Api, LARGEST_ANSWER};
use super::connection::ConnectionError;
use super::proxy::ProxyError;
use crate::http::error::HttpError;
use crate::http::reply::Reply;

pub const PODS_PORTFORWARD: &str = "pods/portforward";

pub(crate) async fn get(
    api: &Api,
    pod: &PodId,
    port: u16,
    path: &str,
) -> Result<Reply, ProxyError> {
    api.limiter.turn().await.map_err(|_| ProxyError::Halted)?;
    let pods = kube_client::Api::<Pod>::namespaced(api.client.clone(), &pod.namespace);
    let opened = api.in_time(async { Ok(pods.portforward(&pod.name, &[port]).await) });
    match opened.await? {
        Ok(mut forward) => {
            let reply = api.in_time(exchange(&mut forward, port, path)).await;
            if reply.is_err() {
                forward.abort();
            }
            Ok(reply?)
        }
        Err(kube_client::Error::Api(status)) => Err(refusal(status.code, &status.message)),
        Err(error) => Err(ConnectionError::from(error).into()),
    }
}

fn refusal(code: u16, message: &str) -> ProxyError {
    let status = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY);
    match status {
        StatusCode::FORBIDDEN => ProxyError::Forbidden(PODS_PORTFORWARD),
        StatusCode::UNAUTHORIZED => ProxyError::LoginRefused,
        _ => ProxyError::Failed {
            status,
            words: format!("{:.600}", message.lines().next().unwrap_or_default()),
        },
    }
}

async fn exchange(
    forward: &mut Portforwarder,
    port: u16,
    path: &str,
) -> Result<Reply, ConnectionError> {
    let (Some(stream), Some(complaint)) = (forward.take_stream(port), forward.take_error(port))
    else {
        return Err(HttpError::Broken("the port-forward has no stream".to_owned()).into());
    };
    let broken = |error: hyper::Error| HttpError::broken(&error);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .map_err(broken)?;
    tokio::spawn(connection);

    let request = Request::get(path)
        .header(HOST, "localhost")
        .header(CONNECTION, "close")
        .body(Empty::<Bytes>::new())
        .map_err(|error| HttpError::broken(&error))?;
    let answer = async {
        let response = sender.send_request(request).await.map_err(broken)?;
        Reply::read(response, LARGEST_ANSWER).await
    };
    // The node's runtime complains on a channel of its own, as when nothing listens on the port.
    tokio::select! {
        biased;
        Some(words) = complaint => Err(HttpError::Broken(format!("{words:.600}")).into()),
        reply = answer => Ok(reply?),
    }
}
