//! Checks that an excluded namespace exists. A slip in its name would delete the very pods that it
//! was meant to spare.

use evictcast_formats::base::failure::Failure;
use evictcast_net::cluster::api::Api;
use hyper::StatusCode;

pub(super) async fn check(api: &Api, namespace: &str) -> Result<(), Failure> {
    let reply = api.get(&format!("/api/v1/namespaces/{namespace}")).await?;
    let why = match reply.status {
        StatusCode::OK => return Ok(()),
        StatusCode::NOT_FOUND => "does not exist; `kubectl get namespaces` lists those that do",
        StatusCode::FORBIDDEN if has_a_pod(api, namespace).await? => return Ok(()),
        StatusCode::FORBIDDEN => {
            "shows no pod, and so may not exist; check the name, or allow get on namespaces"
        }
        _ => return Err(api.failure(format!("answered {}", reply.description()))),
    };
    Err(Failure::Input(format!(
        "--exclude-namespace: {namespace} {why}"
    )))
}

async fn has_a_pod(api: &Api, namespace: &str) -> Result<bool, Failure> {
    let reply = api
        .get(&format!("/api/v1/namespaces/{namespace}/pods?limit=1"))
        .await?;
    Ok(reply.json()["items"].get(0).is_some())
}
