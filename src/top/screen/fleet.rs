//! The fleet's screen: a count, a row for each node with the worst first, and the recent deaths.

use evictcast_formats::base::text::count;
use evictcast_node::model::closest::Closest;

use super::text::{
    BAD, BOLD, CAUTION, GOOD, Lines, PLAIN, SELECTED, cut, fitted, style_of, width_of,
};
use super::{chart, deaths, words};
use crate::top::app::App;
use crate::top::board::{Board, NodeRow, Past};
use crate::top::state::Forecaster;

/// From this width, the victim and the grower are columns and not a second line.
const WIDE: usize = 130;
const AGE_WIDTH: usize = 4;
const LEAST_TREND_WIDTH: usize = 8;
const MOST_TREND_WIDTH: usize = 24;
/// In seconds, how far back a sparkline goes.
const LEAST_TREND: i64 = 120;
const MOST_TREND: i64 = 1800;

/// The words of one row.
struct Cells<'a> {
    name: &'a str,
    row: &'a NodeRow,
    verdict: &'static str,
    headroom: String,
    time_left: String,
    age: String,
    detail: Option<Detail>,
}

enum Detail {
    Pods {
        victim: String,
        grower: String,
        gain: String,
    },
    Fault(String),
}

struct Widths {
    name: usize,
    verdict: usize,
    headroom: usize,
    trend: usize,
    time_left: usize,
    /// For the victim and the grower together. It is 0 if they are on a line of their own.
    detail: usize,
}

/// Returns the nodes whose rows it drew.
pub(super) fn draw(app: &mut App, board: &Board, lines: &mut Lines) -> Vec<String> {
    let rows = app.rows(board);
    draw_count(app, board, rows.len(), lines);

    let is_wide = lines.width() >= WIDE;
    let all_rows_take = 1 + rows.len() * if is_wide { 1 } else { 2 };
    // The deaths get a quarter of the screen, and whatever the nodes leave free.
    let for_deaths = lines
        .height()
        .saturating_sub(all_rows_take + 1)
        .max(lines.height() / 4);
    let for_deaths = for_deaths.min(1 + app.deaths(board).len().max(1));
    deaths::draw(app, board, &mut lines.take_last(for_deaths));
    if rows.is_empty() {
        let words = if board.nodes.is_empty() {
            "The nodes have all left the cluster."
        } else {
            "No node has that name, state or label. Esc clears the filter."
        };
        lines.line(PLAIN, words);
        return Vec::new();
    }

    let cursor = app.cursor_in(&rows);
    let all_fit = all_rows_take <= lines.height();
    let has_second_line = |index: usize| {
        let row = rows[index].1;
        let is_calm = row.standing().needs_attention() == Some(false);
        !is_wide && !row.is_waiting() && (all_fit || !is_calm || index == cursor)
    };
    let height_of = |index| 1 + usize::from(has_second_line(index));
    let room = lines.height() - 1;
    app.first_row = if all_fit {
        0
    } else {
        app.first_row.clamp(cursor.saturating_sub(room), cursor)
    };
    while (app.first_row..=cursor).map(height_of).sum::<usize>() > room {
        app.first_row += 1;
    }

    let now = board.now();
    let on_screen = rows.iter().skip(app.first_row).take(room);
    let cells: Vec<Cells> = on_screen
        .map(|(name, row)| Cells::of(name, row, now))
        .collect();
    let widths = Widths::of(&cells, lines.width(), is_wide);
    let oldest = cells
        .iter()
        .filter_map(|it| it.row.trail.points().first())
        .map(|it| it.second)
        .min();
    let trend = oldest
        .map_or(0, |it| now - it)
        .clamp(LEAST_TREND, MOST_TREND);
    draw_headings(&widths, trend, lines);
    for (index, cells) in (app.first_row..).zip(&cells) {
        let is_selected = index == cursor && app.death.is_none();
        cells.draw(&widths, [now - trend, now], is_selected, lines);
        if has_second_line(index) {
            cells.draw_second_line(lines);
        }
    }
    cells.iter().map(|it| it.name.to_owned()).collect()
}

fn draw_count(app: &App, board: &Board, passing: usize, lines: &mut Lines) {
    let rows = || board.nodes.values();
    let with = |attention| {
        rows()
            .filter(|it| it.standing().needs_attention() == attention)
            .count()
    };
    let all = count(board.nodes.len(), "node");
    let waiting = rows().filter(|it| it.is_waiting()).count();
    let unknown = with(None) - waiting;

    let is_any_urgent = rows().any(|it| it.standing().verdict.is_urgent());
    let mut parts = vec![match with(Some(true)) {
        0 if with(None) == 0 => (GOOD, format!("0 of {all} need attention.")),
        0 => (BOLD, format!("0 of {all} are known to need attention.")),
        some => (
            if is_any_urgent { BAD } else { CAUTION },
            format!(
                "{some} of {all} {} attention.",
                if some == 1 { "needs" } else { "need" }
            ),
        ),
    }];
    if unknown > 0 {
        parts.push((CAUTION, format!(" {unknown} could not be checked.")));
    }
    if waiting > 0 {
        parts.push((PLAIN, format!(" {waiting} not asked yet.")));
    }
    if !app.filter.is_empty() {
        parts.push((
            BOLD,
            format!(" Filter \"{}\": {passing} shown.", app.filter),
        ));
    }
    lines.parts(parts);

    let has_only_own_past = |row: &&NodeRow| {
        let is_ours = row
            .state
            .as_ref()
            .is_some_and(|it| it.forecaster != Forecaster::Agent);
        is_ours && matches!(row.past, Past::Nowhere(_))
    };
    if rows().any(|it| has_only_own_past(&it)) {
        let words = if rows().any(|it| it.agent.is_some() || matches!(it.past, Past::Prometheus(_)))
        {
            "On some nodes, the forecast goes only by the readings since top began."
        } else {
            "With no agent or Prometheus, a forecast goes by the readings since top began."
        };
        lines.line(PLAIN, words);
    }
}

fn draw_headings(widths: &Widths, trend: i64, lines: &mut Lines) {
    let mut text = format!(
        "  {} {} {} {} {} {:>AGE_WIDTH$}",
        fitted("NODE", widths.name),
        fitted("STATE", widths.verdict),
        fitted("HEADROOM", widths.headroom),
        fitted(&format!("LAST {}m", trend / 60), widths.trend),
        fitted("TIME LEFT", widths.time_left),
        "AGE"
    );
    if widths.detail > 0 {
        text += &format!("  {} GROWS FASTEST", fitted("NEXT VICTIM", widths.victim()));
    }
    lines.line(BOLD, text);
}

impl Widths {
    fn of(cells: &[Cells], width: usize, is_wide: bool) -> Self {
        let widest = |least: usize, text: for<'c> fn(&'c Cells) -> &'c str| {
            cells
                .iter()
                .map(|it| width_of(text(it)))
                .fold(least, usize::max)
                + usize::from(width >= 100)
        };
        let verdict = widest(8, |it| it.verdict);
        let headroom = widest(12, |it| &it.headroom);
        let time_left = widest(14, |it| &it.time_left);
        // The cursor's mark takes two columns, and there is one between two cells.
        let free = width.saturating_sub(verdict + headroom + time_left + AGE_WIDTH + 7);
        let least_detail = if is_wide { 50 } else { 0 };
        let name = widest(6, |it| it.name)
            .min(free.saturating_sub(LEAST_TREND_WIDTH + least_detail))
            .max(6);
        let rest = free.saturating_sub(name);
        let for_trend = if is_wide { rest / 6 } else { rest };
        let trend = for_trend
            .clamp(LEAST_TREND_WIDTH, MOST_TREND_WIDTH)
            .min(rest);
        Self {
            name,
            verdict,
            headroom,
            trend,
            time_left,
            detail: if is_wide {
                (rest - trend).saturating_sub(2)
            } else {
                0
            },
        }
    }

    fn victim(&self) -> usize {
        (self.detail * 2 / 5).min(48)
    }
}

impl<'a> Cells<'a> {
    fn of(name: &'a str, row: &'a NodeRow, now: i64) -> Self {
        let standing = row.standing();
        let mut cells = Self {
            name,
            row,
            verdict: if row.is_waiting() {
                "not asked"
            } else {
                standing.verdict.name()
            },
            headroom: "-".to_owned(),
            time_left: "-".to_owned(),
            age: "-".to_owned(),
            detail: None,
        };
        if let Some(state) = &row.state {
            cells.age = words::age(now - state.read_at);
            if let Some(closest) = standing.closest {
                cells.headroom = headroom(closest);
                if row.failure.is_none() || standing.outlook.is_some() {
                    let otherwise =
                        || words::without_forecast(&row.trail, closest.signal()).to_owned();
                    cells.time_left =
                        words::time_left(row, standing.outlook, now).unwrap_or_else(otherwise);
                }
            }
            cells.detail = Some(match &state.gap {
                Some(gap) => Detail::Fault(format!("read in part: {gap}")),
                None => Detail::Pods {
                    victim: state.pods.victim.clone(),
                    grower: state.pods.grower.who.clone(),
                    gain: state.pods.grower.gain.clone().unwrap_or_default(),
                },
            });
        }
        if let Some(failure) = &row.failure {
            cells.detail = Some(Detail::Fault(format!("not read: {failure}")));
        }
        cells
    }

    fn draw(&self, widths: &Widths, times: [i64; 2], is_selected: bool, lines: &mut Lines) {
        let standing = self.row.standing();
        let style = if self.row.is_waiting() {
            PLAIN
        } else {
            style_of(standing)
        };
        let trend = match standing.closest {
            Some(closest) => chart::sparkline(&self.row.trail, closest, times, widths.trend),
            None => " ".repeat(widths.trend),
        };
        let loud = if standing.verdict.is_urgent() {
            style
        } else {
            PLAIN
        };
        let mut parts = vec![
            (BOLD, if is_selected { "> " } else { "  " }.to_owned()),
            (
                if is_selected { SELECTED } else { PLAIN },
                fitted(self.name, widths.name),
            ),
            (style, format!(" {}", fitted(self.verdict, widths.verdict))),
            (
                PLAIN,
                format!(" {}", fitted(&self.headroom, widths.headroom)),
            ),
            (style, format!(" {trend}")),
            (
                loud,
                format!(" {}", fitted(&self.time_left, widths.time_left)),
            ),
            (PLAIN, format!(" {:>AGE_WIDTH$}  ", self.age)),
        ];
        match self.detail.as_ref().filter(|_| widths.detail > 0) {
            Some(Detail::Pods {
                victim,
                grower,
                gain,
            }) => {
                let room = widths
                    .detail
                    .saturating_sub(widths.victim() + width_of(gain) + 2);
                let victim = fitted(victim, widths.victim());
                parts.push((
                    PLAIN,
                    format!("{victim} {} {gain}", fitted(grower, room).trim_end()),
                ));
            }
            Some(Detail::Fault(fault)) => parts.push((CAUTION, cut(fault, widths.detail))),
            None => {}
        }
        lines.parts(parts);
    }

    fn draw_second_line(&self, lines: &mut Lines) {
        match &self.detail {
            Some(Detail::Pods {
                victim,
                grower,
                gain,
            }) => {
                let words = "    next victim: ; grows:  ".len() + width_of(gain);
                let room = lines.width().saturating_sub(words);
                let for_victim = (room / 2).max(room.saturating_sub(width_of(grower)));
                let victim = fitted(victim, for_victim.min(width_of(victim)));
                let grower = fitted(grower, room.saturating_sub(width_of(&victim)));
                lines.line(
                    PLAIN,
                    format!(
                        "    next victim: {victim}; grows: {} {gain}",
                        grower.trim_end()
                    ),
                );
            }
            Some(Detail::Fault(fault)) => lines.line(CAUTION, format!("    {fault}")),
            None => lines.line(PLAIN, "    not asked yet"),
        }
    }
}

fn headroom(closest: Closest) -> String {
    format!(
        "{:>6} {}",
        closest.headroom_text(),
        words::short_name(closest.signal())
    )
}
