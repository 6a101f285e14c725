//! One node's past: its settings, and its signals a stretch at a time.

use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::storage::entry::SettingsEpoch;
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_net::prometheus::{MAX_POINTS, QuerySession};
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Key, Layout, Quantity, Resource};

use crate::prometheus::columns::NodeQueries;
use crate::prometheus::figures::NodeSeries;
use crate::prometheus::nodes::ScrapedNode;
use crate::prometheus::stand_ins::StandIns;
use crate::prometheus::{Prometheus, settings};

pub struct NodePast<'a> {
    prometheus: &'a Prometheus,
    pub queries: NodeQueries<'a>,
    /// The node's latest settings. Those of a node that has no agent, and was not asked, are
    /// assumed.
    pub settings: Sourced<SettingsEpoch>,
}

impl<'a> NodePast<'a> {
    pub fn open(
        prometheus: &'a Prometheus,
        session: &'a QuerySession,
        node: &'a ScrapedNode,
        grid: Grid,
    ) -> Result<Self, QueryError> {
        let told = match &node.policy {
            Some(policy) => Some(RecordedSettings::of(policy, None)),
            None => settings::fetch(session, node, grid)?,
        };
        let queries = NodeQueries {
            session,
            node,
            grid,
            wants_fresh: false,
        };
        let settings = match told {
            Some(settings) => Sourced::measured(settings),
            None => Sourced::assumed(assume_settings(&prometheus.current, &queries)?),
        };
        let settings = settings.map(|settings| SettingsEpoch {
            agent: 0,
            epoch: 0,
            node: node.name.clone(),
            settings: settings.into(),
        });
        Ok(Self {
            prometheus,
            queries,
            settings,
        })
    }

    /// The figures, in stretches that are short enough for one query each.
    pub fn stretches(&self) -> impl Iterator<Item = Result<NodeSeries, QueryError>> {
        self.queries
            .grid
            .parts(MAX_POINTS)
            .map(|grid| self.figures(grid))
    }

    pub fn figures(&self, grid: Grid) -> Result<NodeSeries, QueryError> {
        let policy = self.settings.value.settings.policy();
        let mut version = self
            .prometheus
            .current
            .version
            .or(self.queries.node.kubelet_version);
        if version.is_none() && !self.settings.is_assumed() {
            version = Some(policy.version());
        }
        let queries = NodeQueries {
            grid,
            ..self.queries
        };
        let stand_ins = StandIns {
            queries: &queries,
            directories: &self.prometheus.directories,
            version,
            kept_from_pods: policy.kept_from_pods(),
        };
        let mut figures = NodeSeries::of_agent(&queries)?;
        stand_ins.add_to(&mut figures)?;
        Ok(figures)
    }
}

/// The user's settings, or else the kubelet's defaults with the reservation that the node shows.
fn assume_settings(
    current: &Overrides,
    queries: &NodeQueries,
) -> Result<RecordedSettings, QueryError> {
    let NodeQueries {
        session,
        node,
        grid,
        ..
    } = *queries;
    let mut assumed = Overrides {
        version: current.version.or(node.kubelet_version),
        ..current.clone()
    };
    if assumed.config.is_none() {
        let defaults = assumed.policy();
        let hard = |capacity| {
            defaults
                .allocatable(Resource::Memory, capacity, 0)
                .hard_threshold
        };
        if let Some(reserved @ 1..) = settings::reserved_memory(session, node, grid, hard)? {
            assumed.flags.push((
                Key::KubeReserved,
                format!("memory={}", Quantity::bytes(reserved)),
            ));
        }
    }
    Ok(RecordedSettings::of(
        &assumed.policy(),
        Some(Layout::Single),
    ))
}
