//! Real traces of what a machine had available, as gzipped series for `replay`.

use std::fs::File;
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

/// Amounts are in mebibytes.
pub struct RealTrace {
    pub signal: String,
    /// Each second, and what was available then.
    pub rows: Vec<(i64, i64)>,
    pub capacity: i64,
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else if path.to_string_lossy().ends_with(".csv.gz") {
            found.push(path);
        }
    }
    found.sort();
    found
}

fn read(path: &Path) -> RealTrace {
    let text = read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
    let cell = |line: &str, column| line.split(',').nth(column).unwrap().parse::<i64>().unwrap();
    RealTrace {
        signal: text.split([',', ' ']).nth(1).unwrap().to_owned(),
        rows: text
            .lines()
            .skip(1)
            .map(|line| (cell(line, 0), cell(line, 1)))
            .collect(),
        capacity: cell(text.lines().nth(1).unwrap(), 2),
    }
}

/// Those in this directory and below it, in the order of their paths.
pub fn read_all(directory: &Path) -> Vec<RealTrace> {
    let traces: Vec<_> = files(directory).iter().map(|path| read(path)).collect();
    assert!(
        !traces.is_empty(),
        "{} has no .csv.gz files",
        directory.display()
    );
    traces
}
