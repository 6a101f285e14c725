//! Runs the real binary, and talks to the servers that a test starts on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::tree::Tree;

/// Far longer than any time limit of the program's that a test waits out.
const LOG_DEADLINE: Duration = Duration::from_secs(120);

/// The program under test. Cargo names it to the tests and benchmarks of the root package.
pub fn binary() -> &'static str {
    static PATH: LazyLock<String> =
        LazyLock::new(|| std::env::var("CARGO_BIN_EXE_evictcast").expect("cargo runs this"));
    &PATH
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Some commands look for a cluster, and must not find that of whoever runs the tests.
pub fn without_own_cluster(command: &mut Command) -> &mut Command {
    let is_ours = command
        .get_program()
        .to_string_lossy()
        .ends_with("evictcast");
    let mut names = command.get_envs().map(|(name, _)| name.to_string_lossy());
    let has_chosen = names.any(|name| name.starts_with("KUBE") || name == "HOME");
    drop(names);
    if is_ours && !has_chosen {
        command.env("HOME", "/nonexistent");
        command
            .env_remove("KUBECONFIG")
            .env_remove("KUBERNETES_SERVICE_HOST");
    }
    command
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        without_own_cluster(command);
        let output = command.env_remove("CLICOLOR_FORCE").output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout,
            stderr,
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub fn evictcast(args: &[&str]) -> Outcome {
    Outcome::of(Command::new(binary()).args(args))
}

impl Tree {
    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(
            Command::new(binary())
                .args(args)
                .arg("--host-root")
                .arg(self.path()),
        )
    }

    /// The JSON of a command that must succeed.
    pub fn json(&self, args: &[&str]) -> Value {
        let outcome = self.run(&[args, &["--output", "json"]].concat());
        assert_eq!(outcome.code, 0, "{outcome:?}");
        outcome.json()
    }

    pub fn agent(&self, args: &[&str]) -> Served {
        Served::agent(&[args, &["--host-root", self.path().to_str().unwrap()]].concat())
    }
}

/// Waits for something that is bound to happen. The deadline only keeps a failure from hanging.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A program from `PATH`. Without it the test is skipped, except in CI, where it fails.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file());
    if found.is_none() {
        assert!(
            std::env::var_os("CI").is_none(),
            "{name} is not on PATH, and CI skips nothing"
        );
        // A direct write is not captured, so the notice shows although the test passes.
        let notice = format!("SKIPPED a test that needs {name} on PATH\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    found
}

/// A server process, which is killed when dropped.
pub struct Served {
    child: Child,
    log: BufReader<ChildStderr>,
    pub address: String,
}

impl Served {
    /// Starts a server on a free port, and reads its log up to the line that names the port.
    pub fn start(command: &mut Command, announcement: &str) -> Self {
        command
            .arg("--web.listen-address=127.0.0.1:0")
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let log = BufReader::new(child.stderr.take().unwrap());
        let mut served = Self {
            child,
            log,
            address: String::new(),
        };
        let line = served
            .log
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .find(|line| line.contains(announcement));
        let port = line
            .unwrap()
            .split("127.0.0.1:")
            .nth(1)
            .unwrap()
            .chars()
            .take_while(char::is_ascii_digit)
            .collect::<String>();
        served.address = format!("127.0.0.1:{port}");
        served
    }

    pub fn agent(args: &[&str]) -> Self {
        let agent = Self::start(
            Command::new(binary())
                .args(["agent", "--interval=50ms"])
                .args(args),
            "listening on",
        );
        eventually("the agent to be ready", || {
            (agent.get("/readyz").0 == 200).then_some(())
        });
        agent
    }

    /// A Prometheus with its `prometheus.yml` and its `data` in this folder.
    pub fn prometheus(binary: &Path, home: &Tree, more_flags: &[&str]) -> Self {
        let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
        Self::start(
            Command::new(binary)
                .current_dir(home.path())
                .args(flags)
                .args(more_flags),
            "Listening on",
        )
    }

    pub fn request(&self, method: &str, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream
            .write_all(format!("{method} {path} HTTP/1.0\r\n\r\n").as_bytes())
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (
            response[9..12].parse().unwrap(),
            response.split_once("\r\n\r\n").unwrap().1.to_owned(),
        )
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.request("GET", path)
    }

    /// Waits for a scrape that has this line, less its `evictcast_`, and gives that scrape.
    pub fn wait_for(&self, line: &str) -> String {
        let line = format!("\nevictcast_{line}\n");
        eventually(&line, || {
            Some(self.get("/metrics").1).filter(|scrape| scrape.contains(&line))
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A server that logs on each request would block once its pipe is full.
    pub fn discard_log(&self) {
        let mut log = std::fs::File::from(self.log.get_ref().as_fd().try_clone_to_owned().unwrap());
        std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::sink()));
    }

    /// Reads the log up to a line with this text.
    pub fn wait_for_log(&mut self, text: &str) {
        // Reading blocks, so a program that never says it is stopped, which ends its log.
        let pid = Pid::from_raw(self.child.id().cast_signed());
        let (_still_waiting, waited) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            if waited.recv_timeout(LOG_DEADLINE) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                kill(pid, Signal::SIGTERM).unwrap();
            }
        });
        let mut lines = self.log.by_ref().lines();
        assert!(
            lines.any(|line| line.unwrap().contains(text)),
            "the log has no {text:?}"
        );
    }

    /// Sends SIGTERM, and gives the exit code and the rest of the log.
    pub fn stop(mut self) -> (Option<i32>, String) {
        kill(
            Pid::from_raw(self.child.id().cast_signed()),
            Signal::SIGTERM,
        )
        .unwrap();
        let mut log = String::new();
        self.log.read_to_string(&mut log).unwrap();
        (self.child.wait().unwrap().code(), log)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A figure of a process's `status`, such as `VmRSS`.
pub fn status_kib(pid: u32, name: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| {
        line.strip_prefix(name)?
            .split_whitespace()
            .nth(1)?
            .parse()
            .ok()
    })
}

/// The build that a benchmark measures: its own, or the one that `EVICTCAST` names.
pub fn measured() -> Command {
    Command::new(std::env::var_os("EVICTCAST").unwrap_or(binary().into()))
}
