//! A real Alertmanager with the shipped routes, and what it sends.

use std::process::Command;
use std::sync::{Arc, Mutex};

use evictcast_testkit::run::{Served, program};
use evictcast_testkit::server::{StandIn, reply};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::shipped::{Monitoring, parsed};

pub(crate) const ROUTES: &str = "deploy/alertmanager/alertmanager.yaml";

pub(crate) struct Alertmanager {
    pub served: Served,
    received: Arc<Mutex<Vec<Value>>>,
    _home: Tree,
}

impl Alertmanager {
    /// Each receiver is a webhook, and the waits are cut to seconds.
    pub(crate) fn start() -> Option<Self> {
        let binary = program("alertmanager")?;
        let received = Arc::<Mutex<Vec<Value>>>::default();
        let log = Arc::clone(&received);
        let webhook = StandIn::start(move |request| {
            log.lock().unwrap().push(request.json());
            reply(200, "")
        });
        let mut config = parsed(ROUTES);
        for receiver in config["receivers"].as_array_mut().unwrap() {
            receiver["webhook_configs"] = json!([{"url": webhook.url}]);
        }
        for route in config["route"]["routes"].as_array_mut().unwrap() {
            route["group_wait"] = json!("1s");
            route["group_interval"] = json!("500ms");
        }
        let home = Tree::new().file("/config.json", config.to_string());
        let flags = [
            "--config.file=config.json",
            "--storage.path=data",
            "--cluster.listen-address=",
        ];
        let served = Served::start(
            Command::new(binary).current_dir(home.path()).args(flags),
            "Listening on",
        );
        Some(Self {
            served: served.ready("/-/ready"),
            received,
            _home: home,
        })
    }

    pub(crate) fn alerts(&self, filter: &str) -> Vec<Value> {
        serde_json::from_str(&self.served.get(&format!("/api/v2/alerts?{filter}")).1).unwrap()
    }

    pub(crate) fn notifications(&self) -> Vec<Value> {
        self.received.lock().unwrap().clone()
    }
}
