//! A scripted API server on loopback, which serves stand-in nodes and their kubelets.

use std::process::Command;
use std::sync::{Arc, Mutex};

use evictcast_testkit::api_server::{isolated, kubeconfig};
use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::server::{Reply, StandIn};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

pub(crate) struct Scripted {
    pub home: Tree,
    pub url: String,
    /// The lines of each request so far.
    pub requests: Arc<Mutex<Vec<String>>>,
}

pub(crate) fn items(items: impl IntoIterator<Item = Value>) -> (u16, String) {
    (
        200,
        json!({
            "metadata": {"resourceVersion": "1"},
            "items": items.into_iter().collect::<Value>(),
        })
        .to_string(),
    )
}

impl Scripted {
    pub(crate) fn of(nodes: impl IntoIterator<Item = StandInNode>) -> Self {
        Self::new(nodes, |_| None::<Reply>)
    }

    /// `first` gets each path, and may answer it in place of the nodes.
    pub(crate) fn new<R: Into<Reply>>(
        nodes: impl IntoIterator<Item = StandInNode>,
        first: impl Fn(&str) -> Option<R> + Send + Sync + 'static,
    ) -> Self {
        let nodes: Vec<_> = nodes.into_iter().collect();
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&requests);
        let StandIn { url, .. } = StandIn::start(move |request| {
            log.lock().unwrap().push(request.head.clone());
            let path = request.target.as_str();
            let of_nodes = || {
                answer(&nodes, path)
                    .unwrap_or((404, "{}".to_owned()))
                    .into()
            };
            first(path).map_or_else(of_nodes, Into::<Reply>::into)
        });
        Self {
            home: Tree::new().file("/config", kubeconfig(json!({"server": url}), json!({}))),
            url,
            requests,
        }
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(binary(), &self.home.at("/config"));
        command.args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--output=json"]].concat()).json()
    }

    pub(crate) fn count(&self, text: &str) -> usize {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|head| head.contains(text))
            .count()
    }
}

fn answer(nodes: &[StandInNode], path: &str) -> Option<(u16, String)> {
    let named = |name: &str| nodes.iter().find(|node| node.name() == name);
    let mut pods = nodes
        .iter()
        .flat_map(|node| node.pods["items"].as_array().unwrap());
    match path
        .split('?')
        .next()?
        .splitn(7, '/')
        .skip(3)
        .collect::<Vec<_>>()[..]
    {
        ["nodes"] => Some(items(nodes.iter().map(|node| node.object.clone()))),
        ["pods"] => Some(items([])),
        ["nodes", name] => Some((200, named(name)?.object.to_string())),
        ["nodes", name, "proxy", rest] => Some(named(name)?.answer(&format!("/{rest}"))),
        ["namespaces", "shop", "pods", name] => Some((
            200,
            pods.find(|pod| pod["metadata"]["name"] == name)?
                .to_string(),
        )),
        _ => None,
    }
}
