//! What differs between a workload's present pod and its next one, of all that bears on eviction.

use evictcast_node::advice::sizing::Size;
use evictcast_signals::{Pod, Quantity, Resources};

use super::change::{Change, size_limit};
use super::finding::exact;
use crate::workloads::SIZED;

impl Change<'_> {
    pub(super) fn differences(&self) -> Vec<String> {
        let Some(old) = &self.old else {
            return Vec::new();
        };
        let mut all = self.other_sizes(old);
        for container in &self.new.containers {
            if self.predecessor(container).is_none() {
                all.push(format!("a new container, {}", container.name));
            }
        }
        for volume in &self.new.volumes {
            let was_in_memory = self.volume_before(volume).is_some_and(|it| it.in_memory);
            if volume.in_memory != was_in_memory {
                let place = if volume.in_memory {
                    "in memory"
                } else {
                    "on disk"
                };
                all.push(format!("emptyDir {} is {place}", volume.name));
            }
        }
        if self.has_other_class() {
            let class = |name: Option<&String>| name.map_or("none", String::as_str).to_owned();
            all.push(format!(
                "priorityClassName {} → {}",
                class(self.present_class()),
                class(self.template.priority_class.as_ref())
            ));
        } else if old.priority != self.new.priority {
            all.push(format!("priority {} → {}", old.priority, self.new.priority));
        }
        if self.may_move {
            all.push("other rules for its nodes".to_owned());
        }
        all
    }

    fn other_sizes(&self, old: &Pod) -> Vec<String> {
        let mut all = Vec::new();
        let mut note = |what: String, before: Option<i64>, after: Option<i64>| {
            let written = |size: Option<i64>| size.map_or("none".to_owned(), exact);
            if before != after {
                all.push(format!("{what} {} → {}", written(before), written(after)));
            }
        };
        for container in &self.new.containers {
            for resource in SIZED {
                let before = self.predecessor(container).map(|it| Size::of(it, resource));
                let before = before.unwrap_or_default();
                let after = Size::of(container, resource);
                let what = format!("{}: {}", container.name, resource.name());
                note(format!("{what} request"), before.request, after.request);
                note(format!("{what} limit"), before.limit, after.limit);
            }
        }
        let memory = |sizes: Resources| sizes.memory.map(Quantity::value);
        let new = &self.new;
        note(
            "the pod's memory request".to_owned(),
            memory(old.requests),
            memory(new.requests),
        );
        note(
            "the pod's memory limit".to_owned(),
            memory(old.limits),
            memory(new.limits),
        );
        // A container that goes takes its share of the pod's limit with it.
        if self.has_lost_container() {
            let limit = |pod: &Pod| pod.storage_limit().map(Quantity::value);
            note(
                "the pod's ephemeral-storage limit".to_owned(),
                limit(old),
                limit(new),
            );
        }
        for volume in &new.volumes {
            let before = self.volume_before(volume).and_then(size_limit);
            note(
                format!("emptyDir {}: sizeLimit", volume.name),
                before,
                size_limit(volume),
            );
        }
        all
    }
}
