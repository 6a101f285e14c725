//! Draws the board: the title, the fleet's screen or a node's, and the keys.

mod chart;
mod deaths;
mod fleet;
mod node;
mod pages;
mod text;
mod words;

use evictcast_formats::base::text::{clock, date};
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::style::Color;
use text::{BAD, BOLD, Lines, PLAIN, cut, width_of};

use super::app::App;
use super::board::Board;

const LEAST_WIDTH: u16 = 60;
const LEAST_HEIGHT: u16 = 16;

/// Returns the nodes whose rows it drew.
pub(super) fn draw(
    app: &mut App,
    board: &Board,
    buffer: &mut Buffer,
    has_colour: bool,
) -> Vec<String> {
    let area = buffer.area;
    let mut lines = Lines { buffer, area };
    if area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT {
        let words = format!("top needs a window of {LEAST_WIDTH} by {LEAST_HEIGHT}. q quits.");
        lines.paragraph(PLAIN, &words, 4);
        return Vec::new();
    }

    draw_title(board, &mut lines);
    draw_keys(app, board, &mut lines.take_last(1));
    if let Some(notice) = &board.notice {
        lines.paragraph(BAD, notice, 2);
    }
    let mut visible = Vec::new();
    if app.shows_help {
        pages::draw_help(app, board, &mut lines);
    } else if let Some(panel) = &board.panel {
        pages::draw_panel(app, board, panel, &mut lines);
    } else if board.playback.as_ref().is_some_and(|it| it.is_behind) {
        lines.line(PLAIN, "Playing up to that time…");
    } else if let Some(name) = app.open.clone() {
        node::draw(app, board, &name, &mut lines);
    } else {
        visible = fleet::draw(app, board, &mut lines);
    }

    if !has_colour {
        for cell in &mut buffer.content {
            cell.fg = Color::Reset;
        }
    }
    visible
}

fn draw_title(board: &Board, lines: &mut Lines) {
    let now = board.now();
    let utc = format!(
        "{} UTC",
        date(Timestamp::from_second(now).unwrap_or_default())
    );
    let time = match &board.playback {
        None => utc,
        Some(playback) => {
            let place = if playback.has_dates { utc } else { clock(now) };
            if playback.has_ended() {
                format!("{place}, the end")
            } else if playback.is_paused {
                format!("{place}, paused at {}×", playback.speed)
            } else {
                format!("{place}, {}× speed", playback.speed)
            }
        }
    };
    let name = "evictcast top  ";
    let room = lines
        .width()
        .saturating_sub(name.len() + width_of(&time) + 2);
    lines.parts([
        (BOLD, name.to_owned()),
        (PLAIN, format!("{:room$}  {time}", cut(&board.title, room))),
    ]);
}

fn draw_keys(app: &App, board: &Board, lines: &mut Lines) {
    if app.is_typing {
        let hint = "   a name, or label=value. Enter keeps it, Esc clears it".to_owned();
        lines.parts([(BOLD, format!("/{}▏", app.filter)), (PLAIN, hint)]);
        return;
    }
    let mut keys = vec![("q", "quit"), ("?", "keys")];
    if app.shows_help || board.panel.is_some() {
        keys = vec![("q", "quit"), ("Esc", "back"), ("↑↓", "scroll")];
    } else {
        if app.open.is_some() {
            keys.extend([("Esc", "fleet"), ("s", "signal")]);
        } else {
            keys.extend([("Enter", "open"), ("/", "filter")]);
        }
        keys.extend([("w", "why"), ("r", "relief plan")]);
        if board.playback.is_some() {
            keys.extend([("Space", "pause"), ("←→", "seek"), ("+-", "speed")]);
        }
        keys.push(("Tab", "deaths"));
    }
    let mut parts = Vec::new();
    let mut used = 0;
    for (key, meaning) in keys {
        used += width_of(key) + meaning.len() + 3;
        if used <= lines.width() + 2 {
            parts.extend([(BOLD, key.to_owned()), (PLAIN, format!(" {meaning}  "))]);
        }
    }
    lines.parts(parts);
}
