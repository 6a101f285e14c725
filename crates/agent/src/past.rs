//! Gives a restarted agent the past that it recorded, for its forecast and its list of deaths.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{io, thread};

use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::player::{Past, Player};

use crate::death_log::DeathLog;

/// The forecast remembers nothing for longer.
const REACH: Duration = Duration::from_hours(8 * 24);

/// Reads on a thread of its own, since the disk may hang. `agent` is this run's start, in Unix
/// milliseconds.
pub(crate) fn start(
    directory: PathBuf,
    agent: i64,
    deaths: DeathLog,
) -> io::Result<Receiver<Past>> {
    let (sender, past) = mpsc::channel();
    let recall = move || read(&directory, agent, &deaths).map(|past| sender.send(past).is_ok());
    thread::Builder::new().name("past".into()).spawn(recall)?;
    Ok(past)
}

fn read(directory: &Path, agent: i64, deaths: &DeathLog) -> Option<Past> {
    let mut player = Player::new(Overrides::default());
    let mut is_own = false;
    Recording::open(directory)
        .ok()?
        .recent_passes(REACH, |entry| match entry {
            Entry::Settings(epoch) => {
                is_own = epoch.agent == agent;
                if !is_own {
                    player.adopt(&epoch);
                }
            }
            Entry::Sample(timed) if !is_own => {
                player.note(&timed);
                player.assess(timed.at, timed.is_pass, &timed.sample);
            }
            Entry::Pods(time, recorded) if !is_own => {
                deaths.reaches(time);
                for death in recorded.deaths {
                    deaths.add(death);
                }
                for unnamed in recorded.unnamed {
                    deaths.add_unnamed(unnamed);
                }
            }
            _ => {}
        });
    player.past_for(agent)
}
