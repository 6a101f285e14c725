//! The result of `doctor --agents`, for a terminal and as JSON.

use evictcast_formats::base::text::{count, some_of, span_of};
use evictcast_report::document::{Document, Field};
use evictcast_report::table::{BAD, BOLD, CAUTION, Cell, DIM, GOOD, PLAIN, Table, cell};
use serde_json::{Value, json};

use super::fix::{Problem, problems};
use super::standing::{Health, Standing};
use super::{CheckedNode, Checkup};

const NODES_NAMED: usize = 5;

pub fn document(checkup: &Checkup) -> Document {
    let mut document = Document::default();
    add_headline(&mut document, checkup);

    for SharedProblem {
        problem,
        nodes: names,
        has_other_words,
    } in by_fix(checkup)
    {
        let Problem { mut what, fix } = problem;
        if has_other_words {
            what = format!("On {}, for example: {what}", names[0]);
        }
        let field = |label, text| Field {
            label,
            style: PLAIN,
            sentences: vec![text],
        };
        document
            .section()
            .line(BOLD, some_of(&names, NODES_NAMED))
            .fields(vec![field("Problem", what), field("Fix", fix)]);
    }

    let mut table = Table::new(&["NODE", "AGENT", "LAST SCRAPE", "POD"]);
    for node in &checkup.nodes {
        table.row(row(node));
    }
    document.section().table(table);
    document
}

/// The nodes that need one fix, with the problem of the first.
struct SharedProblem<'a> {
    problem: Problem,
    nodes: Vec<&'a str>,
    has_other_words: bool,
}

fn by_fix(checkup: &Checkup) -> Vec<SharedProblem<'_>> {
    let mut all: Vec<SharedProblem> = Vec::new();
    for node in &checkup.nodes {
        for problem in problems(checkup, node) {
            match all
                .iter_mut()
                .find(|shared| shared.problem.fix == problem.fix)
            {
                Some(shared) => {
                    shared.nodes.push(&node.name);
                    shared.has_other_words |= shared.problem.what != problem.what;
                }
                None => all.push(SharedProblem {
                    problem,
                    nodes: vec![&node.name],
                    has_other_words: false,
                }),
            }
        }
    }
    all
}

fn add_headline(document: &mut Document, checkup: &Checkup) {
    let working = checkup.number_of(Health::Working);
    let faulty = checkup.number_of(Health::Faulty);
    let unknown = checkup.number_of(Health::Unknown);
    let all = count(working + faulty + unknown, "node");
    let (style, mut headline) = if faulty > 0 {
        (
            BAD,
            format!("FAULTS: an agent is missing, failing or not scraped on {faulty} of {all}."),
        )
    } else if unknown > 0 {
        (
            CAUTION,
            format!("UNKNOWN: {unknown} of {all} could not be checked."),
        )
    } else if working > 0 {
        (
            GOOD,
            format!("OK: the agent works, and Prometheus scrapes it, on {working} of {all}."),
        )
    } else {
        (PLAIN, "No agent can run on these nodes.".to_owned())
    };
    if faulty > 0 && unknown > 0 {
        headline += &format!(" {unknown} more could not be checked.");
    }
    document.line(style, headline);
}

fn row(node: &CheckedNode) -> Vec<Cell> {
    let standing = &node.standing;
    let name = cell(PLAIN, &node.name);
    let (agent_style, last_scrape) = match standing {
        Standing::NeedsNone(why) => return vec![name, cell(DIM, format!("needs none: {why}"))],
        Standing::Missing | Standing::NodeNotReady | Standing::NotRunning(_) => {
            (BAD, "-".to_owned())
        }
        Standing::NoAnswer(_) | Standing::TooOld => (CAUTION, "unknown".to_owned()),
        Standing::Answers(agent) => {
            let style = if agent.failing_readers.is_empty() {
                GOOD
            } else {
                BAD
            };
            let age = agent
                .last_scrape_seconds
                .map(|age| span_of(age.cast_signed()));
            (
                style,
                age.map_or("never".to_owned(), |age| format!("{age} ago")),
            )
        }
    };
    let scrape_style = if standing.is_scraped() == Some(false) {
        BAD
    } else {
        PLAIN
    };
    let pod = node
        .pod
        .as_ref()
        .map_or("-".to_owned(), ToString::to_string);
    vec![
        name,
        cell(agent_style, standing.name().replace('-', " ")),
        cell(scrape_style, last_scrape),
        cell(DIM, pod),
    ]
}

pub fn json(checkup: &Checkup) -> Value {
    let node_json = |node: &CheckedNode| {
        let agent = match &node.standing {
            Standing::Answers(agent) => Some(agent),
            _ => None,
        };
        let problem_json = |Problem { what, fix }| json!({"problem": what, "fix": fix});
        json!({
            "name": node.name,
            "agent": node.standing.name(),
            "pod": node.pod.as_ref().map(ToString::to_string),
            "version": agent.map(|agent| &agent.version),
            "failing_readers": agent.map(|agent| &agent.failing_readers),
            "scraped": node.standing.is_scraped(),
            "last_scrape_seconds": agent.and_then(|agent| agent.last_scrape_seconds),
            "problems": problems(checkup, node).into_iter().map(problem_json).collect::<Value>(),
        })
    };
    json!({"nodes": checkup.nodes.iter().map(node_json).collect::<Value>()})
}
