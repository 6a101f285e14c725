//! No output replaces a file that the user could miss.

use std::fs;
use std::process::Command;

use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::Tree;

use crate::replay::plain;
use crate::simulate::LEAK;

fn run(home: &Tree, words: &str) -> Outcome {
    Outcome::of(
        Command::new(binary())
            .current_dir(home.path())
            .args(words.split(' ')),
    )
}

#[test]
fn an_input_or_a_file_of_another_kind_is_refused_untouched() {
    let home = Tree::new()
        .file("/a.yaml", LEAK)
        .file("/b.yaml", LEAK)
        .file("/a.csv", plain())
        .link("/link", "a.yaml");
    assert_eq!(run(&home, "simulate a.yaml --report page").code, 0);
    let contents =
        || ["/a.yaml", "/b.yaml", "/a.csv", "/page"].map(|name| fs::read(home.at(name)).unwrap());
    let before = contents();
    for (words, said) in [
        (
            "simulate --junit a.yaml b.yaml",
            "something other than an earlier output",
        ),
        ("simulate a.yaml --report link", "is an input"),
        (
            "simulate a.yaml --openmetrics page",
            "something other than an earlier output",
        ),
        ("simulate a.yaml --report new --junit ./new", "two outputs"),
        ("replay a.csv --openmetrics a.csv", "is an input"),
    ] {
        let outcome = run(&home, words);
        assert!(
            outcome.code == 2 && outcome.stderr.contains(said) && outcome.stdout.is_empty(),
            "{words}: {outcome:?}"
        );
    }
    assert!(contents() == before && !home.at("/new").exists());
}

#[test]
fn an_earlier_output_an_empty_file_and_a_device_are_written() {
    let home = Tree::new().file("/a.yaml", LEAK).file("/page", "");
    for _ in 0..2 {
        assert_eq!(
            run(
                &home,
                "simulate a.yaml --report page --junit junit --openmetrics metrics"
            )
            .code,
            0
        );
    }
    assert!(
        run(&home, "simulate a.yaml --junit /dev/stdout")
            .stdout
            .contains("<testsuites>")
    );
}

#[test]
fn junit_has_no_character_that_xml_forbids() {
    let scenario = "{duration: 1m, node: {memory: 8Gi}, pods: [{name: \"a\\uffffb\"}], expect: \
                    [{never: evicted, pod: \"a\\uffffb\"}]}";
    let junit = run(
        &Tree::new().file("/a.yaml", scenario),
        "simulate a.yaml --junit /dev/stdout -ojson",
    )
    .stdout;
    assert!(
        junit
            .split_once("<testsuites>")
            .unwrap()
            .1
            .contains(r"a\u{ffff}b"),
        "{junit}"
    );
}

#[test]
fn an_output_that_was_edited_or_is_of_another_command_is_kept() {
    let home = Tree::new().file("/a.yaml", LEAK).file("/a.csv", plain());
    assert_eq!(run(&home, "simulate a.yaml --report page").code, 0);
    assert_eq!(run(&home, "replay a.csv --report page").code, 2);
    let edited = fs::read_to_string(home.at("/page"))
        .unwrap()
        .replace("lang=\"en\"", "lang=\"de\"");
    let home = home.file("/page", &edited);
    assert_eq!(run(&home, "simulate a.yaml --report page").code, 2);
    assert_eq!(fs::read_to_string(home.at("/page")).unwrap(), edited);
    assert_eq!(run(&home, "simulate a.yaml --report -").code, 2);
    assert!(!home.at("/-").exists());
}
