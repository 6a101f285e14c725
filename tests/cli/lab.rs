//! The lab's recordings, judged with this build of the binary.

use std::path::Path;
use std::process::Command;

use evictcast_testkit::run::{Outcome, binary, program};

fn python(arguments: &[&str]) -> Option<Outcome> {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lab");
    let mut command = Command::new(program("python3")?);
    command
        .current_dir(lab)
        .arg("-B")
        .args(arguments)
        .env("EVICTCAST", binary());
    Some(Outcome::of(&mut command))
}

#[test]
fn the_lab_recordings_give_the_documented_table_and_tampered_ones_do_not() {
    let Some(outcome) = python(&["-m", "unittest", "judge.tests"]) else {
        return;
    };
    assert!(
        outcome.code == 0 && !outcome.stderr.contains("Ran 0"),
        "{}",
        outcome.stderr
    );
}
