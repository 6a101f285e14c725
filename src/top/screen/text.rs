//! Puts text on the screen. Everything goes through here, so no name can send an escape code.

use evictcast_formats::base::text::clean;
use evictcast_node::model::standing::Standing;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub(super) const SELECTED: Style = Style::new().add_modifier(Modifier::REVERSED);
// These three can be read on white and on black, which yellow and blue cannot.
pub(super) const BAD: Style = BOLD.fg(Color::Red);
pub(super) const CAUTION: Style = Style::new().fg(Color::Magenta);
pub(super) const GOOD: Style = Style::new().fg(Color::Green);

pub(super) fn style_of(standing: Standing) -> Style {
    match standing.needs_attention() {
        _ if standing.verdict.is_urgent() => BAD,
        Some(false) => GOOD,
        _ => CAUTION,
    }
}

/// Writes lines from the top of an area down. What does not fit is dropped.
pub(super) struct Lines<'a> {
    pub buffer: &'a mut Buffer,
    /// What is still free.
    pub area: Rect,
}

impl Lines<'_> {
    pub(super) fn width(&self) -> usize {
        self.area.width.into()
    }

    pub(super) fn height(&self) -> usize {
        self.area.height.into()
    }

    /// Takes so many lines from the top.
    pub(super) fn take(&mut self, lines: usize) -> Rect {
        let height = u16::try_from(lines)
            .unwrap_or(u16::MAX)
            .min(self.area.height);
        let taken = Rect {
            height,
            ..self.area
        };
        self.area.y += height;
        self.area.height -= height;
        taken
    }

    /// Takes so many lines from the bottom.
    pub(super) fn take_last(&mut self, lines: usize) -> Lines<'_> {
        let height = u16::try_from(lines)
            .unwrap_or(u16::MAX)
            .min(self.area.height);
        self.area.height -= height;
        Lines {
            area: Rect {
                y: self.area.bottom(),
                height,
                ..self.area
            },
            buffer: self.buffer,
        }
    }

    pub(super) fn line(&mut self, style: Style, text: impl AsRef<str>) {
        let text = cut(text.as_ref(), self.width());
        self.parts([(style, text)]);
    }

    /// Gives the line's area.
    pub(super) fn parts(&mut self, parts: impl IntoIterator<Item = (Style, String)>) -> Rect {
        let line = self.take(1);
        let mut x = line.x;
        for (style, text) in parts.into_iter().filter(|_| !line.is_empty()) {
            let room = (line.right() - x).into();
            (x, _) = self.buffer.set_stringn(x, line.y, clean(text), room, style);
        }
        line
    }

    /// The text takes up to `most` lines.
    pub(super) fn paragraph(&mut self, style: Style, text: &str, most: usize) {
        let mut lines = wrapped(text, self.width());
        let rest = lines.split_off(lines.len().min(most.saturating_sub(1)));
        for line in lines {
            self.line(style, line);
        }
        if !rest.is_empty() {
            self.line(style, rest.join(" "));
        }
    }
}

pub(super) fn width_of(text: &str) -> usize {
    text.chars().count()
}

/// Leaves out the end, if it must.
pub(super) fn cut(text: &str, width: usize) -> String {
    let text = clean(text);
    if width_of(&text) <= width {
        return text;
    }
    text.chars()
        .take(width.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// Fills the width exactly. It leaves out the middle, since names often differ only at their end.
pub(super) fn fitted(name: &str, width: usize) -> String {
    let name = clean(name);
    let length = width_of(&name);
    if length <= width {
        return format!("{name:width$}");
    }
    let kept = width.saturating_sub(1);
    let head = name.chars().take(kept.div_ceil(2));
    head.chain(['…'])
        .chain(name.chars().skip(length - kept / 2))
        .collect()
}

/// Breaks one line at spaces. The later parts keep its indentation.
pub(super) fn wrapped(line: &str, width: usize) -> Vec<String> {
    let line = clean(line.trim_end());
    // After a label and a gap, later lines begin under the text.
    let start: String = line.chars().take(width / 3).collect();
    let after_gap = start.rfind("  ").map(|at| start[..at].chars().count() + 2);
    let indent = " ".repeat(after_gap.unwrap_or(0));
    let mut lines = Vec::new();
    let mut rest: Vec<char> = line.chars().collect();
    while rest.len() > width && width > 1 {
        let space = rest[..=width].iter().rposition(|it| *it == ' ');
        let end = space.filter(|at| *at > indent.len()).unwrap_or(width);
        lines.push(rest[..end].iter().collect());
        let later = rest[end..].iter().copied().skip_while(|it| *it == ' ');
        rest = indent.chars().chain(later).collect();
    }
    lines.push(rest.into_iter().collect());
    lines
}
