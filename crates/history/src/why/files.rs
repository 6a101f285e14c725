//! Saved Pods and Events, and `cleanup`'s archive.

use evictcast_formats::kube::error::ObjectError;
use std::fs::File;
use std::io::BufRead;
use std::io::BufReader;
use std::io::Read;
use std::path::Path;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input::decode;
use evictcast_formats::base::input::{self};
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::event::{self};
use evictcast_formats::kube::pod_list::ARCHIVED_POD;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_list::{self};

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

pub fn events(path: &Path) -> Result<Vec<EventObject>, Failure> {
    read(path, "events", event::parse_saved)
}

/// Hands over each pod, and returns how many lines of an archive were damaged. An archive may be
/// of any length, and a full disk can cut one of its lines short.
pub fn pods(path: &Path, mut take: impl FnMut(ListedPod)) -> Result<usize, Failure> {
    let failed = |error| Failure::Input(format!("cannot read {}: {error}", path.display()));
    let mut archive =
        path.is_file().then(|| File::open(path).map(BufReader::new)).transpose().map_err(failed)?;
    archive.take_if(|file| {
        !file.fill_buf().is_ok_and(|start| start.starts_with(ARCHIVED_POD.as_bytes()))
    });
    let Some(mut archive) = archive else {
        read(path, "pods", pod_list::parse_saved)?.into_iter().for_each(take);
        return Ok(0);
    };
    let (mut line, mut whole, mut damaged) = (Vec::new(), 0, 0);
    while archive.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(failed)? > 0 {
        match pod_list::parse(&decode(&line)) {
            Ok(pods) => {
                whole += 1;
                pods.into_iter().for_each(&mut take);
            }
            Err(_) => damaged += usize::from(!line.trim_ascii().is_empty()),
        }
        line.clear();
    }
    if whole == 0 {
        read(path, "pods", pod_list::parse_saved)?.into_iter().for_each(take);
        return Ok(0);
    }
    Ok(damaged)
}
