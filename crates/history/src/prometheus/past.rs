//! One node's past: its settings, and its signals a stretch at a time.

use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::storage::entry::SettingsEpoch;
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_net::prometheus::{MAX_POINTS, QuerySession};
use evictcast_signals::Layout;

use crate::present_settings::{KeptBack, NodeFigures, PresentSettings, ToldSettings};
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
    pub present: PresentSettings,
}

impl<'a> NodePast<'a> {
    pub fn open(
        prometheus: &'a Prometheus,
        session: &'a QuerySession,
        node: &'a ScrapedNode,
        grid: Grid,
    ) -> Result<Self, QueryError> {
        let mut figures = NodeFigures {
            version: node.kubelet_version,
            ..NodeFigures::default()
        };
        let mut layout = None;
        let told = if let Some(policy) = &node.policy {
            ToldSettings::Kubelet(policy.clone())
        } else if let Some(exported) = settings::fetch(session, node, grid)? {
            layout = exported.layout;
            match exported.policy().kept_from_pods() {
                0 => settings::add_memory(session, node, grid, &mut figures)?,
                kept => figures.kept_back = Some(KeptBack::Reservations(kept)),
            }
            ToldSettings::AgentMetrics(exported)
        } else {
            layout = Some(Layout::Single);
            settings::add_memory(session, node, grid, &mut figures)?;
            ToldSettings::Nothing
        };
        let is_told = !matches!(told, ToldSettings::Nothing);
        let present = PresentSettings::new(told, figures, &prometheus.current);
        let epoch = SettingsEpoch {
            agent: 0,
            epoch: 0,
            node: node.name.clone(),
            settings: RecordedSettings::of(&present.policy, layout).into(),
        };
        Ok(Self {
            prometheus,
            queries: NodeQueries {
                session,
                node,
                grid,
                wants_fresh: false,
            },
            settings: if is_told {
                Sourced::measured(epoch)
            } else {
                Sourced::assumed(epoch)
            },
            present,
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
            kept_from_pods: self.present.kept_from_pods(),
        };
        let mut figures = NodeSeries::of_agent(&queries)?;
        stand_ins.add_to(&mut figures)?;
        Ok(figures)
    }
}
