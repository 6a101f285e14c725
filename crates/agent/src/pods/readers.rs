//! How each source of a round has fared, for the metrics and the log.

use std::collections::BTreeMap;

use evictcast_formats::base::log::Log;
use evictcast_formats::base::unknown::Unknown;
use evictcast_report::metrics::Scrape;

pub(super) struct Readers {
    states: BTreeMap<&'static str, ReaderState>,
    log: Log,
}

#[derive(Default)]
struct ReaderState {
    failures: u64,
    fault: Option<Unknown>,
}

impl Readers {
    pub(super) fn new(log: Log) -> Self {
        Self {
            states: BTreeMap::new(),
            log,
        }
    }

    /// Takes the outcome of one attempt, and logs when the reader starts or stops failing.
    pub(super) fn note(&mut self, reader: &'static str, fault: Option<&Unknown>) {
        let was_failing = self
            .states
            .get(reader)
            .is_some_and(|state| state.fault.is_some());
        match fault {
            Some(why) if !was_failing => self
                .log
                .warn(format!("The kubelet gave no {reader}: {why}")),
            None if was_failing => self
                .log
                .info(format!("The kubelet gives its {reader} again")),
            _ => {}
        }
        self.note_quietly(reader, fault);
    }

    /// For a reader that writes to the log itself.
    pub(super) fn note_quietly(&mut self, reader: &'static str, fault: Option<&Unknown>) {
        let state = self.states.entry(reader).or_default();
        if fault.is_some() {
            state.failures += 1;
        }
        state.fault = fault.cloned();
    }

    pub(super) fn add_to(&self, scrape: &mut Scrape) {
        for (reader, state) in &self.states {
            scrape.add_reader(reader, state.fault.is_none());
            scrape.add_reader_failures(reader, state.failures);
        }
    }

    pub(super) fn faults(&self) -> BTreeMap<&'static str, Unknown> {
        let states = self.states.iter();
        states
            .filter_map(|(reader, state)| Some((*reader, state.fault.clone()?)))
            .collect()
    }
}
