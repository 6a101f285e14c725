//! Runs a program in a terminal, on a tmux server of its own.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::run::{Outcome, program};
use crate::tree::Tree;

/// It notes the program's id, and afterwards its exit code and the terminal's modes.
const SCRIPT: &str = r#"
notes=$1
shift
sh -c 'echo $$ >"$0"; exec "$@"' "$notes/pid" "$@"
code=$?
stty -a >"$notes/modes"
echo "ended with $code"
exec sleep 600
"#;

pub struct Tmux {
    tmux: PathBuf,
    home: Tree,
}

impl Tmux {
    /// The program gets only the environment that `command` sets. `None` if tmux is missing.
    pub fn start(command: &Command, width: u16, height: u16) -> Option<Self> {
        let terminal = Self {
            tmux: program("tmux")?,
            home: Tree::bare()
                .file("/run", SCRIPT)
                .file("/tmux.conf", "set -g status off\n"),
        };
        let mut start = terminal.command();
        start.arg("-f").arg(terminal.home.at("/tmux.conf"));
        start.args([
            "new-session",
            "-d",
            "-x",
            &width.to_string(),
            "-y",
            &height.to_string(),
        ]);
        start
            .arg("sh")
            .arg(terminal.home.at("/run"))
            .arg(terminal.home.path());
        start.arg(command.get_program()).args(command.get_args());
        start.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let started = Outcome::of(&mut start);
        assert_eq!(started.code, 0, "{started:?}");
        Some(terminal)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.tmux);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("LANG", "C.UTF-8");
        command.arg("-S").arg(self.home.at("/socket"));
        command
    }

    /// Runs one of tmux's commands, and gives what it prints.
    pub fn ask(&self, words: &[&str]) -> String {
        let outcome = Outcome::of(self.command().args(words));
        assert_eq!(outcome.code, 0, "{outcome:?}");
        outcome.stdout
    }

    /// Each is a text, or a key's name such as `Enter`.
    pub fn press(&self, keys: &[&str]) {
        self.ask(&[&["send-keys", "--"], keys].concat());
    }

    pub fn screen(&self) -> String {
        self.ask(&["capture-pane", "-p"])
    }

    /// Gives the first screen of which this holds.
    pub fn wait_until(&self, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(
                began.elapsed() < Duration::from_mins(2),
                "the screen stayed at:\n{screen}"
            );
            // The first looks come at once, so that a benchmark can time a key.
            std::thread::sleep((began.elapsed() / 20).min(Duration::from_millis(200)));
        }
    }

    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    /// The program must have drawn something.
    pub fn pid(&self) -> u32 {
        std::fs::read_to_string(self.home.at("/pid"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    }

    /// Waits for the program to end so, and checks that it has left the terminal as it found it.
    pub fn expect_clean_end(&self, code: i32) {
        self.wait_for(&format!("ended with {code}"));
        let state = self.ask(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
        assert_eq!(
            state.trim(),
            "0 1",
            "the main screen and the cursor are not back"
        );
        let modes = std::fs::read_to_string(self.home.at("/modes")).unwrap();
        assert!(
            modes.contains(" icanon") && modes.contains(" echo "),
            "{modes}"
        );
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
