//! Turns what the agent sees into frames, and keeps those that the disk has not yet taken.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use evictcast_formats::storage::entry::{SettingsEpoch, TimedSample};
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_formats::storage::recording::record::Record;
use evictcast_formats::storage::recording::store::{Allowance, Store};
use evictcast_formats::storage::recording::{Stream, frame};
use evictcast_signals::{Assessment, Reading, Sample, Status};

/// On a calm node, one round of pods in this period is stored in the long-lived file of passes.
const CALM_PODS: Duration = Duration::from_secs(60);
/// How much is buffered while the disk is full. This is about two hours.
const MAX_BACKLOG: usize = 1 << 20;

/// What one flush writes.
struct Flush {
    /// The settings in force when the flush began. They open any new file that it starts.
    heading: Arc<[u8]>,
    /// A frame for each stream, which is empty once written.
    frames: [Vec<u8>; 2],
}

#[derive(Default)]
pub(crate) struct FrameBuffer {
    epoch: Option<SettingsEpoch>,
    /// Two frames of settings: those in force now, and those in force when `lines` began.
    headings: [Option<Arc<[u8]>>; 2],
    lines: [Vec<u8>; 2],
    pub last: Option<(TimedSample, Assessment)>,
    lowest: Option<Sample>,
    pods_kept: Option<Duration>,
    backlog: VecDeque<Flush>,
    /// How many flushes were dropped because the buffer was full.
    pub lost: u64,
}

impl FrameBuffer {
    pub(crate) fn sample(
        &mut self,
        epoch: &SettingsEpoch,
        mut timed: TimedSample,
        assessment: Assessment,
    ) {
        if self.epoch.as_ref() != Some(epoch) {
            let mut line = Vec::new();
            Record::settings(&timed, epoch).write(&mut line);
            self.headings[0] = frame::encode(&line).ok().map(Arc::from);
            // Both files get the settings, so that either can be read without the other.
            for lines in &mut self.lines {
                lines.extend(&line);
            }
            self.epoch = Some(epoch.clone());
        }
        if self.headings[1].is_none() {
            self.headings[1] = self.headings[0].clone();
        }
        let lowest = self.lowest.get_or_insert_with(|| timed.sample.clone());
        for (signal, seen) in timed.sample.observations() {
            if lowest
                .observation(signal)
                .is_none_or(|low| seen.available < low.available)
            {
                lowest.set(signal, Reading::Known(seen));
            }
        }
        let stream = if timed.is_pass {
            Stream::Passes
        } else {
            Stream::Samples
        };
        timed.dip = self.lowest.take_if(|_| timed.is_pass);
        self.open(stream, &timed);
        Record::sample(&timed).write(&mut self.lines[stream as usize]);
        self.last = Some((timed, assessment));
    }

    pub(crate) fn pods(&mut self, recorded: RecordedPods) {
        let Some((last, assessment)) = &self.last else {
            return;
        };
        let matters = !recorded.vanished.is_empty()
            || !recorded.deaths.is_empty()
            || !recorded.unnamed.is_empty()
            || assessment
                .conditions
                .iter()
                .any(|state| state.status == Status::True)
            || assessment.paging().next().is_some()
            || self
                .pods_kept
                .is_none_or(|at| last.at.saturating_sub(at) >= CALM_PODS);
        if matters {
            self.pods_kept = Some(last.at);
        }
        let stream = if matters {
            Stream::Passes
        } else {
            Stream::Samples
        };
        let last = last.clone();
        self.open(stream, &last);
        Record::pods(&last, recorded).write(&mut self.lines[stream as usize]);
    }

    /// Starts each frame of passes with the settings, so that no lost frame can hide a change of
    /// them.
    fn open(&mut self, stream: Stream, first: &TimedSample) {
        let lines = &mut self.lines[stream as usize];
        if stream == Stream::Passes
            && lines.is_empty()
            && let Some(epoch) = self.epoch.as_ref()
        {
            Record::settings(first, epoch).write(lines);
        }
    }

    /// Compresses the lines that have come since the last call into frames.
    pub(crate) fn cut(&mut self) {
        let Some(heading) = self.headings[1].take().or(self.headings[0].clone()) else {
            return;
        };
        let pack = |lines: &mut Vec<u8>| {
            let frame = (!lines.is_empty())
                .then(|| frame::encode(lines).ok())
                .flatten();
            lines.clear();
            frame.unwrap_or_default()
        };
        self.backlog.push_back(Flush {
            heading,
            frames: self.lines.each_mut().map(pack),
        });
        self.backlog
            .retain(|flush| flush.frames.iter().any(|frame| !frame.is_empty()));
        let size = |flush: &Flush| flush.frames[0].len() + flush.frames[1].len();
        let mut total: usize = self.backlog.iter().map(size).sum();
        while total > MAX_BACKLOG
            && let Some(oldest) = self.backlog.pop_front()
        {
            total -= size(&oldest);
            self.lost += 1;
        }
    }

    /// Writes the buffered frames. After an error, the rest stay buffered for the next call.
    pub(crate) fn write(&mut self, store: &mut Store, allowance: Allowance) -> io::Result<()> {
        while let Some(Flush { heading, frames }) = self.backlog.front_mut() {
            store.rotate(allowance);
            for (stream, frame) in Stream::ALL
                .into_iter()
                .zip(frames)
                .filter(|(_, frame)| !frame.is_empty())
            {
                store.append(stream, heading, frame, allowance)?;
                frame.clear();
            }
            self.backlog.pop_front();
        }
        Ok(())
    }
}
