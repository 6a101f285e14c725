//! The flight recorder's thread. Sampling never waits for it, even if its disk hangs.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_formats::storage::entry::{SettingsEpoch, TimedSample};
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_formats::storage::recording::store::Store;
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_node::host::READ_TIMEOUT;
use evictcast_node::host::filesystem::statvfs;
use evictcast_node::host::linux::{KernelFilesystem, kernel_filesystem};
use evictcast_node::model::node::Node;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_report::metrics::Scrape;
use evictcast_signals::Assessment;
use jiff::Timestamp;
use nix::sys::statfs::statfs;
use tokio::sync::watch;

use crate::disk_budget::{DiskBudget, RecordingDisk};
use crate::frame_buffer::FrameBuffer;

/// The most that a crash loses. Each flush is compressed by itself, so more of them take more room.
const FLUSH_PERIOD: Duration = Duration::from_secs(5);
/// How many messages may queue for a slow disk. This is about ten minutes.
const QUEUE: usize = 640;

#[derive(Clone, Debug)]
pub struct Options {
    pub directory: PathBuf,
    pub cap: u64,
}

struct AssessedSample {
    epoch: Arc<SettingsEpoch>,
    timed: TimedSample,
    assessment: Assessment,
}

enum Message {
    Sample(Box<AssessedSample>),
    Pods(RecordedPods),
    /// The writer drops this once all earlier messages are written, which wakes the sender.
    Flush(SyncSender<()>),
}

#[derive(Clone, Copy, Default)]
struct State {
    /// When a flush last succeeded, unless a later one has failed.
    flushed: Option<Instant>,
    failures: u64,
    lost: u64,
    bytes: Option<u64>,
    is_near: bool,
}

#[derive(Clone)]
pub(crate) struct Recorder {
    queue: SyncSender<Message>,
    writer: Thread,
    dropped: Arc<AtomicU64>,
    state: watch::Receiver<State>,
    current: Arc<SettingsEpoch>,
}

impl Recorder {
    /// Fails if another agent has the directory or it is unusable, but not for a full disk.
    pub(crate) fn start(
        options: Options,
        node_name: String,
        node: &Node,
        log: Log,
    ) -> Result<Self, Failure> {
        // By default SIGXFSZ kills a process that reaches its file size limit.
        let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
        let (queue, messages) = mpsc::sync_channel(QUEUE);
        let (opened, result) = mpsc::sync_channel(1);
        let (publisher, state) = watch::channel(State::default());
        let place = options.directory.display().to_string();
        let record = move || {
            let store = Store::open(&options.directory);
            let is_transient = |error: &&io::Error| {
                matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                )
            };
            let _ = opened.send(
                store
                    .as_ref()
                    .err()
                    .filter(|error| !is_transient(error))
                    .map(ToString::to_string),
            );
            let budget = DiskBudget::new(options.cap);
            Writer {
                directory: options.directory,
                store: store.ok(),
                budget,
                frames: FrameBuffer::default(),
                log,
                publisher,
            }
            .run(&messages);
        };
        let thread = std::thread::Builder::new()
            .name("recorder".into())
            .spawn(record);
        let unusable = |why| {
            Failure::Environment(format!(
                "cannot record in {place}: {why}; give --record another directory"
            ))
        };
        let writer = thread
            .map_err(|error| unusable(error.to_string()))?
            .thread()
            .clone();
        if let Ok(Some(why)) = result.recv_timeout(READ_TIMEOUT) {
            return Err(unusable(why));
        }
        let settings = Arc::new(RecordedSettings::of(node.policy(), node.layout));
        let current = SettingsEpoch {
            agent: Timestamp::now().as_millisecond(),
            epoch: 0,
            node: node_name,
            settings,
        };
        Ok(Self {
            queue,
            writer,
            dropped: Arc::default(),
            state,
            current: current.into(),
        })
    }

    /// When this run of the agent started, in Unix milliseconds.
    pub(crate) fn started(&self) -> i64 {
        self.current.agent
    }

    /// Records this node's settings, and whether the kubelet's timers have started again.
    pub(crate) fn adopt(&mut self, node: &Node, resets: bool) {
        let current = Arc::make_mut(&mut self.current);
        if resets {
            current.epoch += 1;
        }
        current.settings = RecordedSettings::of(node.policy(), node.layout).into();
    }

    pub(crate) fn sample(
        &self,
        Snapshot {
            sample,
            assessment,
            taken,
            evictions,
            ..
        }: &Snapshot,
    ) {
        let time = Timestamp::try_from(*taken).unwrap_or_default();
        let timed = TimedSample {
            time,
            at: assessment.at,
            is_pass: assessment.is_pass,
            sample: sample.clone(),
            dip: None,
            evictions: evictions.clone(),
        };
        let epoch = Arc::clone(&self.current);
        self.send(Message::Sample(Box::new(AssessedSample {
            epoch,
            timed,
            assessment: assessment.clone(),
        })));
    }

    pub(crate) fn pods(&self, recorded: RecordedPods) {
        self.send(Message::Pods(recorded));
    }

    fn send(&self, message: Message) {
        if self.queue.try_send(message).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Gives what is pending a moment to reach the disk.
    pub(crate) fn flush(&self) {
        let (sender, done) = mpsc::sync_channel(0);
        self.send(Message::Flush(sender));
        self.writer.unpark();
        let _ = done.recv_timeout(READ_TIMEOUT);
    }

    pub(crate) fn add_to(&self, scrape: &mut Scrape) {
        let state = *self.state.borrow();
        // A write that hangs never reports a failure, so judge by the last one that succeeded.
        let is_up = state
            .flushed
            .is_some_and(|at| at.elapsed() < FLUSH_PERIOD * 6);
        scrape.add_reader("recorder", is_up);
        scrape.add_reader_failures("recorder", state.failures);
        let dropped = state.lost + self.dropped.load(Ordering::Relaxed);
        let help = "Samples and flushes that the recorder had no room for.";
        scrape.add("recording_dropped_total", help, &[], dropped as f64);
        let help = "What the recording takes of its disk.";
        scrape.add(
            "recording_size_bytes",
            help,
            &[],
            state.bytes.map(|bytes| bytes as f64),
        );
        let help =
            "Whether the recording has stopped growing, because its disk is near a threshold.";
        scrape.add("recording_held", help, &[], f64::from(state.is_near));
    }
}

struct Writer {
    directory: PathBuf,
    store: Option<Store>,
    budget: DiskBudget,
    frames: FrameBuffer,
    log: Log,
    publisher: watch::Sender<State>,
}

fn disk_of(directory: &Path) -> io::Result<RecordingDisk> {
    Ok(RecordingDisk {
        usage: statvfs(directory)?,
        is_memory: kernel_filesystem(statfs(directory)?) == Some(KernelFilesystem::Tmpfs),
    })
}

impl Writer {
    fn run(mut self, messages: &Receiver<Message>) {
        self.publisher
            .send_modify(|state| state.flushed = Some(Instant::now()));
        let mut due = Instant::now() + FLUSH_PERIOD;
        loop {
            match messages.try_recv() {
                Ok(Message::Sample(taken)) => {
                    self.frames
                        .sample(&taken.epoch, taken.timed, taken.assessment);
                }
                Ok(Message::Pods(recorded)) => self.frames.pods(recorded),
                Ok(Message::Flush(_done)) => self.flush(),
                Err(TryRecvError::Empty) if Instant::now() >= due => {
                    self.flush();
                    due = Instant::now() + FLUSH_PERIOD;
                }
                // Messages wait until the flush is due, so that each sample does not wake this
                // thread.
                Err(TryRecvError::Empty) => {
                    std::thread::park_timeout(due.saturating_duration_since(Instant::now()));
                }
                Err(TryRecvError::Disconnected) => return,
            }
        }
    }

    fn flush(&mut self) {
        self.frames.cut();
        let outcome = self.write();
        let before = *self.publisher.borrow();
        let place = self.directory.display();
        match (&outcome, before.flushed) {
            (Err(error), Some(_)) => self.log.warn(format!(
                "Cannot record in {place}: {error}. What is new waits in memory."
            )),
            (Ok(()), None) => self.log.info(format!("Recording in {place} again")),
            _ => {}
        }
        if self.budget.is_near() && !before.is_near {
            self.log.warn(format!(
                "The disk of {place} is near a threshold, so the recording recycles instead of \
                 growing"
            ));
        }
        // Someone removed the directory or its files, so it must be created and locked again.
        self.store.take_if(|_| {
            outcome
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::NotFound)
        });
        self.publisher.send_replace(State {
            flushed: outcome.is_ok().then(Instant::now),
            failures: before.failures + u64::from(outcome.is_err()),
            lost: self.frames.lost,
            bytes: self.store.as_ref().map(|store| store.taken().bytes),
            is_near: self.budget.is_near(),
        });
    }

    fn write(&mut self) -> io::Result<()> {
        let Some((last, assessment)) = &self.frames.last else {
            return Ok(());
        };
        let store = match &mut self.store {
            Some(store) => store,
            none => none.insert(Store::open(&self.directory)?),
        };
        let disk = disk_of(&self.directory)?;
        let allowance = self
            .budget
            .allowance(store.taken(), disk, &last.sample, assessment);
        self.frames.write(store, allowance)
    }
}
