//! Selects nodes by their Kubernetes labels, as `kube_node_labels` has them.

use std::collections::BTreeSet;

use super::Fleet;
use evictcast_net::prometheus::Labels;

/// One part of a label selector, as kubectl takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    key: String,
    /// With no values, the label must only be there.
    values: Vec<String>,
    is_negated: bool,
}

pub fn parse(selector: &str) -> Result<Vec<Requirement>, String> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    let is_word =
        |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let one = |part: &str| {
        let set = |word| {
            part.split_once(word).and_then(|(key, rest): (&str, &str)| {
                Some((key, rest.trim().strip_prefix('(')?.strip_suffix(')')?))
            })
        };
        let (key, values, is_negated) = match (
            set(" notin").or(part.split_once("!=")),
            set(" in").or(part.split_once("==")).or(part.split_once('=')),
        ) {
            (Some((key, values)), _) => (key, Some(values), true),
            (_, Some((key, values))) => (key, Some(values), false),
            _ => (part.trim().trim_start_matches('!'), None, part.trim().starts_with('!')),
        };
        let values = Vec::from_iter(
            values
                .into_iter()
                .flat_map(|values| values.split(','))
                .map(|value| value.trim().to_owned()),
        );
        let is_sound = !key.trim().is_empty()
            && is_word(key.trim())
            && values.iter().all(|value| is_word(value));
        is_sound.then(|| Requirement { key: key.trim().to_owned(), values, is_negated }).ok_or(format!("-l: {part:?} is no selector; write it as for kubectl, such as pool=general,tier!=db"))
    };
    selector.split(is_separator).map(one).collect()
}

impl Requirement {
    /// kube-state-metrics turns `karpenter.sh/nodePool` into `label_karpenter_sh_node_pool`.
    fn label(&self) -> String {
        let (mut label, mut last) = ("label_".to_owned(), '_');
        for c in self.key.chars() {
            label.extend(
                (c.is_ascii_uppercase() && (last.is_ascii_lowercase() || last.is_ascii_digit()))
                    .then_some('_'),
            );
            label.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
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

impl Fleet {
    /// The cluster and the name of each node that had these labels at some time.
    pub fn labelled(&self, selector: &[Requirement]) -> Result<BTreeSet<(String, String)>, String> {
        let all = self.server.session().series("kube_node_labels", self.grid)?;
        // By default kube-state-metrics exports no labels, and then every node would lack this one.
        if let Some(missing) = selector
            .iter()
            .find(|wanted| all.iter().all(|labels| !labels.contains_key(&wanted.label())))
        {
            let key = &missing.key;
            return Err(format!(
                "kube_node_labels does not have the label {key}; give kube-state-metrics --metric-labels-allowlist=nodes=[{key}], or pass --kubeconfig to ask the cluster"
            ));
        }
        let selected =
            all.iter().filter(|labels| selector.iter().all(|wanted| wanted.holds(labels)));
        Ok(selected
            .map(|labels| {
                ["cluster", "node"].map(|name| labels.get(name).cloned().unwrap_or_default()).into()
            })
            .collect())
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
        let holds = |selector| parse(selector).unwrap().iter().all(|wanted| wanted.holds(&labels));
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
            !["tier=web", "tier!=db", "!tier", "gpu", "tier notin (db,web)"].into_iter().any(holds)
        );
        assert!(
            ["", "a=b,", "a b", "=b", "a in (b", "a=\"b\""]
                .into_iter()
                .all(|selector| parse(selector).is_err())
        );
    }
}
