//! Selects nodes by their Kubernetes labels, as `kube_node_labels` has them.

use std::collections::BTreeSet;

use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, Labels};

use crate::prometheus::Prometheus;
use crate::prometheus::nodes::ScrapedNode;

/// One part of a label selector, as kubectl takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    key: String,
    /// With no values, the label must only be there.
    values: Vec<String>,
    is_negated: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SelectorError {
    #[error("-l: {0:?} is no selector; write it as for kubectl, such as pool=general,tier!=db")]
    Malformed(String),
    #[error(
        "kube_node_labels does not have the label {0}; give kube-state-metrics \
         --metric-labels-allowlist=nodes=[{0}], or pass --kubeconfig to ask the cluster"
    )]
    NotExported(String),
    #[error(transparent)]
    Query(#[from] QueryError),
}

pub fn parse(selector: &str) -> Result<Vec<Requirement>, SelectorError> {
    // A comma within brackets parts the values of a set.
    let mut depth = 0;
    let is_separator = |c: char| {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0
    };
    let parts = selector.split(is_separator);
    parts
        .map(|part| {
            Requirement::parse(part).ok_or_else(|| SelectorError::Malformed(part.to_owned()))
        })
        .collect()
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let set = |operator| {
            let (key, rest) = text.split_once(operator)?;
            Some((key, rest.trim().strip_prefix('(')?.strip_suffix(')')?))
        };
        if let Some((key, values)) = set(" notin").or(text.split_once("!=")) {
            Self::new(key, values.split(',').collect(), true)
        } else if let Some((key, values)) = set(" in")
            .or(text.split_once("=="))
            .or(text.split_once('='))
        {
            Self::new(key, values.split(',').collect(), false)
        } else {
            let text = text.trim();
            Self::new(
                text.trim_start_matches('!'),
                Vec::new(),
                text.starts_with('!'),
            )
        }
    }

    fn new(key: &str, values: Vec<&str>, is_negated: bool) -> Option<Self> {
        let is_word = |text: &str| {
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let key = key.trim().to_owned();
        let values: Vec<String> = values
            .into_iter()
            .map(|value| value.trim().to_owned())
            .collect();
        if key.is_empty() || !is_word(&key) || !values.iter().all(|value| is_word(value)) {
            return None;
        }
        Some(Self {
            key,
            values,
            is_negated,
        })
    }

    /// kube-state-metrics turns `karpenter.sh/nodePool` into `label_karpenter_sh_node_pool`.
    fn label(&self) -> String {
        let mut label = "label_".to_owned();
        let mut last = '_';
        for c in self.key.chars() {
            if c.is_ascii_uppercase() && (last.is_ascii_lowercase() || last.is_ascii_digit()) {
                label.push('_');
            }
            label.push(if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '_'
            });
            last = c;
        }
        label
    }

    fn holds(&self, labels: &Labels) -> bool {
        labels
            .get(&self.label())
            .is_some_and(|value| self.values.is_empty() || self.values.contains(value))
            != self.is_negated
    }
}

impl Prometheus {
    /// Keeps the nodes that had these labels at some time.
    pub fn keep_labelled(
        &self,
        nodes: &mut Vec<ScrapedNode>,
        selector: &[Requirement],
        grid: Grid,
    ) -> Result<(), SelectorError> {
        let all = self.session().series("kube_node_labels", grid)?;
        // By default kube-state-metrics exports no labels, and then every node would lack this one.
        for wanted in selector {
            if !all
                .iter()
                .any(|labels| labels.contains_key(&wanted.label()))
            {
                return Err(SelectorError::NotExported(wanted.key.clone()));
            }
        }

        let mut names = BTreeSet::new();
        for labels in &all {
            if selector.iter().all(|wanted| wanted.holds(labels)) {
                let label = |name| labels.get(name).map_or("", String::as_str);
                names.insert(label("node").to_owned());
                names.insert(format!("{}/{}", label("cluster"), label("node")));
            }
        }
        nodes.retain(|node| names.contains(&node.name));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_means_what_it_means_to_kubectl() {
        let labels = Labels::from([
            ("label_karpenter_sh_node_pool".to_owned(), "a".to_owned()),
            ("label_tier".to_owned(), "db".to_owned()),
        ]);
        let holds = |selector| {
            parse(selector)
                .unwrap()
                .iter()
                .all(|wanted| wanted.holds(&labels))
        };
        assert!(
            [
                "karpenter.sh/nodePool=a",
                "tier==db, zone!=b",
                "tier in (web, db),!gpu",
                "tier",
                "zone notin (a)"
            ]
            .into_iter()
            .all(holds)
        );
        assert!(
            ![
                "tier=web",
                "tier!=db",
                "!tier",
                "gpu",
                "tier notin (db,web)"
            ]
            .into_iter()
            .any(holds)
        );
        assert!(
            ["", "a=b,", "a b", "=b", "a in (b", "a=\"b\""]
                .into_iter()
                .all(|selector| parse(selector).is_err())
        );
    }
}
