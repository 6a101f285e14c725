//! A loopback API server that lists and deletes pods, and misbehaves as a test's script says.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use evictcast_testkit::api_server::{Process, cleanup, kubeconfig, with};
use evictcast_testkit::run::Outcome;
use evictcast_testkit::server::{Reply, Request, StandIn, reply};
use evictcast_testkit::tree::Tree;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

/// The server's clock stands still, far from the real one.
fn now() -> SystemTime {
    humantime::parse_rfc3339("2021-06-01T12:00:00Z").unwrap()
}

pub(crate) fn minutes_ago(minutes: u64) -> String {
    humantime::format_rfc3339(now() - Duration::from_secs(minutes * 60)).to_string()
}

/// The pod, created and ended this many minutes ago.
pub(crate) fn aged(pod: Value, minutes: u64) -> Value {
    with(pod, "metadata.creationTimestamp", minutes_ago(minutes))
}

pub(crate) fn is_second_list(request: &Request) -> bool {
    request
        .query
        .get("fieldSelector")
        .is_some_and(|fields| fields == "status.phase=Failed")
}

pub(crate) fn refusal(code: u16, message: &str) -> Reply {
    reply(
        code,
        json!({"kind": "Status", "code": code, "message": message}),
    )
}

pub(crate) fn retry_after(code: u16, seconds: u32) -> Reply {
    reply(code, "busy").with_header("Retry-After", seconds)
}

#[derive(Default)]
pub(crate) struct State {
    pub pods: BTreeMap<String, Value>,
    /// Every request so far, with the one that a script is looking at.
    pub requests: Vec<Request>,
    version: u64,
}

impl State {
    pub(crate) fn put(&mut self, mut pod: Value) {
        self.version += 1;
        let metadata = pod["metadata"].as_object_mut().unwrap();
        metadata.insert("resourceVersion".into(), self.version.to_string().into());
        metadata
            .entry("uid")
            .or_insert(format!("uid-{}", self.version).into());
        metadata
            .entry("creationTimestamp")
            .or_insert(minutes_ago(60).into());
        let key = ["namespace", "name"]
            .map(|key| metadata[key].as_str().unwrap())
            .join("/");
        self.pods.insert(key, pod);
    }

    pub(crate) fn deletes(&self) -> Vec<Request> {
        self.requests
            .iter()
            .filter(|request| request.is_delete())
            .cloned()
            .collect()
    }

    /// A list ignores its selectors, so that only the client keeps other pods safe.
    pub(crate) fn serve(&mut self, request: &Request) -> Reply {
        let parts: Vec<&str> = request.path.split('/').collect();
        match parts[1..] {
            ["api", "v1", "namespaces", namespace, "pods", name] if request.is_delete() => {
                let key = format!("{namespace}/{name}");
                let Some(pod) = self.pods.get(&key) else {
                    return refusal(404, "not found");
                };
                let options = request.json();
                let mut preconditions = options["preconditions"].as_object().into_iter().flatten();
                if preconditions.any(|(field, value)| pod["metadata"][field] != *value) {
                    return refusal(409, "a precondition failed");
                }
                reply(200, self.pods.remove(&key).unwrap()["metadata"].take())
            }
            ["api", "v1", .., "pods"] if !request.is_delete() => {
                let after = request.query.get("continue").cloned().unwrap_or_default();
                let mut rest = self.pods.range((Bound::Excluded(after), Bound::Unbounded));
                let page: Vec<_> = rest
                    .by_ref()
                    .take(request.query["limit"].parse().unwrap())
                    .collect();
                let token = rest.next().map_or("", |_| page.last().unwrap().0);
                let metadata =
                    json!({"resourceVersion": self.version.to_string(), "continue": token});
                let items: Vec<_> = page.iter().map(|(_, pod)| pod).collect();
                reply(
                    200,
                    format!(r#"{{"metadata":{metadata},"items":{:#}}}"#, json!(items)),
                )
            }
            _ => refusal(403, "not allowed"),
        }
    }
}

type Script = Box<dyn FnMut(&Request, &mut State) -> Option<Reply> + Send>;

pub(crate) struct Server {
    state: Arc<Mutex<State>>,
    script: Arc<Mutex<Script>>,
    pub url: String,
    pub home: Tree,
}

impl Server {
    pub(crate) fn with(pods: impl IntoIterator<Item = Value>) -> Self {
        let mut state = State::default();
        for pod in pods {
            state.put(pod);
        }
        let state = Arc::new(Mutex::new(state));
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Box::new(|_, _| None)));
        let served_state = Arc::clone(&state);
        let served_script = Arc::clone(&script);
        let StandIn { url, .. } = StandIn::start(move |request| {
            let mut state = served_state.lock().unwrap();
            state.requests.push(request.clone());
            let scripted = served_script.lock().unwrap()(request, &mut state);
            let reply = scripted.unwrap_or_else(|| state.serve(request));
            reply.with_header("Date", httpdate::fmt_http_date(now()))
        });
        let config = kubeconfig(json!({"server": url}), json!({"token": "hunter2"}));
        Self {
            state,
            script,
            url,
            home: Tree::new().file("/kubeconfig", config),
        }
    }

    /// The script sees each request first. Where it gives `None`, the server answers as usual.
    pub(crate) fn script(
        &self,
        script: impl FnMut(&Request, &mut State) -> Option<Reply> + Send + 'static,
    ) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        names(self.state().pods.values())
    }

    /// There is no rate limit unless the arguments set one.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = cleanup(&self.home.at("/kubeconfig"), args);
        command.args((!args.iter().any(|arg| arg.starts_with("--rate"))).then_some("--rate=0"));
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Process {
        Process(
            self.command(args)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// The JSON of a run that must succeed.
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        let outcome = self.run(&[args, &["--output=json"]].concat());
        assert_eq!(outcome.code, 0, "{outcome:?}");
        outcome.json()
    }
}

pub(crate) fn names<'a>(pods: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    pods.into_iter()
        .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

/// How many pods a report leaves, by the reason.
pub(crate) fn left(report: &Value) -> Value {
    let entries = report["left"].as_array().unwrap().iter();
    entries
        .map(|entry| (entry["why"].as_str().unwrap(), entry["pods"].clone()))
        .collect()
}

pub(crate) fn signal(process: &Process, signal: Signal) {
    kill(Pid::from_raw(process.0.id().cast_signed()), signal).unwrap();
}

pub(crate) fn finish(mut process: Process) -> Outcome {
    let stdout = std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap();
    let stderr = std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap();
    Outcome {
        code: process.0.wait().unwrap().code().unwrap(),
        stdout,
        stderr,
    }
}

pub(crate) fn many(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|n| evictcast_testkit::api_server::evicted("shop", &format!("web-{n:05}")))
}

#[track_caller]
pub(crate) fn assert_fails(outcome: &Outcome, code: i32, words: &str) {
    assert!(
        outcome.code == code && outcome.stderr.contains(words),
        "{outcome:?}"
    );
}
