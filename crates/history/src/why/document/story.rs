//! One story: its newest incident, from the death that began it.

use std::collections::BTreeSet;

use evictcast_formats::base::text::{count, some_of};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_report::document::{Document, Field, HeadingLevel};
use evictcast_report::table::{BOLD, DIM, PLAIN};

use super::{Detail, chart};
use crate::why::case::Case;
use crate::why::explain::explain;
use crate::why::incidents::{Incident, Story};

/// So many of the later deaths of an incident are named, and so many remedies given.
const MOST_NAMED: usize = 5;

pub(super) fn in_brief(story: &Story, cases: &[Case]) -> String {
    let mut line = explain(&cases[story.newest().lead]).headline;
    let others = story.deaths().count() - 1;
    if others > 0 {
        line += &format!(" {} had this cause.", count(others, "more death"));
    }
    line
}

/// With `is_the_answer`, nothing has come before it.
pub(super) fn add_in_full(
    document: &mut Document,
    story: &Story,
    cases: &[Case],
    detail: Detail,
    is_the_answer: bool,
) {
    let incident = story.newest();
    let lead = &cases[incident.lead];
    let explanation = explain(lead);
    let tally = tally(story, cases);
    if matches!(detail, Detail::Report) {
        if is_the_answer {
            document.conclusion(BOLD, &explanation.headline);
        } else {
            document.heading(HeadingLevel::Section, &explanation.headline);
        }
        document.lines(PLAIN, tally.map(|words| words + " This is the newest."));
    } else {
        document.lines(PLAIN, tally.map(|words| words + " The newest:"));
        document.heading(HeadingLevel::Section, &explanation.headline);
    }
    // The long curve of a leak is kept with one of the deaths.
    let with_leak = story.deaths().map(|index| &cases[index]);
    let mut with_leak = with_leak.filter(|case| case.leak_curve.is_some());
    chart::add(document, with_leak.next().unwrap_or(lead));

    let followers = followers(incident, cases);
    let mut advice = explanation.advice;
    for remedy in followers.iter().filter_map(|case| case.remedy.as_ref()) {
        let words = remedy.to_string();
        if !advice.contains(&words) && advice.len() < MOST_NAMED {
            advice.push(words);
        }
    }
    let field = |label, sentences| Field {
        label,
        style: PLAIN,
        sentences,
    };
    let mut fields = vec![
        field("Cause", explanation.cause),
        field("Why this pod", explanation.why_this_pod),
        field("Then", aftermath(&followers)),
        field("What to change", advice),
        field("Not known", explanation.unknown),
    ];

    let mut evidence = Vec::new();
    for piece in &explanation.evidence {
        evidence.push(format!(
            "From {}: {}",
            piece.source.title(),
            piece.statement
        ));
    }
    if matches!(
        detail,
        Detail::Terminal {
            with_evidence: true
        }
    ) {
        fields.push(Field {
            style: DIM,
            ..field("Evidence", evidence.clone())
        });
    }
    let mut folded = Document::default();
    folded.lines(DIM, evidence);
    document.section().fields(fields).folded("Evidence", folded);
}

/// The other deaths of a chain. The oldest comes first.
fn followers<'a>(incident: &Incident, cases: &'a [Case]) -> Vec<&'a Case> {
    let others = incident.deaths.iter();
    let others = others.filter(|index| incident.is_chain && **index != incident.lead);
    others.map(|index| &cases[*index]).collect()
}

fn aftermath(followers: &[&Case]) -> Vec<String> {
    let names = |is_meant: fn(DeathCause) -> bool| {
        let meant = followers.iter().filter(|case| is_meant(case.death.cause));
        meant.map(|case| &case.death.pod).collect::<Vec<_>>()
    };
    let mut sentences = Vec::new();
    for (pods, what) in [
        (names(DeathCause::is_eviction), "The kubelet also evicted"),
        (names(DeathCause::is_oom), "The kernel also killed"),
        (
            names(|cause| !cause.is_loss_to_resources() && cause != DeathCause::Rejected),
            "The node also lost",
        ),
    ] {
        if !pods.is_empty() {
            sentences.push(format!("{what} {}.", some_of(&pods, MOST_NAMED)));
        }
    }
    let rejected = names(|cause| cause == DeathCause::Rejected);
    if !rejected.is_empty() {
        sentences.push(format!(
            "The kubelet turned away {} that never ran, such as {}.",
            count(rejected.len(), "new pod"),
            rejected[0]
        ));
    }
    let broken = followers
        .iter()
        .filter_map(|case| case.broken_budget.as_ref());
    sentences.extend(broken.map(ToString::to_string).collect::<BTreeSet<_>>());
    sentences
}

/// What stands for the deaths that the newest incident does not tell, if there are any.
fn tally(story: &Story, cases: &[Case]) -> Option<String> {
    let newest = story.newest();
    let is_told = story.incidents.len() == 1 && (newest.is_chain || newest.deaths.len() == 1);
    if is_told {
        return None;
    }
    let lead = &cases[newest.lead].death;
    let ours: Vec<&Case> = story.deaths().map(|index| &cases[index]).collect();
    let deaths = if lead.cause.is_oom() {
        count(ours.len(), "OOM kill")
    } else {
        count(ours.len(), "death") + " with this cause"
    };
    let mut words = if newest.is_chain {
        let incidents = count(story.incidents.len(), "incident");
        format!(
            "{incidents} had this cause, with {}",
            count(ours.len(), "death")
        )
    } else if lead.owner.is_some() {
        format!("{}: {deaths}", lead.workload().or_its_cron_job())
    } else {
        format!("These are {deaths}")
    };

    let nodes: BTreeSet<_> = ours
        .iter()
        .filter_map(|it| it.death.node.as_ref())
        .collect();
    if !nodes.is_empty() {
        words += &format!(" on {}", count(nodes.len(), "node"));
    }
    if let Some(time) = ours.iter().filter_map(|case| case.death.time).min() {
        words += &time.strftime(" since %R UTC on %F").to_string();
    }
    Some(words + ".")
}
