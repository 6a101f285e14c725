//! Saved Pods and Events, and `cleanup`'s archive.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input::{self, decode};
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::error::ObjectError;
use evictcast_formats::kube::event::{self, EventObject};
use evictcast_formats::kube::pod_list::{self, ARCHIVED_POD, ListedPod};
use flate2::read::MultiGzDecoder;

use crate::coverage::{Coverage, Covered, Extent, Gap};
use crate::why::case::Cases;
use crate::why::sources::pods_and_events::{EventNotes, add_pod};
use crate::why::subject::Target;

/// A line of the archive is one pod, and etcd stores no object over 1.5 MiB.
const LONGEST_LINE: u64 = 4 << 20;

fn read<T>(
    path: &Path,
    kind: &str,
    parse: impl Fn(&str) -> Result<T, ObjectError>,
) -> Result<T, Failure> {
    let bytes = input::read_up_to(path, SIZE_LIMIT.into()).map_err(Failure::input)?;
    parse(&decode(&bytes)).map_err(|why| {
        Failure::Input(format!(
            "{}: {why}; save it with `kubectl get {kind} -A -o json`",
            path.display()
        ))
    })
}

pub(super) fn add_events(
    path: &Path,
    cases: &mut Cases,
    coverage: &mut Coverage,
    notes: &mut EventNotes,
) -> Result<(), Failure> {
    let events = read(path, "events", event::parse_saved)?;
    // Every pod has Events in its namespace, so a file that has some would show a workload's death
    // too. A pod's or a node's name may be wrong, and must be seen.
    let mut has_subject = false;
    for event in &events {
        has_subject |= notes.add(cases, event);
        let subject = &cases.subject;
        let namespace = &event.involved_object.namespace;
        has_subject |= matches!(subject.target, Target::All | Target::Owner(_))
            && subject
                .namespace
                .as_ref()
                .is_none_or(|wanted| wanted == namespace);
    }
    let oldest = events.iter().filter_map(EventObject::time).min();
    let newest = events.iter().filter_map(EventObject::last_time).max();
    let extent = match oldest.zip(newest) {
        Some((since, until)) => Extent::if_seen(has_subject, Window { since, until }),
        None => Extent::Nothing,
    };
    let source = Covered::SavedEvents {
        path: path.to_owned(),
        events: events.len(),
        oldest,
    };
    coverage.add(source, extent);
    Ok(())
}

/// The pods that have not finished go into `living`, if that is given.
pub(super) fn add_pods(
    path: &Path,
    cases: &mut Cases,
    coverage: &mut Coverage,
    mut living: Option<&mut Vec<ListedPod>>,
) -> Result<(), Failure> {
    let mut pods_read = 0;
    let mut has_subject = false;
    let damaged_lines = pods(path, |pod| {
        add_pod(cases, &pod);
        pods_read += 1;
        has_subject |= cases.subject.covers_pod(&pod);
        if let Some(living) = &mut living
            && !pod.is_finished()
        {
            living.push(pod);
        }
    })?;
    let source = Covered::SavedPods {
        path: path.to_owned(),
        pods: pods_read,
        has_subject,
    };
    coverage.add(
        source,
        if has_subject {
            Extent::Undated
        } else {
            Extent::Nothing
        },
    );
    if damaged_lines > 0 {
        coverage.gaps.push(Gap::DamagedLines {
            path: path.to_owned(),
            count: damaged_lines,
        });
    }
    Ok(())
}

/// Hands over each pod, and returns how many lines of an archive were damaged. An archive may be
/// of any length, and a full disk can cut one of its lines short.
pub fn pods(path: &Path, mut take: impl FnMut(ListedPod)) -> Result<usize, Failure> {
    let failed = |error| Failure::Input(format!("cannot read {}: {error}", path.display()));
    // A pipe can be read only once, so it cannot be looked at first.
    if path.is_file() {
        let file = File::open(path).map_err(failed)?;
        let is_packed = path.extension().is_some_and(|extension| extension == "gz");
        let mut file: BufReader<Box<dyn Read>> = if is_packed {
            BufReader::new(Box::new(MultiGzDecoder::new(file)))
        } else {
            BufReader::new(Box::new(file))
        };
        let is_archive = file
            .fill_buf()
            .is_ok_and(|start| start.starts_with(ARCHIVED_POD.as_bytes()));
        if is_archive && let Some(damaged_lines) = read_archive(file, &mut take).map_err(failed)? {
            return Ok(damaged_lines);
        }
    }
    for pod in read(path, "pods", pod_list::parse_saved)? {
        take(pod);
    }
    Ok(0)
}

/// Returns how many lines were damaged, or `None` if no line was a pod, so that it is no archive.
fn read_archive(
    mut file: impl BufRead,
    take: &mut impl FnMut(ListedPod),
) -> std::io::Result<Option<usize>> {
    let mut line = Vec::new();
    let mut has_whole_line = false;
    let mut damaged_lines = 0;
    while file
        .by_ref()
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut line)?
        > 0
    {
        if let Ok(pods) = pod_list::parse(&decode(&line)) {
            has_whole_line = true;
            for pod in pods {
                take(pod);
            }
        } else if !line.trim_ascii().is_empty() {
            damaged_lines += 1;
        }
        line.clear();
    }
    Ok(has_whole_line.then_some(damaged_lines))
}
