//! What the user is looking at, and how the keys change that.

use evictcast_signals::Signal;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::board::{Board, NodeRow, Panel, Question};
use super::deaths::RecentDeath;
use super::screen;

/// How many lines Page Up and Page Down move.
const PAGE: isize = 10;

#[derive(Default)]
pub(crate) struct App {
    pub(super) has_quit: bool,
    /// The node whose screen is shown. With `None` it is the fleet's.
    pub(super) open: Option<String>,
    /// The cursor follows this node when the order changes. With `None` it stays on the first row.
    pub(super) selected: Option<String>,
    /// The first row of the fleet that is on the screen.
    pub(super) first_row: usize,
    pub(super) filter: String,
    pub(super) is_typing: bool,
    /// Set while the cursor is among the deaths.
    pub(super) death: Option<RecentDeath>,
    /// With `None`, the node's screen follows the closest signal.
    pub(super) signal: Option<Signal>,
    pub(super) first_pod: usize,
    pub(super) shows_help: bool,
    /// The first line of the help or of an answer that is on the screen.
    pub(super) first_line: usize,
}

/// How far a key moves a cursor.
fn distance(key: KeyCode) -> Option<isize> {
    match key {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::PageUp => Some(-PAGE),
        KeyCode::PageDown => Some(PAGE),
        KeyCode::Home | KeyCode::Char('g') => Some(isize::MIN),
        KeyCode::End | KeyCode::Char('G') => Some(isize::MAX),
        _ => None,
    }
}

/// Each word must be a part of the name or of a label's value, or a whole label as `key=value`.
fn matches(filter: &str, name: &str, row: &NodeRow) -> bool {
    let labels = || row.object.iter().flat_map(|it| &it.metadata.labels);
    let holds = |word: &str| {
        if let Some((key, value)) = word.split_once('=') {
            return labels().any(|(their_key, their_value)| {
                let is_key = their_key == key || their_key.rsplit('/').next() == Some(key);
                is_key && (value.is_empty() || their_value == value)
            });
        }
        let word = word.to_lowercase();
        let has_word = |text: &str| text.to_lowercase().contains(&word);
        has_word(name)
            || row.standing().verdict.name() == word
            || labels().any(|(_, value)| has_word(value))
    };
    filter.split_whitespace().all(holds)
}

impl App {
    /// `open` is the node to begin with.
    pub(crate) fn new(open: Option<String>) -> Self {
        Self {
            selected: open.clone(),
            open,
            ..Self::default()
        }
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, board: &mut Board, has_colour: bool) {
        board.open.clone_from(&self.open);
        board.visible = screen::draw(self, board, buffer, has_colour);
    }

    /// The rows that pass the filter, the worst first.
    pub(super) fn rows<'b>(&self, board: &'b Board) -> Vec<(&'b str, &'b NodeRow)> {
        let mut rows = board.worst_first();
        rows.retain(|(name, row)| matches(&self.filter, name, row));
        rows
    }

    pub(super) fn cursor_in(&self, rows: &[(&str, &NodeRow)]) -> usize {
        let is_selected = |(name, _): &(&str, _)| Some(*name) == self.selected.as_deref();
        rows.iter().position(is_selected).unwrap_or(0)
    }

    /// Those of the open node, or of the nodes that pass the filter.
    pub(super) fn deaths<'b>(&self, board: &'b Board) -> Vec<&'b RecentDeath> {
        let is_shown = |death: &&RecentDeath| match (&self.open, board.nodes.get(&death.node)) {
            (Some(open), _) => death.node == *open,
            (None, Some(row)) => matches(&self.filter, &death.node, row),
            (None, None) => self.filter.is_empty(),
        };
        board.deaths.all.iter().filter(is_shown).collect()
    }

    pub(super) fn cursor_among(&self, deaths: &[&RecentDeath]) -> Option<usize> {
        let chosen = self.death.as_ref()?;
        deaths.iter().position(|it| it.is_same(chosen))
    }

    /// The open node, or the one that the cursor is on.
    fn node_in_question(&self, board: &Board) -> Option<String> {
        if let Some(name) = self
            .open
            .as_ref()
            .or(self.death.as_ref().map(|it| &it.node))
        {
            return Some(name.clone());
        }
        let rows = self.rows(board);
        Some(rows.get(self.cursor_in(&rows))?.0.to_owned())
    }

    pub(super) fn press(&mut self, key: KeyEvent, board: &mut Board) {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            self.has_quit = key.code == KeyCode::Char('c');
        } else if self.is_typing {
            self.type_filter(key.code, board);
        } else if key.code == KeyCode::Char('q') {
            self.has_quit = true;
        } else if self.shows_help || board.panel.is_some() {
            self.press_over_text(key.code, board);
        } else if let Some(distance) = distance(key.code) {
            self.move_cursor(distance, board);
        } else {
            self.command(key.code, board);
        }
    }

    fn type_filter(&mut self, key: KeyCode, board: &Board) {
        match key {
            KeyCode::Char(letter) => self.filter.push(letter),
            KeyCode::Backspace => _ = self.filter.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => {
                self.is_typing = false;
                self.filter.clear();
            }
            other => self.move_cursor(distance(other).unwrap_or(0), board),
        }
    }

    fn press_over_text(&mut self, key: KeyCode, board: &mut Board) {
        if let Some(distance) = distance(key) {
            self.first_line = self.first_line.saturating_add_signed(distance);
        } else if matches!(
            key,
            KeyCode::Esc | KeyCode::Enter | KeyCode::Char('?' | 'w' | 'r')
        ) {
            self.shows_help = false;
            self.first_line = 0;
            board.panel = None;
        }
    }

    fn move_cursor(&mut self, distance: isize, board: &Board) {
        let moved = |from: usize, count: usize| {
            from.saturating_add_signed(distance)
                .min(count.saturating_sub(1))
        };
        let deaths = self.deaths(board);
        if let Some(cursor) = self.cursor_among(&deaths) {
            self.death = Some(deaths[moved(cursor, deaths.len())].clone());
        } else if self.open.is_some() {
            self.first_pod = self.first_pod.saturating_add_signed(distance);
        } else {
            let rows = self.rows(board);
            let cursor = moved(self.cursor_in(&rows), rows.len());
            self.selected = rows
                .get(cursor)
                .filter(|_| cursor > 0)
                .map(|it| it.0.to_owned());
        }
    }

    fn command(&mut self, key: KeyCode, board: &mut Board) {
        match key {
            KeyCode::Char('?') => self.shows_help = true,
            KeyCode::Char('/') => {
                self.open = None;
                self.death = None;
                self.is_typing = true;
            }
            KeyCode::Tab | KeyCode::BackTab => {
                let newest = self.deaths(board).first().map(|it| (*it).clone());
                self.death = newest.filter(|_| self.death.is_none());
            }
            KeyCode::Enter if self.death.is_some() => self.ask_why(board),
            KeyCode::Enter if self.open.is_none() => {
                self.open = self.node_in_question(board);
                self.signal = None;
                self.first_pod = 0;
            }
            KeyCode::Esc if self.death.is_some() => self.death = None,
            KeyCode::Esc if self.open.is_some() => self.selected = self.open.take(),
            KeyCode::Esc => self.filter.clear(),
            KeyCode::Char('s') => self.next_signal(board),
            KeyCode::Char('w') => self.ask_why(board),
            KeyCode::Char('r') => {
                if let Some(node) = self.node_in_question(board) {
                    ask(Question::ReliefPlan(node), board);
                }
            }
            other => control_playback(other, board),
        }
    }

    /// With the cursor elsewhere, it asks about the newest death.
    fn ask_why(&self, board: &mut Board) {
        let newest = self.deaths(board).first().map(|it| (*it).clone());
        if let Some(death) = self.death.clone().or(newest) {
            ask(Question::Why(death), board);
        }
    }

    fn next_signal(&mut self, board: &Board) {
        let row = self.open.as_ref().and_then(|name| board.nodes.get(name));
        let Some(state) = row.and_then(|it| it.state.as_ref()) else {
            return;
        };
        let shown = state.signal(self.signal).map(|it| it.signal);
        let all = || state.signals.iter().map(|it| it.signal);
        self.signal = all().find(|it| Some(*it) > shown).or(all().next());
        self.first_pod = 0;
    }
}

fn ask(question: Question, board: &mut Board) {
    board.panel = Some(Panel {
        question,
        answer: None,
    });
}

fn control_playback(key: KeyCode, board: &mut Board) {
    let Some(playback) = &mut board.playback else {
        return;
    };
    match key {
        KeyCode::Char(' ') => playback.is_paused = !playback.is_paused,
        KeyCode::Left => playback.move_by(-60.0),
        KeyCode::Right => playback.move_by(60.0),
        KeyCode::Char('<') => playback.move_by(-600.0),
        KeyCode::Char('>') => playback.move_by(600.0),
        KeyCode::Char('[') => playback.move_by(-7200.0),
        KeyCode::Char(']') => playback.move_by(7200.0),
        KeyCode::Char('+' | '=') => playback.go_faster(),
        KeyCode::Char('-') => playback.go_slower(),
        _ => {}
    }
}
