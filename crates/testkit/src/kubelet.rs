//! A scripted kubelet on loopback, and the pods and summaries for it to serve.

use std::io::BufRead;
use std::io::BufReader;
use std::io::Read;
use std::io::Write;
use std::net::TcpListener;
use std::net::TcpStream;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::json;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::ServerConnection;
use tokio_rustls::rustls::StreamOwned;

pub const MI: i64 = 1 << 20;

/// Serves until the tests end, one request at a time. The script gets the request's lines, and
/// gives a status and a body.
pub fn kubelet(
    tls: Option<ServerConfig>,
    script: impl Fn(&str) -> (u16, String) + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "--kubelet-url={}://{}",
        if tls.is_some() { "https" } else { "http" },
        listener.local_addr().unwrap()
    );
    let tls = tls.map(Arc::new);
    std::thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let _ = answer(&mut secured(stream, tls.clone()), &script);
        }
    });
    url
}

/// Like [`kubelet`], with a thread for each connection, which stays open. Gives the port.
pub fn serve_many(
    address: &str,
    tls: Option<ServerConfig>,
    script: impl Fn(&str) -> (u16, String) + Send + Sync + 'static,
) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let tls = tls.map(Arc::new);
    let script = Arc::new(script);
    std::thread::spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            stream.set_nodelay(true).unwrap();
            let tls = tls.clone();
            let script = Arc::clone(&script);
            std::thread::spawn(move || {
                let mut stream = secured(stream, tls);
                while answer(&mut stream, &*script).is_ok() {}
            });
        }
    });
    port
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

fn secured(stream: TcpStream, tls: Option<Arc<ServerConfig>>) -> Box<dyn Stream> {
    match tls {
        Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream)),
        None => Box::new(stream),
    }
}

fn answer(
    stream: &mut impl Stream,
    script: &impl Fn(&str) -> (u16, String),
) -> std::io::Result<()> {
    let mut reader = BufReader::new(&mut *stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let mut head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    if head.is_empty() {
        return Err(std::io::ErrorKind::UnexpectedEof.into());
    }
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    head.push(std::io::read_to_string(reader.take(length.unwrap_or(0)))?);
    let (status, body) = script(&head.join("\n"));
    stream.write_all(
        format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
    )?;
    stream.flush()
}

/// A kubelet that has these pods, and a summary made anew for each request.
pub fn kubelet_with(pods: Value, summary: impl Fn() -> Value + Send + 'static) -> String {
    kubelet(None, move |head| match head.split(' ').nth(1) {
        Some("/pods") => (200, pods.to_string()),
        Some("/stats/summary") => (200, summary().to_string()),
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
        "time": at, "availableBytes": 50_i64 << 30, "capacityBytes": 100_i64 << 30,
        "inodesFree": 500_000, "inodes": 1_000_000,
    });
    json!({
        "node": {
            "nodeName": "node-1",
            "memory": {"time": at, "availableBytes": available * MI, "workingSetBytes": (8192 - available) * MI},
            "fs": disk,
            "runtime": {"imageFs": disk},
            "rlimit": {"time": at, "maxpid": 32768, "curproc": 300},
        },
        "pods": pods.into_iter().collect::<Value>(),
    })
}
