//! Lists objects a chunk at a time. Each comes once, even if the list expires on the way.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{bytes, non_empty};
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::limit_range::LimitRange;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_metrics::PodMetrics;
use evictcast_formats::kube::scheduling::SchedulingPod;
use evictcast_formats::kube::service::ServiceObject;
use evictcast_formats::kube::template::{PatchableKind, PriorityClass, WorkloadObject};
use evictcast_formats::kube::vertical_autoscaler::VerticalAutoscaler;
use hyper::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::api::{Api, LARGEST_ANSWER};
use crate::http::reply::Reply;

/// Half of kubectl's, since a chunk is held in memory whole.
const CHUNK_SIZE: usize = 250;
/// How often in a row a list may expire without giving a new object.
const EXPIRIES: u32 = 3;

/// The filters that the server applies.
#[derive(Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub selector: Option<String>,
}

/// A kind of object that can be listed.
pub trait Listed: DeserializeOwned {
    /// Its name in paths and in roles, such as `pods`.
    const RESOURCE: &str;
    const API_VERSION: &str = "v1";

    /// What the server sorts a list by.
    fn key(&self) -> String;
}

impl Listed for Pod {
    const RESOURCE: &str = "pods";

    fn key(&self) -> String {
        Pod::key(self)
    }
}

impl Listed for SchedulingPod {
    const RESOURCE: &str = "pods";

    fn key(&self) -> String {
        self.id.to_string()
    }
}

impl Listed for NodeObject {
    const RESOURCE: &str = "nodes";

    fn key(&self) -> String {
        self.metadata.name.clone()
    }
}

impl Listed for EventObject {
    const RESOURCE: &str = "events";
    fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

impl Listed for ServiceObject {
    const RESOURCE: &str = "services";

    fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

impl Listed for LimitRange {
    const RESOURCE: &str = "limitranges";

    fn key(&self) -> String {
        self.metadata.key()
    }
}

impl Listed for PriorityClass {
    const RESOURCE: &str = "priorityclasses";
    const API_VERSION: &str = "scheduling.k8s.io/v1";

    fn key(&self) -> String {
        self.metadata.name.clone()
    }
}

impl Listed for VerticalAutoscaler {
    const RESOURCE: &str = "verticalpodautoscalers";
    const API_VERSION: &str = "autoscaling.k8s.io/v1";

    fn key(&self) -> String {
        self.metadata.key()
    }
}

impl Listed for PodMetrics {
    const RESOURCE: &str = "pods";
    const API_VERSION: &str = "metrics.k8s.io/v1beta1";

    fn key(&self) -> String {
        self.metadata.key()
    }
}

/// [`Chunks::of_kind`] lists the other kinds that have a template.
impl Listed for WorkloadObject {
    const RESOURCE: &str = "deployments";
    const API_VERSION: &str = "apps/v1";

    fn key(&self) -> String {
        self.metadata.key()
    }
}

pub struct Chunk<T> {
    /// Each object, with its JSON as the server sent it.
    pub items: Vec<(T, Box<RawValue>)>,
    /// The list's `resourceVersion`.
    pub version: String,
    pub date: SystemTime,
}

#[derive(Deserialize)]
struct List {
    metadata: ListMetadata,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    #[serde(default)]
    resource_version: String,
    #[serde(default)]
    r#continue: String,
}

pub struct Chunks<'a, T> {
    kind: std::marker::PhantomData<T>,
    api: &'a Api,
    api_version: &'static str,
    resource: &'static str,
    scope: &'a Scope,
    fields: &'a str,
    limit: usize,
    /// The continue token. It is empty for the first chunk, and `None` after the last.
    token: Option<String>,
    /// The hashes of the tokens so far. One that comes again would make the list endless.
    seen_tokens: HashSet<u64>,
    /// The server lists in the order of this key.
    last_key: String,
    /// After starting again, the objects up to this key have been handed out already.
    resume_after: String,
    expiries: u32,
}

impl<'a> Chunks<'a, WorkloadObject> {
    pub fn of_kind(api: &'a Api, scope: &'a Scope, kind: &PatchableKind) -> Self {
        Self {
            api_version: kind.api_version,
            resource: kind.resource,
            ..Self::new(api, scope, "")
        }
    }
}

impl<'a, T: Listed> Chunks<'a, T> {
    pub fn new(api: &'a Api, scope: &'a Scope, fields: &'a str) -> Self {
        Self {
            kind: std::marker::PhantomData,
            api,
            api_version: T::API_VERSION,
            resource: T::RESOURCE,
            scope,
            fields,
            limit: CHUNK_SIZE,
            token: Some(String::new()),
            seen_tokens: HashSet::new(),
            last_key: String::new(),
            resume_after: String::new(),
            expiries: 0,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Chunk<T>>, Failure> {
        while let Some(token) = &self.token {
            let answer = self.api.list(&self.path(token)).await?;
            match (answer.status, &answer.body) {
                (StatusCode::OK, Ok(body)) => return self.read(body, answer.date).map(Some),
                (StatusCode::OK, Err(_)) if self.limit > 1 => self.limit = self.limit.div_ceil(4),
                (StatusCode::OK, Err(_)) => {
                    let limit = bytes(LARGEST_ANSWER.into());
                    return Err(self
                        .api
                        .failure(format!("sent over {limit}B for one object")));
                }
                (StatusCode::GONE, _) if self.expiries < EXPIRIES => self.resume(&answer),
                _ => return Err(self.refusal(&answer)),
            }
        }
        Ok(None)
    }

    /// Hands over every object, and keeps none.
    pub async fn for_each(mut self, mut take: impl FnMut(T)) -> Result<(), Failure> {
        while let Some(chunk) = self.next().await? {
            for (object, _) in chunk.items {
                take(object);
            }
        }
        Ok(())
    }

    fn path(&self, token: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        if !self.fields.is_empty() {
            query.append_pair("fieldSelector", self.fields);
        }
        query.append_pair("limit", &self.limit.to_string());
        if let Some(labels) = &self.scope.selector {
            query.append_pair("labelSelector", labels);
        }
        if !token.is_empty() {
            query.append_pair("continue", token);
        }
        let query = query.finish();
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let Self {
            api_version,
            resource,
            ..
        } = self;
        match &self.scope.namespace {
            Some(namespace) => {
                format!("/{root}/{api_version}/namespaces/{namespace}/{resource}?{query}")
            }
            None => format!("/{root}/{api_version}/{resource}?{query}"),
        }
    }

    fn read(&mut self, body: &[u8], date: SystemTime) -> Result<Chunk<T>, Failure> {
        let malformed = |why: &str| {
            self.api
                .failure(format!("did not send a list of {}: {why}", self.resource))
        };
        let List { metadata, items } = serde_json::from_slice(body).map_err(|_| {
            malformed(
                "its answer is not the JSON of a list; check for a proxy or a login page in front \
                 of it",
            )
        })?;
        let mut objects = Vec::new();
        for raw in items.unwrap_or_default() {
            let object: T = serde_json::from_str(raw.get()).map_err(|_| {
                malformed(&format!(
                    "one of its items is no {}",
                    self.resource.trim_end_matches('s')
                ))
            })?;
            let key = object.key();
            if key > self.resume_after {
                self.last_key = key;
                self.expiries = 0;
                objects.push((object, raw));
            }
        }
        let next = non_empty(&metadata.r#continue);
        let hash = next
            .as_ref()
            .map(|token| self.seen_tokens.hasher().hash_one(token));
        if hash.is_some_and(|hash| !self.seen_tokens.insert(hash)) {
            return Err(self.api.failure("sent the same page twice"));
        }
        self.token = next;
        Ok(Chunk {
            items: objects,
            version: metadata.resource_version,
            date,
        })
    }

    /// After a 410 the server usually offers a token to go on with. Without one, start again.
    fn resume(&mut self, answer: &Reply) {
        self.api
            .progress
            .notice("The list expired; going on with a fresh one.");
        let offered = answer.json()["metadata"]["continue"]
            .as_str()
            .map(str::to_owned);
        self.token = Some(offered.unwrap_or_default());
        self.resume_after.clone_from(&self.last_key);
        self.seen_tokens.clear();
        self.expiries += 1;
    }

    fn refusal(&self, answer: &Reply) -> Failure {
        let description = answer.description();
        let advice = match (answer.status, &self.scope.selector, &self.scope.namespace) {
            (StatusCode::BAD_REQUEST, Some(selector), _) => {
                let advice = "write it as for kubectl, such as app=web,tier!=db";
                return Failure::Input(format!("--selector {selector:?}: {description}; {advice}"));
            }
            // The agents are looked for in every namespace, whichever one the user has named.
            (StatusCode::FORBIDDEN, Some(selector), _) if selector == crate::agent::SELECTOR => "",
            (StatusCode::FORBIDDEN, _, None) if T::RESOURCE == Pod::RESOURCE => {
                "; try one namespace, with --namespace"
            }
            _ => "",
        };
        self.api.failure(format!(
            "would not list {}: {description}{advice}",
            self.resource
        ))
    }
}
