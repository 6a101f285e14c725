//! A file that a tool must render first, and the command that does so.

use super::unread::without_comment;

pub(super) struct Placeholder {
    pub line: u64,
    mark: &'static str,
}

/// The first of each is what a placeholder begins with.
const MARKS: [&str; 6] = ["{%", "{{", "%{", "${", "@@", "<%"];

impl Placeholder {
    /// It prefers one on the line at which a parser stopped.
    pub(super) fn find(text: &str, stopped_at: Option<u64>) -> Option<Self> {
        let on_line = |(line, number): (&str, u64)| {
            let code = without_comment(line);
            let mark = MARKS.into_iter().find(|mark| code.contains(mark))?;
            Some(Self { line: number, mark })
        };
        let lines = || text.lines().zip(1..);
        let at_stop = lines().find(|(_, number)| Some(*number) == stopped_at);
        // A shell's variable in a script is common in a sound file, so elsewhere it proves nothing.
        at_stop
            .and_then(on_line)
            .or_else(|| lines().filter_map(on_line).find(|it| it.mark != "${"))
    }

    /// What to run, for the file of this name.
    pub(super) fn advice(&self, file: &str) -> String {
        let path = shlex::try_quote(file).unwrap_or("FILE".into());
        let is_terraforms = file.ends_with(".tftpl") || file.ends_with(".tpl") && self.mark != "{{";
        let render = match self.mark {
            _ if file.ends_with(".j2") => format!("jinja2 {path} VALUES.yaml"),
            mark if is_terraforms || mark == "%{" => "terraform show -json PLAN".to_owned(),
            "{%" => format!("jinja2 {path} VALUES.yaml"),
            "{{" => "helm template CHART".to_owned(),
            "${" => format!("envsubst <{path}"),
            "<%" => format!("erb {path}"),
            _ => format!("sed 's/@@[A-Za-z0-9_]*@@//' {path}"),
        };
        format!(
            "line {} has a placeholder, so this is a template; render it first, as in `{render} | \
             evictcast doctor --no-host /dev/stdin`",
            self.line
        )
    }
}
