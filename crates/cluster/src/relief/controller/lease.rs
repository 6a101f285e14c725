//! Leader election, on a Lease that also holds the ledger of moves.
//!
//! A move is written to the ledger before it is made, and that write succeeds only on the version
//! that we last saw. So a controller that has lost the lead cannot move a pod, and the caps outlast
//! any restart.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_net::cluster::api::Api;
use evictcast_net::http::reply::Reply;
use evictcast_node::relief::brakes::Ledger;
use hyper::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

const NAME: &str = "evictcast-controller";
/// What is only recorded is kept apart, so that it takes nothing from the caps of real moves.
const MOVES: &str = "evictcast/moves";
const RECORDED_MOVES: &str = "evictcast/recorded-moves";
/// The first two are client-go's defaults. A leader gives up well before another takes over.
const DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(3);

pub(super) struct Lease<'a> {
    api: &'a Api,
    log: &'a Log,
    collection: String,
    identity: String,
    ledger_key: &'static str,
    /// The object as last read or written. It is locked through each request.
    object: Mutex<Value>,
    /// When its version last changed. Only our own clock is trusted, as in client-go.
    changed: Cell<Instant>,
    /// When we began the last write that made or kept us the leader.
    renewed: Cell<Option<Instant>>,
    ledger: RefCell<Result<Ledger, Failure>>,
}

impl<'a> Lease<'a> {
    pub(super) fn new(api: &'a Api, namespace: &str, acts: bool, log: &'a Log) -> Self {
        let host = nix::unistd::gethostname().unwrap_or_default();
        Self {
            api,
            log,
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            identity: format!("{}_{:016x}", host.display(), fastrand::u64(..)),
            ledger_key: if acts { MOVES } else { RECORDED_MOVES },
            object: Mutex::default(),
            changed: Cell::new(Instant::now()),
            renewed: Cell::default(),
            ledger: RefCell::new(Ok(Ledger::default())),
        }
    }

    pub(super) fn is_held(&self) -> bool {
        let renewed = self.renewed.get();
        renewed.is_some_and(|time| time.elapsed() < RENEW_DEADLINE)
    }

    pub(super) fn ledger(&self) -> Result<Ledger, Failure> {
        self.ledger.borrow().clone()
    }

    /// Never ends. `news` hears when we take the lead.
    pub(super) async fn keep(&self, news: &Notify) {
        let mut was_held = false;
        let mut is_failing = false;
        loop {
            let outcome = self.take_or_renew().await;
            if let Err(why) = &outcome
                && !is_failing
            {
                self.log
                    .warn(format!("Cannot keep the Lease {NAME}: {why}"));
            }
            is_failing = outcome.is_err();
            if self.is_held() && !was_held {
                self.log.info(format!("Leading, as {}.", self.identity));
                news.notify_one();
            } else if was_held && !self.is_held() {
                self.log.warn("No longer leading.");
            }
            was_held = self.is_held();
            tokio::time::sleep(PERIOD).await;
        }
    }

    /// Fails unless we are still the leader.
    pub(super) async fn edit_ledger(&self, edit: impl FnOnce(&mut Ledger)) -> Result<(), Failure> {
        let mut object = self.object.lock().await;
        let mut ledger = self.ledger_in(&object)?;
        edit(&mut ledger);
        let mut wanted = object.clone();
        wanted["metadata"]["annotations"][self.ledger_key] = json!(ledger).to_string().into();
        if !self.is_held() || !self.write(&mut object, wanted).await? {
            return Err(Failure::environment(
                "this controller is no longer the leader",
            ));
        }
        Ok(())
    }

    /// Lets another controller take over at once. If this fails, the Lease runs out.
    pub(super) async fn release(&self) {
        let mut object = self.object.lock().await;
        if self.read(&mut object).await.is_ok() && self.is_ours(&object) {
            object["spec"]["holderIdentity"] = "".into();
            let _ = self.api.write(Method::PUT, &self.path(), &object).await;
        }
    }

    async fn take_or_renew(&self) -> Result<(), Failure> {
        let mut object = self.object.lock().await;
        self.read(&mut object).await?;
        let holder = object["spec"]["holderIdentity"].as_str();
        let is_free = holder.is_none_or(str::is_empty) || self.changed.get().elapsed() > DURATION;
        if !self.is_ours(&object) {
            self.renewed.set(None);
            if !is_free {
                return Ok(());
            }
        }
        let mut wanted = object.clone();
        if !self.is_ours(&object) {
            wanted["spec"]["acquireTime"] = micro_time().into();
        }
        self.write(&mut object, wanted).await?;
        Ok(())
    }

    async fn read(&self, object: &mut Value) -> Result<(), Failure> {
        let answer = self.api.get(&self.path()).await?;
        let found = match answer.status {
            StatusCode::OK => answer.json(),
            StatusCode::NOT_FOUND => json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": NAME},
            }),
            _ => return Err(self.refusal(&answer)),
        };
        if found["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"] {
            self.changed.set(Instant::now());
        }
        *object = found;
        Ok(())
    }

    /// Writes it with us as its holder. Returns false if another controller wrote first.
    async fn write(&self, object: &mut Value, mut wanted: Value) -> Result<bool, Failure> {
        let ledger = self.ledger_in(&wanted);
        wanted["spec"]["holderIdentity"] = self.identity.clone().into();
        wanted["spec"]["leaseDurationSeconds"] = DURATION.as_secs().into();
        wanted["spec"]["renewTime"] = micro_time().into();
        let began = Instant::now();
        let outcome = if wanted["metadata"]["resourceVersion"].is_null() {
            self.api
                .write(Method::POST, &self.collection, &wanted)
                .await
        } else {
            self.api.write(Method::PUT, &self.path(), &wanted).await
        };
        let answer =
            outcome.map_err(|error| self.api.failure(format!("did not answer: {error}")))?;
        if answer.status == StatusCode::CONFLICT {
            self.renewed.set(None);
            return Ok(false);
        } else if !answer.status.is_success() {
            return Err(self.refusal(&answer));
        }
        // The answer to a write has only the object's metadata.
        wanted["metadata"] = answer.json()["metadata"].take();
        *object = wanted;
        *self.ledger.borrow_mut() = ledger;
        self.renewed.set(Some(began));
        Ok(true)
    }

    /// A ledger that cannot be read is not an empty one, since the caps rest on it.
    fn ledger_in(&self, object: &Value) -> Result<Ledger, Failure> {
        let key = self.ledger_key;
        let Some(text) = object["metadata"]["annotations"][key].as_str() else {
            return Ok(Ledger::default());
        };
        serde_json::from_str(text).map_err(|error| {
            Failure::Environment(format!(
                "the annotation {key} of the Lease {NAME} cannot be read: {error}; remove it to \
                 start the caps afresh"
            ))
        })
    }

    fn is_ours(&self, object: &Value) -> bool {
        object["spec"]["holderIdentity"] == *self.identity
    }

    fn path(&self) -> String {
        format!("{}/{NAME}", self.collection)
    }

    fn refusal(&self, answer: &Reply) -> Failure {
        self.api
            .failure(format!("answered {}", answer.description()))
    }
}

fn micro_time() -> String {
    format!("{:.6}", Timestamp::now())
}
