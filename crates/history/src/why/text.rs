//! `why` for a terminal.

use super::answer::Answer;
use super::answer::stories;
use super::wording::Account;
use evictcast_formats::base::text::count;
use evictcast_report::table::BOLD;
use evictcast_report::table::CAUTION;
use evictcast_report::table::DIM;
use evictcast_report::table::PLAIN;
use evictcast_report::table::join_sections;
use evictcast_report::table::lines;
use evictcast_report::table::paint;

/// The stories after these get only their first line.
pub const TOLD_IN_FULL: usize = 5;
const LISTED: usize = 40;

/// Each heading, with its sentences.
pub fn sections(account: &Account) -> [(&'static str, Vec<String>); 5] {
    let evidence = account
        .evidence
        .iter()
        .map(|evidence| format!("From {}: {}", evidence.source.title(), evidence.statement));
    [
        ("Cause", account.cause.clone()),
        ("Why this pod", account.why_this_pod.clone()),
        ("What to change", account.advice.clone()),
        ("Not known", account.unknown.clone()),
        ("Evidence", evidence.collect()),
    ]
}

pub fn render(answer: &Answer) -> String {
    let stories = stories(&answer.cases);
    if stories.is_empty() {
        return join_sections([
            lines(BOLD, [answer.nothing_found()]),
            lines(CAUTION, &answer.failures),
            lines(PLAIN, &answer.reach),
        ]);
    }
    let in_full = stories.iter().take(TOLD_IN_FULL).map(|story| {
        let account = Account::of(&answer.cases[story[0]]);
        let mut text = lines(PLAIN, answer.tally(story)) + &lines(BOLD, [&account.headline]) + "\n";
        for (heading, sentences) in sections(&account) {
            let style = if heading == "Evidence" { DIM } else { PLAIN };
            for (index, sentence) in sentences.iter().enumerate() {
                text += &format!(
                    "{}{}\n",
                    paint(BOLD, format!("{:16}", if index == 0 { heading } else { "" })),
                    paint(style, sentence)
                );
            }
        }
        text
    });
    let brief = stories.iter().take(LISTED).skip(TOLD_IN_FULL).map(|story| {
        let more = if story.len() > 1 {
            format!(" So it went for {} more.", story.len() - 1)
        } else {
            String::new()
        };
        Account::of(&answer.cases[story[0]]).headline + &more
    });
    let rest = stories.iter().skip(LISTED).map(Vec::len).sum::<usize>();
    let hint = (stories.len() > TOLD_IN_FULL).then(|| {
        format!(
            "Name a pod for its whole story.{}",
            if rest > 0 {
                format!(" --output json also has {}.", count(rest, "older death"))
            } else {
                String::new()
            }
        )
    });
    join_sections(
        in_full.chain([lines(PLAIN, brief) + &lines(DIM, hint), lines(CAUTION, &answer.failures)]),
    )
}
