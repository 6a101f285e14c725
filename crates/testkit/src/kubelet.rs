//! A scripted kubelet on loopback, and the pods and summaries for it to serve.

use std::sync::Mutex;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_rustls::rustls::ServerConfig;

use crate::server::{Reply, Request, StandIn};

pub const MI: i64 = 1 << 20;

/// Answers one request at a time, so that a script that sleeps holds up the others. Gives the flag
/// that names it.
pub fn kubelet<R: Into<Reply>>(
    tls: Option<ServerConfig>,
    script: impl Fn(&Request) -> R + Send + 'static,
) -> String {
    let script = Mutex::new(script);
    let server = StandIn::start_on("127.0.0.1", tls, move |request| {
        script.lock().unwrap()(request)
    });
    format!("--kubelet-url={}", server.url)
}

/// A kubelet that has these pods, and a summary made anew for each request.
pub fn kubelet_with(pods: Value, summary: impl Fn() -> Value + Send + 'static) -> String {
    kubelet(None, move |request| match request.path.as_str() {
        "/pods" => (200, pods.to_string()),
        "/stats/summary" => (200, summary().to_string()),
        _ => (404, String::new()),
    })
}

/// Sets the keys of `patch` in `value`, at any depth.
pub fn patched(mut value: Value, patch: Value) -> Value {
    match patch {
        Value::Object(keys) if value.is_object() => {
            for (key, inner) in keys {
                value[&key] = patched(value[&key].take(), inner);
            }
            value
        }
        other => other,
    }
}

/// A running pod in the namespace `shop`, whose uid is `uid-NAME`.
pub fn pod(name: &str, resources: Value, patch: Value) -> Value {
    let plain = json!({
        "metadata": {"namespace": "shop", "name": name, "uid": format!("uid-{name}")},
        "spec": {"nodeName": "node-1", "containers": [{"name": "app", "resources": resources}]},
        "status": {"phase": "Running"},
    });
    patched(plain, patch)
}

pub fn list(pods: impl IntoIterator<Item = Value>) -> Value {
    json!({"kind": "PodList", "items": pods.into_iter().collect::<Value>()})
}

pub fn stats(name: &str, mebibytes: i64, patch: Value) -> Value {
    let plain = json!({
        "podRef": {"uid": format!("uid-{name}")},
        "memory": {"workingSetBytes": mebibytes * MI},
        "process_stats": {"process_count": 1},
    });
    patched(plain, patch)
}

/// A node with 8Gi of memory, of which this many MiB are available, and one half-full disk.
pub fn summary(at: Timestamp, available: i64, pods: impl IntoIterator<Item = Value>) -> Value {
    let at = format!("{at:.0}");
    let disk = json!({
        "time": at,
        "availableBytes": 50_i64 << 30,
        "capacityBytes": 100_i64 << 30,
        "inodesFree": 500_000,
        "inodes": 1_000_000,
    });
    json!({
        "node": {
            "nodeName": "node-1",
            "memory": {
                "time": at,
                "availableBytes": available * MI,
                "workingSetBytes": (8192 - available) * MI,
            },
            "fs": disk,
            "runtime": {"imageFs": disk},
            "rlimit": {"time": at, "maxpid": 32768, "curproc": 300},
        },
        "pods": pods.into_iter().collect::<Value>(),
    })
}
