//! `evictcast-pod`, which lets the agent's pod do without root.
//!
//! Kubernetes gives a user other than root no capability unless the program's file carries it. This
//! small program's file does, so that evictcast's need not, and stays fit for a pod that has none.

use std::io::{self, Write};
use std::os::unix::fs::lchown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use caps::{CapSet, Capability};
use nix::unistd::{getegid, geteuid};

const EVICTCAST: &str = "/evictcast";
/// The same agent, in a program that takes less memory.
const AGENT: &str = "/evictcast-agent";
/// Fixed, since whoever can run this program can take the directory for their own.
const RECORDING: &str = "/var/lib/evictcast";
/// Left alone, glibc keeps the room that the kubelet's longest answer took, for each thread. With
/// this variable it gives that back. The Debian service sets it too.
const ALLOCATOR: &str = include_str!("allocator.env");
const USAGE: &str = "usage: evictcast-pod read ARGUMENT...   runs evictcast, able to read any file
       evictcast-pod own                takes /var/lib/evictcast for this user";

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(
        "{capability} is not to be had ({cause}). The container must add it, and the image must \
         have kept this file's capabilities. On a runtime that gives them only to root, such as \
         Docker 20.10, set the chart's runAsRoot"
    )]
    NoCapability {
        capability: Capability,
        cause: caps::errors::CapsError,
    },
    #[error("{path}: {cause}")]
    File {
        path: &'static str,
        cause: io::Error,
    },
}

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let outcome = match words.next() {
        Some(verb) if verb == "read" => run_as_reader(&words.collect::<Vec<_>>()),
        Some(verb) if verb == "own" && words.len() == 0 => own_recording(),
        _ => return fail(2, USAGE),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => fail(3, &format!("evictcast-pod: {why}")),
    }
}

/// Returns only if the program could not be started.
fn run_as_reader(words: &[std::ffi::OsString]) -> Result<(), Fault> {
    // Of the sets that this user can fill, only the ambient one outlasts an exec.
    let lasting = [CapSet::Inheritable, CapSet::Ambient];
    // The agent runs without this one, and says what it loses.
    let _ = raise(Capability::CAP_IPC_LOCK, &lasting);
    raise(Capability::CAP_DAC_READ_SEARCH, &lasting)?;

    let is_agent = words.first().is_some_and(|word| word == "agent");
    let path = if is_agent { AGENT } else { EVICTCAST };
    Err(Fault::File {
        path,
        cause: Command::new(path)
            .args(words)
            .envs(ALLOCATOR.trim().split_once('='))
            .exec(),
    })
}

fn own_recording() -> Result<(), Fault> {
    raise(Capability::CAP_CHOWN, &[CapSet::Effective])?;
    take_ownership(Path::new(RECORDING)).map_err(|cause| Fault::File {
        path: RECORDING,
        cause,
    })
}

fn fail(code: u8, message: &str) -> ExitCode {
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(code)
}

fn raise(capability: Capability, sets: &[CapSet]) -> Result<(), Fault> {
    for &set in sets {
        caps::raise(None, set, capability)
            .map_err(|cause| Fault::NoCapability { capability, cause })?;
    }
    Ok(())
}

/// The files are taken too, since the agent may have run as another user before.
fn take_ownership(directory: &Path) -> io::Result<()> {
    let take = |path: &Path| lchown(path, Some(geteuid().as_raw()), Some(getegid().as_raw()));
    take(directory)?;
    directory
        .read_dir()?
        .try_for_each(|entry| take(&entry?.path()))
}
