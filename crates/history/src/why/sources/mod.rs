//! Where deaths are found. Each source adds cases with their evidence, and says what it covered.

mod agents;
mod bundle;
pub(super) mod cluster;
mod events;
pub mod files;
pub(super) mod node_history;
pub(super) mod nodes_now;
mod pods;
pub(super) mod prometheus;
mod recording;

use std::path::PathBuf;

use events::EventNotes;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::agent::AgentClient;
use evictcast_net::cluster::Cluster;
use evictcast_signals::Policy;
use files::FileReader;

use super::case::AskedSources;
use super::cases::Cases;
use crate::coverage::{Coverage, Part};
use crate::prometheus::{Prometheus, ScrapedNode};

#[derive(Default)]
pub struct Sources<'a> {
    pub cluster: Option<&'a Cluster>,
    pub pods: Vec<ListedPod>,
    /// Files, folders and tarballs. `-` is standard input.
    pub files: Vec<PathBuf>,
    pub recordings: Vec<PathBuf>,
    pub agents: Vec<AgentClient>,
    pub prometheus: Option<&'a Prometheus>,
    /// The node that is asked about, if the caller has found it in Prometheus already.
    pub scraped_node: Option<&'a ScrapedNode>,
    /// The kubelet's settings, if the user gave them.
    pub policy: Option<Policy>,
    /// Set once its search has failed, so that it is not waited for again.
    pub has_prometheus_failed: bool,
}

impl<'a> Sources<'a> {
    /// Those that are asked about one subject at a time.
    pub(super) fn servers(&self) -> Sources<'a> {
        Sources {
            cluster: self.cluster,
            prometheus: self.working_prometheus(),
            ..Sources::default()
        }
    }

    pub(super) fn working_prometheus(&self) -> Option<&'a Prometheus> {
        self.prometheus.filter(|_| !self.has_prometheus_failed)
    }

    /// Whether some source should know of the present.
    pub(super) fn is_live(&self) -> bool {
        self.cluster.is_some() || self.prometheus.is_some() || !self.agents.is_empty()
    }

    pub(super) fn asked(&self) -> AskedSources {
        AskedSources {
            prometheus: self.prometheus.is_some(),
            recording: !self.recordings.is_empty() || !self.agents.is_empty(),
        }
    }

    /// Only a file that the user named fails the command. Any other source that fails is a gap.
    pub(super) fn gather(&mut self, cases: &mut Cases) -> Result<Coverage, Failure> {
        let mut coverage = Coverage::default();
        let mut notes = EventNotes::default();

        for pod in &self.pods {
            pods::add_pod(cases, pod);
        }
        let mut reader = FileReader {
            cases,
            coverage: &mut coverage,
            // The living are the victim's neighbours, whose priorities Prometheus lacks.
            living: self.prometheus.is_some().then_some(&mut self.pods),
            notes: &mut notes,
        };
        for path in &self.files {
            reader.add(path)?;
        }
        for directory in &self.recordings {
            recording::add(directory, cases, &mut coverage)?;
        }
        if let Some(cluster) = self.cluster {
            cluster::add(cluster, cases, &mut coverage, &mut notes);
        }
        notes.add_deaths(cases);
        agents::add(&self.agents, self.cluster, cases, &mut coverage);
        if let Some(server) = self.prometheus
            && let Err(error) = prometheus::add(server, self.scraped_node, cases, &mut coverage)
        {
            coverage.add_unread(Part::Prometheus, error);
            self.has_prometheus_failed = true;
        }
        notes.apply(cases, &mut coverage);
        Ok(coverage)
    }
}
