//! What a container runtime says of its images and containers.
//!
//! The messages have only the fields that we use, under the tags of `runtime/v1/api.proto`.

use std::collections::BTreeMap;

use prost::Message;

const EXITED: i32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub images: Vec<Image>,
    pub containers: Vec<Container>,
    /// By container id.
    pub layers: BTreeMap<String, Usage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Image {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, repeated, tag = "2")]
    tags: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    digests: Vec<String>,
    #[prost(uint64, tag = "4")]
    pub size: u64,
    #[prost(bool, tag = "8")]
    pinned: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, optional, tag = "4")]
    image: Option<Named>,
    #[prost(string, tag = "5")]
    image_ref: String,
    #[prost(int32, tag = "6")]
    state: i32,
    #[prost(btree_map = "string, string", tag = "8")]
    labels: BTreeMap<String, String>,
    #[prost(string, tag = "10")]
    image_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Usage {
    #[prost(message, optional, tag = "3")]
    pub bytes: Option<u64>,
    #[prost(message, optional, tag = "4")]
    pub inodes: Option<u64>,
}

/// An `ImageSpec` or a `ContainerAttributes`, both of which start with their name.
#[derive(Clone, PartialEq, Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Stats {
    #[prost(message, optional, tag = "1")]
    pub container: Option<Named>,
    #[prost(message, optional, tag = "4")]
    pub layer: Option<Usage>,
}

impl Image {
    pub fn name(&self) -> &str {
        self.tags.first().unwrap_or(&self.id)
    }
}

impl Container {
    pub fn is_dead(&self) -> bool {
        self.state == EXITED
    }

    pub fn pod(&self) -> Option<NamedPod> {
        let label = |name| self.labels.get(&format!("io.kubernetes.pod.{name}"));
        Some(NamedPod {
            uid: label("uid")?.clone(),
            name: format!("{}/{}", label("namespace")?, label("name")?),
        })
    }
}

impl Inventory {
    /// Whether image GC must leave it. A dead container keeps its image too.
    pub fn is_in_use(&self, image: &Image) -> bool {
        let is_it = |name: &String| {
            let name = name
                .trim_start_matches("docker-pullable://")
                .trim_start_matches("docker://");
            let mut names = [&image.id]
                .into_iter()
                .chain(&image.tags)
                .chain(&image.digests);
            names.any(|known| known == name)
        };
        let uses = |container: &Container| {
            let name = container.image.as_ref().map(|image| &image.name);
            [&container.image_ref, &container.image_id]
                .into_iter()
                .chain(name)
                .any(is_it)
        };
        image.pinned || self.containers.iter().any(uses)
    }
}

/// The pod that owns a container or a directory.
pub struct NamedPod {
    pub uid: String,
    /// `namespace/name`.
    pub name: String,
}
