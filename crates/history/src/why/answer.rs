//! What `why` has found: the deaths, grouped into stories, and how far each source reached.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use evictcast_signals::Resource;
use serde_json::Value;
use serde_json::json;

use super::case::Case;
use super::shortage::victims_figures;
use super::subject::Subject;
use super::wording::Account;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::count;

pub struct Answer {
    pub subject: Subject,
    /// The newest comes first.
    pub cases: Vec<Case>,
    /// How far back each source that was read reaches.
    pub reach: Vec<String>,
    /// The sources that could not be read, wholly or in part.
    pub failures: Vec<String>,
}

/// The deaths of one workload with one cause, as indices of the cases. The newest comes first, in both.
pub fn stories(cases: &[Case]) -> Vec<Vec<usize>> {
    let mut grouped: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, Case { death, exit_code, .. }) in cases.iter().enumerate() {
        // The pods of a workload that has gone differ only in the end of their names.
        let stem = || {
            death
                .name
                .rsplit_once('-')
                .filter(|(_, end)| evictcast_formats::kube::pod::is_generated(end))
                .map_or(death.name.as_str(), |(stem, _)| stem)
        };
        let workload =
            death.owner.as_ref().map_or_else(|| ("", stem()), |(kind, name)| (kind, name));
        let code = exit_code.filter(|_| !death.cause.is_oom());
        grouped
            .entry((&death.namespace, workload, death.cause, &death.resource, code))
            .or_default()
            .push(index);
    }
    let mut stories = Vec::from_iter(grouped.into_values());
    stories.sort();
    stories
}

impl Answer {
    /// What stands for the deaths of a story besides its newest.
    pub fn tally(&self, story: &[usize]) -> Option<String> {
        let (newest, oldest) =
            (&self.cases[story[0]].death, &self.cases[*story[1..].last()?].death);
        let whose = newest.owner.as_ref().map_or("These".to_owned(), |(kind, name)| {
            format!("{kind} {}/{name}:", newest.namespace)
        });
        let nodes = BTreeSet::from_iter(
            story.iter().filter_map(|&index| self.cases[index].death.node.as_ref()),
        );
        let on = if nodes.is_empty() {
            String::new()
        } else {
            format!(" on {}", count(nodes.len(), "node"))
        };
        let since = oldest
            .time
            .map(|time| time.strftime(" since %R UTC on %F").to_string())
            .unwrap_or_default();
        let used = |index: &usize| victims_figures(&self.cases[*index], Resource::Memory).0;
        let most = story.iter().filter_map(used).max().filter(|most| {
            newest.resource.as_deref() == Some("memory") && Some(*most) > used(&story[0])
        });
        let most = most
            .map(|most| {
                format!(
                    " Some used more than the newest, up to {}, so size a request by that.",
                    bytes(most)
                )
            })
            .unwrap_or_default();
        Some(format!(
            "{whose}{} {} with this cause{on}{since}.{most} The newest:",
            if newest.owner.is_some() { "" } else { " are" },
            count(story.len(), "death")
        ))
    }

    pub fn nothing_found(&self) -> String {
        match self.failures.is_empty() {
            true => format!("No death was found {}.", self.subject),
            false => {
                format!("INCOMPLETE: no death was found {} in what could be read.", self.subject)
            }
        }
    }

    pub fn json(&self) -> Value {
        let deaths = self.cases.iter().map(|case| {
            let (death, account, culprit) = (&case.death, Account::of(case), case.culprit());
            let pod = culprit.as_deref().and_then(|culprit| culprit.split_once('/')).map(|(namespace, name)| json!({"namespace": namespace, "name": name}));
            json!({
                "namespace": death.namespace,
                "name": death.name,
                "container": death.container,
                "owner": death.owner.as_ref().map(|(kind, name)| json!({"kind": kind, "name": name})),
                "node": death.node,
                "time": death.time.map(|time| format!("{time:.0}")),
                "cause": death.cause,
                "resource": death.resource,
                "signal": death.signal,
                "threshold_kind": death.threshold_kind,
                "restarts": case.restarts(),
                "culprit": pod,
                "outside_pods": culprit.map(|culprit| culprit == "outside-pods"),
                "headline": account.headline,
                "explanation": ([account.cause, account.why_this_pod].concat()),
                "evidence": account.evidence,
                "advice": account.advice,
                "unknown": account.unknown,
            })
        });
        json!({"deaths": deaths.collect::<Value>(), "reach": self.reach, "failures": self.failures})
    }
}
