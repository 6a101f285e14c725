//! The text of `kubectl describe` for pods and nodes, whole or as an excerpt.
//!
//! It goes by the order of the keys and not by their indentation, which pasting often loses.

use evictcast_signals::Quantity;
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use serde::Deserialize;
use serde_json::{Value, json};

use super::event_table::described_row;
use super::objects::PartialPod;
use super::{Saved, SavedNode};
use crate::kube::error::ObjectError;
use crate::kube::event::EventObject;
use crate::kube::json::{MAX_EVENTS, MAX_POD_OBJECTS};
use crate::kube::node::Room;
use crate::kube::pod::is_name;
use crate::kube::pod_list::ListedPod;
use crate::kube::pod_spec::DiskVolumes;

/// The kubelet cuts a termination message at 4 KiB, or at 80 lines if it is the end of a log.
const MOST_MESSAGE_LINES: usize = 200;
/// What `grep` puts where it has left lines out.
const GREPS_CUT: &str = "--";

/// The part of a description that a line is in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Head,
    Labels,
    /// Users' own keys, which may look like any of kubectl's.
    Annotations,
    Containers,
    /// With the key that it has in a container's status.
    State(&'static str),
    /// With `limits` or `requests`.
    Resources(&'static str),
    Environment,
    Conditions,
    Volumes,
    Allocatable,
    Other,
}

#[derive(Default)]
struct Container {
    name: String,
    is_init: bool,
    status: Value,
    resources: Value,
    /// Whether the text goes on past where its limits and requests would be.
    has_passed_resources: bool,
}

/// One object's description, as far as it has been read.
#[derive(Default)]
struct Description {
    section: Section,
    name: String,
    /// In the form of a Pod, but for its containers and volumes.
    pod: Value,
    containers: Vec<Container>,
    is_in_init_containers: bool,
    /// `None` if the text does not reach them.
    volumes: Option<Vec<Value>>,
    /// Whether lines are known to be missing from its middle.
    is_cut: bool,
    is_pod: bool,
    is_node: bool,
    /// Whether it is of a Deployment or the like, whose template looks like a pod.
    is_other_kind: bool,
    room: Room,
    events: Vec<EventObject>,
}

fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    Some((key.trim(), value.trim()))
}

/// kubectl writes RFC 1123 times, in the reader's zone.
fn time(value: &str) -> Option<String> {
    let time: Timestamp = rfc2822::parse(value).ok()?.timestamp();
    Some(time.to_string())
}

pub(super) fn read(text: &str, saved: &mut Saved) -> Result<(), ObjectError> {
    let mut lines = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .peekable();
    let mut description = Description::default();
    while let Some(line) = lines.next() {
        let next_key = lines.peek().and_then(|line| key_and_value(line));
        let next_key = next_key.map_or("", |(key, _)| key);
        match key_and_value(line) {
            Some(("Name", name)) if description.ends_at_name(next_key) => {
                std::mem::take(&mut description).finish(saved)?;
                description.name = format!("{name:.253}");
            }
            Some(("Message", _)) if matches!(description.section, Section::State(_)) => {
                description.read_line(line, next_key);
                for _ in 0..further_message_lines(lines.clone()) {
                    lines.next();
                }
            }
            _ => description.read_line(line, next_key),
        }
        let volumes = description.volumes.as_ref().map_or(0, Vec::len);
        if description.containers.len() + volumes > MAX_POD_OBJECTS {
            return Err(ObjectError::ObjectTooLarge);
        }
        if description.events.len() > MAX_EVENTS {
            return Err(ObjectError::TooManyEvents(MAX_EVENTS));
        }
    }
    description.finish(saved)
}

/// A container's last words may hold any of kubectl's keys. They end at the exit code that is
/// followed by the start or the signal.
fn further_message_lines<'a>(lines: impl Iterator<Item = &'a str>) -> usize {
    let mut previous_key = "";
    for (index, line) in lines.take(MOST_MESSAGE_LINES).enumerate() {
        let (key, value) = key_and_value(line).unwrap_or_default();
        if previous_key == "Exit Code" && matches!(key, "Started" | "Signal") {
            return index - 1;
        }
        if line.trim() == GREPS_CUT || (key.ends_with("State") && value == "Terminated") {
            break;
        }
        previous_key = key;
    }
    0
}

impl Description {
    /// Whether a line with the key `Name` starts the next object. A volume has that key too, and so
    /// may an annotation or a variable.
    fn ends_at_name(&self, next_key: &str) -> bool {
        match self.section {
            Section::Annotations | Section::Environment => {
                matches!(next_key, "Namespace" | "Roles")
            }
            _ => next_key != "Optional",
        }
    }

    fn read_line(&mut self, line: &str, next_key: &str) {
        if line.trim() == GREPS_CUT {
            self.is_cut = true;
            self.section = Section::Other;
            return;
        }
        if let Some(event) = described_row(line) {
            self.events.push(event);
            return;
        }
        let Some((key, value)) = key_and_value(line) else {
            self.read_row(line.trim());
            return;
        };
        let is_pods_status = key == "Status" && next_key != "Status";
        if self.section == Section::Annotations && !is_pods_status && !self.is_node {
            self.is_other_kind |= matches!(key, "Selector" | "Replicas" | "Pod Template");
            if !matches!(key, "Containers" | "Init Containers" | "Events") {
                return;
            }
        }
        let is_container_name = value.is_empty()
            && is_name(key)
            && matches!(next_key, "Container ID" | "Image" | "State");
        if is_container_name {
            self.start_container(key);
        } else if !self.read_heading(key, value) {
            self.read_field(key, value);
        }
    }

    /// A label after the first, or a row of the table of conditions.
    fn read_row(&mut self, row: &str) {
        if self.section == Section::Labels
            && let Some((key, value)) = row.split_once('=')
        {
            self.pod["metadata"]["labels"][key] = value.into();
        }
        let words: Vec<&str> = row.split_whitespace().take(3).collect();
        if self.section == Section::Conditions && words == ["DisruptionTarget", "True"] {
            self.pod["status"]["conditions"] = json!([{"type": words[0], "status": words[1]}]);
        }
    }

    fn start_container(&mut self, name: &str) {
        self.section = Section::Containers;
        self.containers.push(Container {
            name: name.to_owned(),
            is_init: self.is_in_init_containers,
            ..Container::default()
        });
    }

    /// Returns whether the key starts a section.
    fn read_heading(&mut self, key: &str, value: &str) -> bool {
        let is_in_environment = self.section == Section::Environment;
        self.section = match key {
            // A volume's template of a claim has these too.
            "Labels" | "Annotations" | "Capacity" if self.section == Section::Volumes => {
                return false;
            }
            "Labels" => Section::Labels,
            "Annotations" => Section::Annotations,
            "Containers" | "Init Containers" | "Ephemeral Containers" => Section::Containers,
            "State" | "Last State" if !is_in_environment => self.start_state(key, value),
            "Limits" => Section::Resources("limits"),
            "Requests" => Section::Resources("requests"),
            "Environment" | "Environment Variables from" => Section::Environment,
            "Conditions" => Section::Conditions,
            "Volumes" => Section::Volumes,
            "Allocatable" => Section::Allocatable,
            "Mounts" | "QoS Class" | "Events" | "Capacity" | "System Info" => Section::Other,
            _ => return false,
        };
        match self.section {
            Section::Labels => self.read_row(value),
            Section::Containers => self.is_in_init_containers = key == "Init Containers",
            Section::Volumes => self.volumes = Some(Vec::new()),
            Section::Allocatable => self.is_node = true,
            Section::Environment => self.note_end_of_resources(),
            Section::Other if key == "Mounts" => self.note_end_of_resources(),
            _ => {}
        }
        true
    }

    fn note_end_of_resources(&mut self) {
        if let Some(container) = self.containers.last_mut() {
            // kubectl prints the restarts just above the limits. Text that has neither has been
            // filtered.
            container.has_passed_resources =
                !container.status["restartCount"].is_null() || !container.resources.is_null();
        }
    }

    fn start_state(&mut self, key: &str, value: &str) -> Section {
        let field = if key == "State" { "state" } else { "lastState" };
        // An excerpt may start below the container's name.
        let last = self.containers.last();
        let is_past_it = |container: &Container| {
            !container.status[field].is_null() || !container.status["lastState"].is_null()
        };
        if last.is_none_or(is_past_it) {
            self.start_container("");
        }
        if let Some(container) = self.containers.last_mut() {
            container.status[field] = json!({value.to_lowercase(): {}});
        }
        self.is_pod |= matches!(value, "Running" | "Waiting" | "Terminated");
        Section::State(field)
    }

    fn read_field(&mut self, key: &str, value: &str) {
        match (self.section, self.containers.last_mut()) {
            (Section::State(_) | Section::Containers, Some(container))
                if key == "Restart Count" =>
            {
                container.status["restartCount"] = value.parse::<u32>().ok().into();
            }
            (Section::State(field), Some(container)) => {
                if let Some(exit) = container.status[field].get_mut("terminated") {
                    read_exit(exit, key, value);
                }
            }
            (Section::Resources(kind), container) if value.parse::<Quantity>().is_ok() => {
                // Those of the pod as a whole come before its containers.
                let resources = match container {
                    Some(container) => &mut container.resources,
                    None => &mut self.pod["spec"]["resources"],
                };
                resources[kind][key] = value.into();
            }
            (Section::Allocatable, _) => {
                let amount = value.parse().ok().map(Quantity::value);
                match key {
                    "memory" => self.room.memory = amount,
                    "ephemeral-storage" => self.room.storage = amount,
                    _ => {}
                }
            }
            (Section::Volumes, _) => self.read_volume(key, value),
            (Section::Head | Section::Labels | Section::Annotations, _) => {
                self.read_head(key, value);
            }
            _ => {}
        }
    }

    fn read_head(&mut self, key: &str, value: &str) {
        self.section = Section::Head;
        let pod = &mut self.pod;
        let first_word = value.split([' ', '/']).next().unwrap_or_default();
        match key {
            "Namespace" => pod["metadata"]["namespace"] = format!("{value:.253}").into(),
            "Priority" => pod["spec"]["priority"] = value.parse::<i32>().ok().into(),
            // The overhead of such a class is not printed, so we know only that there may be one.
            "Runtime Class Name" => pod["spec"]["overhead"]["memory"] = "0".into(),
            "Node" if value != "<none>" => {
                pod["spec"]["nodeName"] = format!("{first_word:.253}").into();
            }
            "Start Time" => pod["status"]["startTime"] = time(value).into(),
            "Status" if first_word == "Terminating" => {
                // The time of the deletion is not printed. All that is read is that there is one.
                pod["metadata"]["deletionTimestamp"] = Timestamp::UNIX_EPOCH.to_string().into();
                self.is_pod = true;
            }
            "Status" if matches!(value, "Pending" | "Running" | "Succeeded" | "Failed") => {
                pod["status"]["phase"] = value.into();
                self.is_pod = true;
            }
            "Reason" => {
                pod["status"]["reason"] = value.into();
                self.is_pod |= value == "Evicted";
            }
            "Message" => pod["status"]["message"] = value.into(),
            "Controlled By" => {
                if let Some((kind, name)) = value.split_once('/') {
                    pod["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": name}]);
                }
            }
            "Roles" => self.is_node = true,
            "Selector" | "Replicas" | "Pod Template" | "StorageClass" => self.is_other_kind = true,
            _ => {}
        }
    }

    fn read_volume(&mut self, key: &str, value: &str) {
        let volumes = self.volumes.get_or_insert_default();
        if value.is_empty() && is_name(key) {
            volumes.push(json!({"name": key}));
        }
        let Some(volume) = volumes.last_mut() else {
            return;
        };
        match (key, value.split(' ').next().unwrap_or_default()) {
            ("Type", "EmptyDir") => volume["emptyDir"] = json!({}),
            ("Type", "HostPath") => volume["hostPath"] = json!({}),
            ("Type", "PersistentVolumeClaim" | "EphemeralVolume") => {
                volume["persistentVolumeClaim"] = json!({});
            }
            ("Medium", medium) => volume["emptyDir"]["medium"] = medium.into(),
            ("SizeLimit", size) if size.parse::<Quantity>().is_ok() => {
                volume["emptyDir"]["sizeLimit"] = size.into();
            }
            _ => {}
        }
    }

    fn finish(mut self, saved: &mut Saved) -> Result<(), ObjectError> {
        if self.is_other_kind {
            return Ok(());
        }
        let events = std::mem::take(&mut self.events);
        let name = self.name.clone();
        let namespace = self.pod["metadata"]["namespace"].as_str();
        let namespace = namespace.unwrap_or_default().to_owned();
        let node = self.pod["spec"]["nodeName"].as_str().map(str::to_owned);
        let is_node = self.is_node || events.iter().any(|event| event.reason == "SystemOOM");

        if self.is_node {
            saved.events.get_or_insert_default();
            saved.nodes.push(SavedNode {
                name: name.clone(),
                room: self.room,
            });
        } else if self.is_pod {
            let strays = self.split_off_strays();
            saved.add_pod(self.into_pod()?)?;
            for stray in strays {
                saved.add_pod(stray.into_pod()?)?;
            }
        }
        for mut event in events {
            if event.is_from("kubelet") && event.source.host.is_none() {
                event.source.host.clone_from(&node);
            }
            let about = &mut event.involved_object;
            about.kind = if is_node { "Node" } else { "Pod" }.to_owned();
            about.namespace.clone_from(&namespace);
            about.name.clone_from(&name);
            saved.add_event(event)?;
        }
        Ok(())
    }

    /// A pod has one container of each name. So each further one whose name an excerpt lacks
    /// becomes a description of its own.
    fn split_off_strays(&mut self) -> Vec<Self> {
        let mut has_unnamed = false;
        let is_stray = |container: &mut Container| {
            container.name.is_empty() && std::mem::replace(&mut has_unnamed, true)
        };
        let namespace = self.pod["metadata"]["namespace"]
            .as_str()
            .unwrap_or_default();
        let mut strays = Vec::new();
        for container in self.containers.extract_if(.., is_stray) {
            strays.push(Self {
                name: self.name.clone(),
                pod: json!({"metadata": {"namespace": namespace}}),
                containers: vec![container],
                is_cut: true,
                ..Self::default()
            });
        }
        strays
    }

    fn into_pod(self) -> Result<ListedPod, ObjectError> {
        let mut pod = self.pod;
        pod["metadata"]["name"] = self.name.as_str().into();
        // An excerpt that shows no limit does not show that there is none.
        let has_head = !self.name.is_empty();
        let is_whole = |container: &Container| {
            container.has_passed_resources && (has_head || !container.resources.is_null())
        };
        let has_spec = !self.is_cut && self.containers.iter().all(is_whole);

        for (is_init, spec_key, status_key) in [
            (true, "initContainers", "initContainerStatuses"),
            (false, "containers", "containerStatuses"),
        ] {
            let mut specs = Vec::new();
            let mut statuses = Vec::new();
            for container in self.containers.iter().filter(|it| it.is_init == is_init) {
                let mut status = container.status.clone();
                status["name"] = container.name.as_str().into();
                statuses.push(status);
                if has_spec || !container.resources["limits"]["memory"].is_null() {
                    specs.push(json!({"name": container.name, "resources": container.resources}));
                }
            }
            pod["spec"][spec_key] = specs.into();
            pod["status"][status_key] = statuses.into();
        }
        let has_volumes = self.volumes.is_some();
        pod["spec"]["volumes"] = self.volumes.into();

        let pod = PartialPod::deserialize(pod)
            .map_err(|error| ObjectError::Description(format!("{error:.200}")))?;
        let mut pod = ListedPod::from(pod);
        if !has_volumes {
            pod.disk_volumes = DiskVolumes::MayBeCounted;
        }
        Ok(pod)
    }
}

fn read_exit(exit: &mut Value, key: &str, value: &str) {
    let (field, value): (_, Value) = match key {
        "Reason" => ("reason", value.into()),
        "Message" => ("message", value.into()),
        "Exit Code" => match value.parse::<i64>() {
            Ok(code) => ("exitCode", code.into()),
            Err(_) => return,
        },
        "Started" => ("startedAt", time(value).into()),
        "Finished" => ("finishedAt", time(value).into()),
        _ => return,
    };
    // A message may go on for lines, with any of these keys in them.
    if exit[field].is_null() {
        exit[field] = value;
    }
}
