//! What the controller keeps of every Node, from a watch.

use std::cell::RefCell;
use std::collections::BTreeMap;

use evictcast_formats::base::log::Log;
use evictcast_formats::kube::node::{NodeObject, PageCondition};
use evictcast_formats::kube::relief::is_our_taint;
use evictcast_formats::kube::taint::Taint;
use evictcast_net::cluster::api::Api;
use futures_util::StreamExt;
use jiff::Timestamp;
use kube_client::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_runtime::WatchStreamExt;
use kube_runtime::watcher::{self, Event, watcher};
use tokio::sync::Notify;

/// Each page of the first list is held whole, and a Node lists its images.
const PAGE_SIZE: u32 = 100;

struct WatchedNode {
    page: PageCondition,
    taints: Vec<Taint>,
}

#[derive(Default)]
pub(super) struct Nodes {
    by_name: BTreeMap<String, WatchedNode>,
    /// A new list, until it is whole.
    arriving: BTreeMap<String, WatchedNode>,
    /// While the watch is broken, a wave could begin unseen.
    pub is_current: bool,
    is_listed: bool,
}

impl Nodes {
    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(super) fn paging(&self, now: Timestamp) -> Vec<String> {
        let paging = self.by_name.iter().filter(|(_, node)| node.page.is_up(now));
        paging.map(|(name, _)| name.clone()).collect()
    }

    /// Each of our taints, with its node.
    pub(super) fn taints(&self) -> Vec<(String, Taint)> {
        let mut all = Vec::new();
        for (name, node) in &self.by_name {
            all.extend(
                node.taints
                    .iter()
                    .map(|taint| (name.clone(), taint.clone())),
            );
        }
        all
    }

    /// Returns whether there is something new to look at.
    fn take(&mut self, event: Event<DynamicObject>) -> bool {
        let now = Timestamp::now();
        let mut is_news = false;
        match event {
            Event::Init => {
                self.arriving.clear();
                self.is_listed = false;
            }
            Event::InitApply(object) => self.arriving.extend(read(object)),
            Event::InitDone => {
                self.by_name = std::mem::take(&mut self.arriving);
                self.is_listed = true;
                is_news = true;
            }
            Event::Apply(object) => {
                if let Some((name, node)) = read(object) {
                    let is_up = node.page.is_up(now);
                    let before = self.by_name.insert(name, node);
                    is_news = is_up && !before.is_some_and(|before| before.page.is_up(now));
                }
            }
            Event::Delete(object) => {
                self.by_name
                    .remove(&object.metadata.name.unwrap_or_default());
            }
        }
        self.is_current = self.is_listed;
        is_news
    }
}

fn read(object: DynamicObject) -> Option<(String, WatchedNode)> {
    let mut json = object.data;
    json["metadata"] = serde_json::json!({});
    let node: NodeObject = serde_json::from_value(json).ok()?;
    let mut taints = node.taints().to_vec();
    taints.retain(is_our_taint);
    let page = node.page_condition();
    Some((object.metadata.name?, WatchedNode { page, taints }))
}

/// Never ends. A watch that has recovered shows that with the next change of any Node, and a node
/// that pages changes every minute.
pub(super) async fn watch(api: &Api, nodes: &RefCell<Nodes>, news: &Notify, log: &Log) {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Node"));
    let all = kube_client::Api::<DynamicObject>::all_with(api.client(), &kind);
    let config = watcher::Config::default().page_size(PAGE_SIZE);
    let mut events = std::pin::pin!(watcher(all, config).default_backoff());
    let mut is_failing = false;
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                if nodes.borrow_mut().take(event) {
                    news.notify_one();
                }
                if is_failing && nodes.borrow().is_current {
                    log.info("The watch on Nodes works again.");
                    is_failing = false;
                }
            }
            Err(error) => {
                nodes.borrow_mut().is_current = false;
                if !is_failing {
                    log.warn(format!(
                        "Nothing is moved while the watch on Nodes fails: {error}"
                    ));
                }
                is_failing = true;
            }
        }
    }
}
