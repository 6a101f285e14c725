//! The pages of text that cover a screen: the keys, and the answer to a question.

use super::text::{BOLD, Lines, PLAIN, wrapped};
use crate::top::app::App;
use crate::top::board::{Board, Panel, Question};

const KEYS: &str = "\
↑ ↓ j k      Move, or scroll a node's pods. Also Page Up, Page Down, g and G
Enter, Esc   Open a node, and go back
/            Filter by state, by key=value, or by a part of a name or a label
s            On a node's screen, show the next signal
Tab          Move the cursor to the deaths, and back
w            Explain the death under the cursor, or the newest, as `why` does
r            Show the plan of `relieve` for the node. Nothing is changed
q, Ctrl-C    Quit
";

const PLAYBACK_KEYS: &str = "\
Space        Pause, and go on
← →          Seek by a minute. < > seek by ten minutes, and [ ] by two hours
+ -          Play faster or slower
";

const COLUMNS: &str = "
HEADROOM is what the closest signal has left above its threshold.
The sparkline is that headroom, from none to the most that the node had.
TIME LEFT is a forecast. It holds only if the fall goes on as it has.
AGE is the time since the node was last read.

evicting     A threshold is met, and the kubelet evicts pods
pressure     A soft threshold is met, and its grace period runs
imminent     An eviction is forecast soon, and an agent would page for it
approaching  An eviction is forecast soon, with much headroom still left
warned       The fall has stopped, but the page for it has not yet ended
reported     The Node reports pressure or is not ready
close        Little headroom is left, with no steady fall
";

pub(super) fn draw_help(app: &mut App, board: &Board, lines: &mut Lines) {
    let mut text = KEYS.to_owned();
    if board.playback.is_some() {
        text += PLAYBACK_KEYS;
    }
    text += COLUMNS;
    if let Some(pace) = &board.pace {
        text += &format!("\n{pace}");
    }
    draw_page(app, "Keys", &text, lines);
}

pub(super) fn draw_panel(app: &mut App, board: &Board, panel: &Panel, lines: &mut Lines) {
    let (title, waiting) = match &panel.question {
        Question::Why(death) => (format!("Why did {} die?", death.pod), "Looking into it…"),
        Question::ReliefPlan(node) if board.playback.is_some() => {
            (format!("How to relieve {node}"), "Planning…")
        }
        Question::ReliefPlan(node) => (
            format!("How to relieve {node}"),
            "Planning… With no agent, this first watches the node for half a minute.",
        ),
    };
    draw_page(
        app,
        &title,
        panel.answer.as_deref().unwrap_or(waiting),
        lines,
    );
}

fn draw_page(app: &mut App, title: &str, text: &str, lines: &mut Lines) {
    lines.line(BOLD, title);
    lines.take(1);
    let width = lines.width();
    let all: Vec<String> = text
        .trim_end()
        .lines()
        .flat_map(|line| wrapped(line, width))
        .collect();
    app.first_line = app.first_line.min(all.len().saturating_sub(lines.height()));
    if all.len() > app.first_line + lines.height() {
        lines.take_last(1).line(BOLD, "↓ more");
    }
    for line in &all[app.first_line..] {
        lines.line(PLAIN, line);
    }
}
