//! The list of recent deaths, at the foot of both screens.

use evictcast_formats::base::program;
use evictcast_node::model::event::EventKind;

use super::text::{BAD, BOLD, CAUTION, Lines, PLAIN, SELECTED, cut, fitted, width_of};
use super::words;
use crate::top::app::App;
use crate::top::board::Board;

pub(super) fn draw(app: &App, board: &Board, lines: &mut Lines) {
    let deaths = app.deaths(board);
    let mut title = vec![(BOLD, "RECENT DEATHS".to_owned())];
    if deaths.len() >= lines.height() {
        title.push((
            PLAIN,
            format!("  {} in all; Tab goes through them", deaths.len()),
        ));
    }
    if let Some(gap) = &board.deaths.gap {
        title.push((CAUTION, format!("  Some may be missing: {gap}.")));
    }
    lines.parts(title);
    if deaths.is_empty() && board.deaths.gap.is_none() {
        let mut words = "  None has been seen.".to_owned();
        if board.playback.is_none() {
            words += &format!(" `{} why -A` looks further back.", program::name());
        }
        lines.line(PLAIN, words);
    }

    let cursor = app.cursor_among(&deaths);
    let first = (cursor.unwrap_or(0) + 1).saturating_sub(lines.height());
    let shown = &deaths[first.min(deaths.len())..(first + lines.height()).min(deaths.len())];
    let name_width = shown
        .iter()
        .map(|it| width_of(&it.pod.to_string()))
        .max()
        .unwrap_or(0);
    let name_width = name_width.min(lines.width() * 2 / 5);
    let now = board.now();
    for (index, death) in (first..).zip(shown) {
        let is_selected = cursor == Some(index);
        let when = death.second.map_or("undated".to_owned(), |at| {
            format!("{} ago", words::age(now - at))
        });
        let what = match death.kind {
            EventKind::OomKilled => "OOM-killed",
            EventKind::Rejected => "rejected",
            _ => "evicted",
        };
        let mut rest = format!(": {}", death.message);
        if app.open.is_none() {
            rest = format!(" on {}{rest}", death.node);
        }
        let room = lines.width().saturating_sub(name_width + what.len() + 13);
        lines.parts([
            (BOLD, if is_selected { "> " } else { "  " }.to_owned()),
            (PLAIN, format!("{when:>8}  ")),
            (
                if is_selected { SELECTED } else { PLAIN },
                fitted(&death.pod.to_string(), name_width),
            ),
            (BAD, format!(" {what}")),
            (PLAIN, cut(&rest, room)),
        ]);
    }
}
