//! Which nodes a server knows, and how to select each one's series from each exporter.

use std::collections::{BTreeMap, BTreeSet};

use crate::clients::prometheus::{Grid, Labels, QuerySession, any_of};

/// The labels that name a node, as the common scrape configurations set them.
const NODE_LABELS: [&str; 5] =
    ["node", "kubernetes_node", "kubernetes_io_hostname", "nodename", "node_name"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exporter {
    Evictcast,
    Cadvisor,
    Node,
}

impl Exporter {
    /// Matchers that find an exporter's targets cheaply, because each target has few such series.
    fn markers(self) -> &'static str {
        match self {
            Self::Evictcast => r#"__name__="evictcast_signal_available_bytes""#,
            Self::Cadvisor => r#"__name__="container_memory_working_set_bytes",id="/""#,
            Self::Node => {
                r#"__name__=~"node_memory_MemTotal_bytes|node_uname_info|node_filesystem_size_bytes",mountpoint=~"|/""#
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub name: String,
    /// For each exporter that has the node, the matchers that select it.
    pub matchers: BTreeMap<Exporter, Vec<String>>,
}

/// One scraped target.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Scraped {
    exporter: Exporter,
    cluster: String,
    instance: String,
    /// The label that names its node, and the name.
    node: Option<(&'static str, String)>,
}

impl Scraped {
    fn host(&self) -> (&str, &str) {
        let host = self.instance.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        (&self.cluster, host.map_or(self.instance.as_str(), |(host, _)| host))
    }
}

/// `narrowing` is the user's own matchers, each with a comma in front.
pub fn find(session: &QuerySession, narrowing: &str, grid: Grid) -> Result<Vec<Target>, String> {
    let (mut scraped, mut unames) = (BTreeSet::new(), BTreeMap::new());
    for exporter in [Exporter::Evictcast, Exporter::Cadvisor, Exporter::Node] {
        for mut labels in session.series(&format!("{{{}{narrowing}}}", exporter.markers()), grid)? {
            let mut take = |name| Labels::remove(&mut labels, name).unwrap_or_default();
            let (cluster, instance) = (take("cluster"), take("instance"));
            if take("__name__") == "node_uname_info" {
                unames.insert((cluster, instance), take("nodename"));
                continue;
            }
            let mut labels = NODE_LABELS.into_iter().map(|label| (label, take(label)));
            let node = labels.find(|(_, name)| !name.is_empty());
            scraped.insert(Scraped { exporter, cluster, instance, node });
        }
    }

    // A target with no such label is known by its address, which another exporter may give a name.
    let (mut names, mut instances) =
        (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for scrape in &scraped {
        let name = scrape.node.as_ref().map(|(_, name)| name.as_str());
        names.entry(scrape.host()).or_default().extend(name);
        instances.entry((scrape.exporter, scrape.host())).or_default().insert(&scrape.instance);
    }
    let has_clusters =
        scraped.iter().map(|scrape| &scrape.cluster).collect::<BTreeSet<_>>().len() > 1;
    let mut targets = BTreeMap::<String, Target>::new();
    for scrape in &scraped {
        let is_alone = instances[&(scrape.exporter, scrape.host())].len() == 1;
        let known = &names[&scrape.host()];
        let uname = unames
            .get(&(scrape.cluster.clone(), scrape.instance.clone()))
            .filter(|name| !name.is_empty());
        let name = (scrape.node.as_ref().map(|(_, name)| name.as_str()))
            .or(known.first().copied().filter(|_| is_alone && known.len() == 1))
            .or(uname.map(String::as_str))
            .unwrap_or(if is_alone { scrape.host().1 } else { &scrape.instance });
        let name = Some(name).filter(|name| !name.is_empty()).unwrap_or("unnamed");
        let name =
            if has_clusters { format!("{}/{name}", scrape.cluster) } else { name.to_owned() };
        let named = scrape.node.as_ref().map(|(label, name)| (*label, name));
        let (label, value) = named.unwrap_or(("instance", &scrape.instance));
        let cluster = any_of("cluster", [scrape.cluster.as_str()]);
        let matcher = format!("{},{cluster}{narrowing}", any_of(label, [value.as_str()]));
        let target =
            targets.entry(name.clone()).or_insert_with(|| Target { name, ..Target::default() });
        let matchers = target.matchers.entry(scrape.exporter).or_default();
        matchers.extend((!matchers.contains(&matcher)).then_some(matcher));
    }
    Ok(targets.into_values().collect())
}
