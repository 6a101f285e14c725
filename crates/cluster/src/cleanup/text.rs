//! The report for a terminal.

use std::collections::BTreeMap;

use evictcast_formats::base::text::{count, list, span};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::finish_reason::FinishReason;
use evictcast_report::table::{
    BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell, join_sections, lines, paint,
};

use super::counts::{Group, PodCounts, RECENT, largest_first};
use super::selection::KeepReason;
use super::sweep::DeletionCounts;
use super::{Report, Stage};
use crate::cleanup::jobs::JobError;

const ROWS: usize = 10;

impl Report<'_> {
    /// The part of the report that is new at this moment.
    pub fn text(&self, stage: Stage) -> String {
        match (stage, self.deletions) {
            (Stage::Surveyed, _) => self.survey_text(),
            (Stage::Ended, _) if self.survey.selected == 0 => "Nothing to delete.\n".to_owned(),
            (Stage::Ended, Some(deletions)) => self.sweep_text(&deletions.counts()),
            (Stage::Ended, None) => format!(
                "Nothing was deleted. Add --delete to remove {}, and --archive FILE to keep a \
                 copy.\n",
                count(self.survey.selected, "pod")
            ),
        }
    }

    fn survey_text(&self) -> String {
        let survey = self.survey;
        let scope = &self.options.scope;
        let failed = &survey.failed;
        let succeeded = &survey.succeeded;
        let labels = scope
            .selector
            .iter()
            .map(|selector| format!(" matching {selector}"));
        let pods = count(failed.all.pods, "Failed pod");
        let labels = labels.collect::<String>();
        let namespace = scope
            .namespace
            .as_ref()
            .map(|name| format!("namespace {name}"));
        let namespace = namespace.unwrap_or("all namespaces".into());
        let heading = format!("{pods}{labels} in {namespace} of {}", self.server);
        let mut sections = vec![paint(BOLD, heading) + "\n"];
        if !survey.other_reasons.is_empty() {
            let others = largest_first(&survey.other_reasons, |pods| *pods).into_iter();
            let others = list(others.map(|(reason, pods)| format!("{pods} {reason}")));
            sections[0] += &(paint(DIM, format!("--reason leaves out {others}.")) + "\n");
        }
        if survey.excluded > 0 {
            sections[0] += &lines(
                DIM,
                [format!(
                    "--exclude-namespace and --owner-kind leave out {}.",
                    count(survey.excluded, "Failed pod")
                )],
            );
        }
        if failed.all.pods > 0 {
            let node = |node: &Option<String>| node.clone().unwrap_or("none".to_owned());
            sections.extend([
                causes(&failed.all),
                self.groups("NODE", &failed.nodes, node),
                self.groups("NAMESPACE", &failed.namespaces, String::clone),
                self.groups("OWNER", &failed.owners, ToString::to_string),
                growing(failed),
            ]);
        }
        if succeeded.all.pods > 0 {
            let pods = count(succeeded.all.pods, "disrupted pod");
            let heading =
                format!("{pods} exited with 0 and ended as Succeeded, which is never deleted");
            sections.extend([
                paint(BOLD, heading) + "\n",
                self.groups("OWNER", &succeeded.owners, ToString::to_string),
                growing(succeeded),
            ]);
        }
        let left = survey.left.iter();
        let left =
            left.map(|(why, pods)| format!("Leaving {}: {}", count(*pods, "pod"), self.why(*why)));
        sections.extend([self.selected_pods(), lines(PLAIN, left)]);
        join_sections(sections) + "\n"
    }

    fn selected_pods(&self) -> String {
        let Some(listed) = self
            .survey
            .listed
            .as_ref()
            .filter(|listed| !listed.is_empty())
        else {
            return String::new();
        };
        let mut table = Table::new(&["TO DELETE", "REASON", "ENDED", "NODE"]);
        for pod in listed {
            let ended = pod.ended.map_or("unknown".to_owned(), |at| {
                span(self.survey.now.duration_since(at).unwrap_or_default()) + " ago"
            });
            table.plain_row([
                &format!("{}/{}", pod.owner.namespace, pod.name),
                &pod.reason,
                &ended,
                pod.node.as_deref().unwrap_or("none"),
            ]);
        }
        table.render()
    }

    pub(super) fn why(&self, left: KeepReason) -> String {
        let rules = &self.options.rules;
        match left {
            KeepReason::Terminating => "already deleted, and held by a finalizer.".to_owned(),
            KeepReason::JobUnfinished => {
                "the Job has not finished. --include-unfinished-jobs overrides this.".to_owned()
            }
            KeepReason::JobUnknown => format!(
                "cannot tell whether the Job has finished ({}). Allow get on jobs, or give \
                 --include-unfinished-jobs.",
                self.survey
                    .jobs
                    .first_error
                    .as_ref()
                    .map(JobError::to_string)
                    .unwrap_or_default()
            ),
            KeepReason::UnknownOwner => format!(
                "their owner may still need them, as a running workflow does. --owner-kind={} \
                 takes them.",
                self.survey
                    .unknown_owners
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(",")
            ),
            KeepReason::TooRecent => format!("ended less than {} ago.", span(rules.older_than)),
            KeepReason::Newest => format!("the newest {} of each owner.", rules.keep),
        }
    }

    fn groups<K>(
        &self,
        heading: &str,
        groups: &BTreeMap<K, Group>,
        name: impl Fn(&K) -> String,
    ) -> String {
        let mut table = Table::new(&[">PODS", heading, "LATEST", "COMMONEST REASON"]);
        let rows = largest_first(groups, |group| group.pods);
        for (key, group) in rows.iter().take(ROWS) {
            let age = group
                .last_ended
                .map(|at| self.survey.now.duration_since(at).unwrap_or_default());
            let commonest = group.causes().first().map(|(cause, pods)| {
                let words = [Some(cause.reason.clone()), action(cause)]
                    .into_iter()
                    .flatten();
                let share = if **pods < group.pods {
                    format!(" ({pods})")
                } else {
                    String::new()
                };
                list(words) + &share
            });
            table.row([
                cell(PLAIN, group.pods),
                cell(PLAIN, name(key)),
                cell(
                    PLAIN,
                    age.map_or("unknown".to_owned(), |age| span(age) + " ago"),
                ),
                cell(PLAIN, commonest.unwrap_or_default()),
            ]);
        }
        with_rest(table, rows.iter().map(|(_, group)| group.pods))
    }

    fn sweep_text(&self, counts: &DeletionCounts) -> String {
        let remaining = counts.remaining(self.survey);
        let pods = |number| count(number, "pod");
        let style = if remaining + counts.refused == 0 {
            GOOD
        } else {
            CAUTION
        };
        let mut lines = vec![paint(style, format!("Deleted {}.", pods(counts.deleted)))];
        let mut add = |number, style, line| {
            if number > 0 {
                lines.push(paint(style, line));
            }
        };
        if let Some(path) = &self.options.archive {
            let line = format!("Archived {} in {}.", pods(counts.archived), path.display());
            add(counts.archived, PLAIN, line);
        }
        let finalizers = list(&counts.finalizers);
        let held = format!(
            "{} will stay Terminating until released by {finalizers}.",
            pods(counts.held)
        );
        add(counts.held, CAUTION, held);
        let changed = format!(
            "Skipped {} that changed or went away meanwhile.",
            pods(counts.changed)
        );
        add(counts.changed, PLAIN, changed);
        add(
            remaining,
            CAUTION,
            format!("Stopped with {} to go.", pods(remaining)),
        );
        let such_as = if counts.refused > counts.refusals.len() {
            ", such as"
        } else {
            ""
        };
        let refused = format!(
            "The server refused to delete {}{such_as}:",
            pods(counts.refused)
        );
        add(counts.refused, BAD, refused);
        lines.extend(
            counts
                .refusals
                .iter()
                .map(|refusal| paint(PLAIN, format!("  {}: {}", refusal.pod, refusal.message))),
        );
        lines.join("\n") + "\n"
    }
}

fn action(cause: &FinishReason) -> Option<String> {
    let Some(resource) = &cause.resource else {
        return cause.cause.map(|_| "rejected".to_owned());
    };
    Some(match cause.cause? {
        DeathCause::NodePressure => format!("node low on {resource}"),
        DeathCause::StorageLimit => format!("over its {resource} limit"),
        _ => format!("rejected for {resource}"),
    })
}

fn causes(group: &Group) -> String {
    let mut table = Table::new(&[">PODS", "REASON", "CAUSE"]);
    let rows = group.causes();
    for (cause, pods) in rows.iter().take(ROWS) {
        let action = action(cause).unwrap_or_default();
        table.row([
            cell(PLAIN, pods),
            cell(PLAIN, &cause.reason),
            cell(PLAIN, action),
        ]);
    }
    with_rest(table, rows.iter().map(|(_, pods)| **pods))
}

/// Renders the table, with one last row for all those that had no room.
fn with_rest(mut table: Table, sizes: impl Iterator<Item = usize>) -> String {
    let rest: Vec<usize> = sizes.skip(ROWS).collect();
    if !rest.is_empty() {
        let more = format!("in {} more, which --output json lists", rest.len());
        table.row([cell(DIM, rest.iter().sum::<usize>()), cell(DIM, more)]);
    }
    table.render()
}

fn growing(pod_counts: &PodCounts) -> String {
    let mut owners = largest_first(&pod_counts.owners, |group| group.recent);
    owners.retain(|(_, group)| group.is_growing());
    let line = |(owner, group): &(_, &Group)| {
        let place = group
            .recent_node
            .iter()
            .map(|node| format!(", all on {node}"));
        let recent = group.recent;
        let within = span(RECENT);
        let place = place.collect::<String>();
        let text = format!(
            "{owner} is still producing them: {recent} created in the last {within}{place}."
        );
        paint(BAD, text) + "\n"
    };
    let mut text: String = owners.iter().take(ROWS).map(line).collect();
    if owners.len() > ROWS {
        text += &format!(
            "The same goes for {}.\n",
            count(owners.len() - ROWS, "other owner")
        );
    }
    if !owners.is_empty() {
        text += "Deleting them cures nothing.";
        let is_pinned = |group: &Group| {
            let was_rejected = |cause: &FinishReason| cause.cause == Some(DeathCause::Rejected);
            group.recent_node.is_some()
                && group.causes().iter().any(|(cause, _)| was_rejected(cause))
        };
        if owners.iter().any(|(_, group)| is_pinned(group)) {
            text += " Look for a nodeName or a toleration that sends them back to that node.";
        }
        text += "\n";
    }
    text
}
