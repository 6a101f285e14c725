//! What the user has saved or pasted: a file of any form, a folder, a tarball, or `cleanup`'s
//! archive.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input::{self, FileError, FileFault, decode};
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::pod_list::{self, ARCHIVED_POD, ListedPod};
use evictcast_formats::kube::saved::Saved;
use evictcast_formats::kube::saved::kubelet_log::LoggedEnding;
use evictcast_formats::storage::death::Death;
use flate2::read::MultiGzDecoder;

use super::bundle::{self, BundleError, Member};
use super::events::EventNotes;
use super::pods::add_pod;
use crate::coverage::{Coverage, Covered, Extent, Gap};
use crate::why::case::{Case, FirstInLine};
use crate::why::cases::Cases;
use crate::why::evidence::{EvidenceSource, Statement};
use crate::why::rough_time::RoughTime;
use crate::why::subject::Target;

/// A line of the archive is one pod, and etcd stores no object over 1.5 MiB.
const LONGEST_LINE: u64 = 4 << 20;
/// This much of a file shows what it is. It is one block of a tarball.
const START: u64 = 512;
const GZIP_MARK: &[u8] = &[0x1f, 0x8b];
const ZIP_MARK: &[u8] = b"PK\x03\x04";
/// With where it is in a tarball's first block.
const TAR_MARK: (usize, &[u8]) = (257, b"ustar");
/// So many of the files of a bundle that could not be read are named.
const FAULTS_NAMED: usize = 3;

/// What a path holds, a piece at a time.
enum Piece {
    Saved(Saved),
    Gap(Gap),
}

fn name_of(path: &Path) -> &Path {
    if path == Path::new("-") {
        Path::new("standard input")
    } else {
        path
    }
}

fn refusal(path: &Path, why: impl Display) -> Failure {
    Failure::Input(format!(
        "{}: {why}; give what `kubectl describe pod`, `kubectl get pods -o json` or `kubectl get \
         events` prints",
        name_of(path).display()
    ))
}

fn unreadable(path: &Path, cause: impl Into<FileFault>) -> Failure {
    Failure::input(FileError {
        path: name_of(path).to_owned(),
        cause: cause.into(),
    })
}

/// Gives a stream's first bytes, and the stream with those put back.
fn peek(mut stream: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    stream.by_ref().take(START).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

fn read(path: &Path, take: &mut impl FnMut(Piece)) -> Result<(), Failure> {
    if path.is_dir() {
        return read_bundle(path, take, |take| bundle::read_folder(path, take));
    }
    let stream: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else if path.is_file() {
        Box::new(std::fs::File::open(path).map_err(|error| unreadable(path, error))?)
    } else {
        // This knows how to open a named pipe that nothing writes to.
        Box::new(Cursor::new(input::read_up_to(path, SIZE_LIMIT.into())?))
    };
    let (mut start, mut stream) = peek(stream).map_err(|error| unreadable(path, error))?;
    if start.starts_with(GZIP_MARK) {
        let unpacked = peek(Box::new(MultiGzDecoder::new(stream)));
        (start, stream) = unpacked.map_err(|error| unreadable(path, error))?;
    }

    if start.starts_with(ZIP_MARK) {
        let path = name_of(path).display();
        return Err(Failure::Input(format!(
            "{path} is a zip file; unpack it, and name the folder"
        )));
    }
    let (offset, mark) = TAR_MARK;
    if start
        .get(offset..)
        .is_some_and(|rest| rest.starts_with(mark))
    {
        return read_bundle(path, take, |take| bundle::read_tarball(stream, take));
    }
    if start.starts_with(ARCHIVED_POD.as_bytes()) {
        return read_archive(path, BufReader::new(stream), take);
    }

    let mut bytes = Vec::new();
    let limit = u64::from(SIZE_LIMIT);
    let length = stream.take(limit + 1).read_to_end(&mut bytes);
    if length.map_err(|error| unreadable(path, error))? as u64 > limit {
        return Err(unreadable(path, FileFault::TooLarge { limit }));
    }
    let saved = Saved::parse(&decode(&bytes)).map_err(|why| refusal(path, why))?;
    take(Piece::Saved(saved));
    Ok(())
}

/// Most of a bundle's files are of no use to us, and are passed over.
fn read_bundle(
    path: &Path,
    take: &mut impl FnMut(Piece),
    walk: impl FnOnce(&mut dyn FnMut(Member)) -> Result<(), BundleError>,
) -> Result<(), Failure> {
    let mut has_evidence = false;
    let mut faults = Vec::new();
    let walked = walk(&mut |member| {
        let parsed = match &member.content {
            Ok(bytes) => Saved::parse(&decode(bytes)).map_err(|why| why.to_string()),
            Err(error) => Err(error.to_string()),
        };
        match parsed {
            Ok(saved) => {
                has_evidence = true;
                take(Piece::Saved(saved));
            }
            Err(why) if member.is_expected() => {
                faults.push(format!("{}: {why}", member.path.display()));
            }
            Err(_) => {}
        }
    });
    let name = name_of(path).display();
    walked.map_err(|why| Failure::Input(format!("cannot read {name}: {why}")))?;
    if !has_evidence {
        let first_fault = faults.into_iter().next();
        let why = first_fault.unwrap_or("no file in it has Pods or Events".to_owned());
        return Err(refusal(path, why));
    }
    if !faults.is_empty() {
        let count = faults.len();
        faults.truncate(FAULTS_NAMED);
        take(Piece::Gap(Gap::UnreadFiles { count, faults }));
    }
    Ok(())
}

/// An archive may be of any length, and a full disk can cut one of its lines short.
fn read_archive(
    path: &Path,
    mut file: impl BufRead,
    take: &mut impl FnMut(Piece),
) -> Result<(), Failure> {
    let mut line = Vec::new();
    let mut has_whole_line = false;
    let mut first_fault = None;
    let mut damaged_lines = 0;
    loop {
        line.clear();
        let length = file
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line);
        if length.map_err(|error| unreadable(path, error))? == 0 {
            break;
        }
        match pod_list::parse(&decode(&line)) {
            Ok(pods) => {
                has_whole_line = true;
                take(Piece::Saved(Saved {
                    pods: Some(pods),
                    ..Saved::default()
                }));
            }
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(why) => {
                first_fault.get_or_insert(why);
                damaged_lines += 1;
            }
        }
    }
    match first_fault {
        Some(why) if !has_whole_line => return Err(refusal(path, why)),
        Some(_) => take(Piece::Gap(Gap::DamagedLines {
            path: name_of(path).to_owned(),
            count: damaged_lines,
        })),
        None => {}
    }
    Ok(())
}

/// Hands over each pod that a path holds.
pub fn pods(path: &Path, mut take: impl FnMut(ListedPod)) -> Result<(), Failure> {
    read(path, &mut |piece| {
        if let Piece::Saved(saved) = piece {
            for pod in saved.pods.into_iter().flatten() {
                take(pod);
            }
        }
    })
}

pub(super) struct FileReader<'a> {
    pub cases: &'a mut Cases,
    pub coverage: &'a mut Coverage,
    pub notes: &'a mut EventNotes,
    /// The pods that have not finished go here, if it is given.
    pub living: Option<&'a mut Vec<ListedPod>>,
}

/// What one path has held so far. A count is `None` if it had no list of that kind.
#[derive(Default)]
struct Tally {
    pods: Option<usize>,
    has_subjects_pod: bool,
    events: Option<usize>,
    has_subjects_event: bool,
    /// From the oldest Event that has a time to the newest.
    times: Option<Window>,
    has_undated_events: bool,
    logged: Option<usize>,
}

impl FileReader<'_> {
    pub(super) fn add(&mut self, path: &Path) -> Result<(), Failure> {
        let mut tally = Tally::default();
        read(path, &mut |piece| match piece {
            Piece::Saved(saved) => self.add_saved(saved, &mut tally),
            Piece::Gap(gap) => self.coverage.gaps.push(gap),
        })?;

        let path = name_of(path).to_owned();
        let undated = |has_subject| {
            if has_subject {
                Extent::Undated
            } else {
                Extent::Nothing
            }
        };
        if let Some(pods) = tally.pods {
            let has_subject = tally.has_subjects_pod;
            let source = Covered::SavedPods {
                path: path.clone(),
                pods,
                has_subject,
            };
            self.coverage.add(source, undated(has_subject));
        }
        if let Some(events) = tally.events {
            let extent = match tally.times {
                Some(times) => Extent::if_seen(tally.has_subjects_event, times),
                None => undated(tally.has_subjects_event && tally.has_undated_events),
            };
            let source = Covered::SavedEvents {
                path: path.clone(),
                events,
                oldest: tally.times.map(|times| times.since),
            };
            self.coverage.add(source, extent);
        }
        if let Some(endings) = tally.logged {
            let source = Covered::KubeletLog { path, endings };
            self.coverage.add(source, Extent::Nothing);
        }
        Ok(())
    }

    fn add_saved(&mut self, saved: Saved, tally: &mut Tally) {
        for node in saved.nodes {
            self.cases.facts.rooms.insert(node.name, node.room);
        }
        for budget in saved.budgets {
            self.cases.facts.note_saved_budget(budget);
        }
        if let Some(pods) = saved.pods {
            *tally.pods.get_or_insert(0) += pods.len();
            for pod in pods {
                self.add_pod(pod, tally);
            }
        }
        if let Some(events) = saved.events {
            *tally.events.get_or_insert(0) += events.len();
            for event in events {
                self.add_event(event, tally);
            }
        }
        for mut row in saved.troubled {
            self.cases
                .complete_name(&mut row.pod.namespace, &mut row.pod.name);
            self.notes.signs.add_row(self.cases, row.pod, row.status);
        }
        if let Some(log) = saved.log {
            *tally.logged.get_or_insert(0) += log.len();
            for logged in log {
                self.cases.add(case_of(logged));
            }
        }
    }

    fn add_pod(&mut self, mut pod: ListedPod, tally: &mut Tally) {
        self.cases.complete_name(&mut pod.namespace, &mut pod.name);
        self.cases.facts.note_saved_pod(&pod);
        add_pod(self.cases, &pod);
        tally.has_subjects_pod |= self.cases.subject.covers_pod(&pod);
        if let Some(living) = &mut self.living
            && !pod.is_finished()
        {
            living.push(pod);
        }
    }

    fn add_event(&mut self, mut event: EventObject, tally: &mut Tally) {
        let about = &mut event.involved_object;
        match (about.kind.as_str(), &self.cases.subject.target) {
            ("Pod", _) => self
                .cases
                .complete_name(&mut about.namespace, &mut about.name),
            ("Node", Target::Node(name)) if about.name.is_empty() => about.name.clone_from(name),
            _ => {}
        }
        tally.has_subjects_event |= self.notes.add(self.cases, &event);
        // Every pod has Events in its namespace, so a file that has some would show a workload's
        // death too. A pod's or a node's name may be wrong, and must be seen.
        let subject = &self.cases.subject;
        let namespace = &event.involved_object.namespace;
        tally.has_subjects_event |= matches!(subject.target, Target::All | Target::Owner(_))
            && subject.namespace.as_ref().is_none_or(|it| it == namespace);

        if let Some((since, until)) = event.time().zip(event.last_time()) {
            let times = tally.times.get_or_insert(Window { since, until });
            times.since = times.since.min(since);
            times.until = times.until.max(until);
        } else {
            tally.has_undated_events = true;
        }
    }
}

fn case_of(logged: LoggedEnding) -> Case {
    let pod = ListedPod {
        namespace: logged.pod.namespace,
        name: logged.pod.name,
        node: logged.node,
        ..ListedPod::default()
    };
    let death = Death::ended(&pod, &logged.ending);
    let mut case = Case::new(death, EvidenceSource::Log, Statement::Message(logged.words));
    case.rough_time = logged.clock.map(RoughTime::NodeClock);
    // The pods that the kubelet passed over were critical, and so were never in line.
    case.first_in_line = logged.place.map(|place| FirstInLine {
        lacked_figures: false,
        pods: Some(place.pods - (place.place - 1)),
        next: place.next,
    });
    case
}
