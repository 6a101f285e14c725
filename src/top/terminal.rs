//! Takes the terminal, runs the screen on it, and gives it back however the program ends.

use std::io::{self, IsTerminal, stdin, stdout};
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::{program, progress};
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::app::App;
use super::board::SharedBoard;

/// With no key, the screen is drawn again after this long.
const FRAME: Duration = Duration::from_millis(200);

pub(crate) fn require() -> Result<(), Failure> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|it| it == "dumb");
    if stdin().is_terminal() && stdout().is_terminal() && !is_dumb {
        return Ok(());
    }
    Err(Failure::Input(format!(
        "top needs a terminal; for a script or a pipe, `{} nodes` gives the same verdicts once",
        program::name()
    )))
}

pub(crate) fn run(mut app: App, board: &SharedBoard) -> Result<(), Failure> {
    let signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
    let mut signals = signals.map_err(Failure::no_signal_handler)?;
    let on_signal = move || {
        if let Some(signal) = signals.forever().next() {
            // The lock keeps a frame from being drawn after the terminal has been given back.
            let _output = stdout().lock();
            give_back();
            let _ = emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new()
        .spawn(on_signal)
        .map_err(Failure::no_thread)?;

    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _output = stdout().lock();
        give_back();
        report_panic(panic);
        // A screen whose feed has died would go on to show old figures.
        std::process::abort();
    }));

    progress::mute();
    let result = show(&mut app, board);
    give_back();
    result.map_err(|error| Failure::Environment(format!("the terminal failed: {error}")))
}

fn show(app: &mut App, board: &SharedBoard) -> io::Result<()> {
    // A kubeconfig's login plugin inherits our input, and would take the keys if it asked for a
    // code. crossterm then reads /dev/tty instead, which it cannot poll on macOS.
    #[cfg(target_os = "linux")]
    if std::fs::File::open("/dev/tty").is_ok() {
        nix::unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    }
    let mut terminal = ratatui::try_init()?;
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    loop {
        terminal.draw(|frame| app.draw(frame.buffer_mut(), &mut board.lock(), has_colour))?;
        // All the keys that are waiting are taken before the next frame.
        let mut patience = FRAME;
        while event::poll(patience)? {
            patience = Duration::ZERO;
            if let Event::Key(key) = event::read()?
                && key.kind != KeyEventKind::Release
            {
                app.press(key, &mut board.lock());
            }
            if app.has_quit {
                return Ok(());
            }
        }
    }
}

/// A terminal that has gone cannot be told anything, so errors are dropped.
fn give_back() {
    let _ = ratatui::try_restore();
    let _ = execute!(stdout(), cursor::Show);
}
