//! Series as people save and type them.

use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::replay::{HEADER, MI, leak, plain, replay};

fn result(series: impl AsRef<[u8]>) -> Value {
    let run = replay(series, &["--output=json"]).json();
    json!([
        run["samples"],
        run["duration"],
        run["events"],
        run["summary"]
    ])
}

fn table(header: &str, row: impl Fn(i64, i64) -> String) -> String {
    format!(
        "{header}\n{}",
        leak()
            .map(|(at, free)| row(at, free) + "\n")
            .collect::<String>()
    )
}

fn grouped(number: i64, separator: &str) -> String {
    match number / 1000 {
        0 => number.to_string(),
        rest => format!(
            "{}{separator}{:03}",
            grouped(rest, separator),
            number % 1000
        ),
    }
}

#[test]
fn the_layout_of_a_file_makes_no_difference() {
    let clean = plain();
    let expected = result(plain());
    let reversed: Vec<_> = [HEADER]
        .into_iter()
        .chain(clean.lines().skip(1).collect::<Vec<_>>().into_iter().rev())
        .collect();
    let grafana = concat!(
        r#""Time","#,
        r#""evictcast_signal_available_bytes{instance=""a"", signal=""memory.available""}","#,
        r#""evictcast_signal_capacity_bytes{signal=""memory.available""}""#,
    );
    for series in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{}", clean.trim_end()),
        format!("sep=;\r\n{}", clean.replace(',', ";")),
        clean.replace(',', "\t"),
        clean.replace(',', " | "),
        format!("Node memory, night of 3 May,,\n\n# by hand\n{clean}"),
        clean.replace("\n600,", "\n\n,,\n  # 5\" of rain\n600,"),
        clean.replace('\n', ",,\n"),
        clean.replace('\n', " # seen\n"),
        clean.replace("\n600,", &format!("\n{HEADER}\n600,")),
        clean.replace(
            HEADER,
            "Time (s),Memory Available [bytes],MEMORY_AVAILABLE_CAPACITY",
        ),
        clean.replace(HEADER, grafana),
        format!("```csv\n{clean}```\n"),
        reversed.join("\n"),
        table(HEADER, |at, free| {
            format!("\"{at}\",'{free}Mi', \"8Gi\"\n{at},{free}Mi,8Gi")
        }),
        table(
            "memory.available.capacity,note,memory.available,time",
            |at, free| {
                format!(
                    "{},\"a,\nb\",{free}Mi,{at}",
                    if at == 0 { "8Gi" } else { "" }
                )
            },
        ),
    ] {
        assert_eq!(result(&series), expected, "{series}");
    }
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    assert_eq!(result(utf16), expected);
}

#[test]
fn the_spelling_of_an_amount_makes_no_difference() {
    let expected = result(plain());
    let semicolons = HEADER.replace(',', ";");
    let gibibytes = |free| free as f64 / 1024.0;
    for series in [
        table(HEADER, |at, free| {
            format!("{at},{} GiB,8 gib", gibibytes(free))
        }),
        table(HEADER, |at, free| {
            format!("{at},{:E},8589.934592 MB", free * MI)
        }),
        table(HEADER, |at, free| {
            format!("{at},{}%,8Gi", free as f64 * 100.0 / 8192.0)
        }),
        table(HEADER, |at, free| {
            format!(
                "\"{}\",\"{}\",8Gi",
                grouped(at, ","),
                grouped(free * MI, ",")
            )
        }),
        table(&semicolons, |at, free| {
            format!("{at};{};8Gi", grouped(free * MI, "."))
        }),
        table(&semicolons, |at, free| {
            format!("{at};{};8Gi", grouped(free * MI, "\u{202f}"))
        }),
        table(&semicolons, |at, free| {
            format!("{at};{} GiB;8Gi", gibibytes(free)).replace('.', ",")
        }),
        table(&format!("{HEADER}\ns,[MiB],GiB"), |at, free| {
            format!("{at},{free},8")
        }),
        table(
            "time,memory.available %,memory.available.capacity",
            |at, free| format!("{at},{},8Gi", free as f64 * 100.0 / 8192.0),
        ),
        table(
            "time,memory.available (MiB),memory.available.capacity (GiB)",
            |at, free| format!("{at},{free},8"),
        ),
    ] {
        assert_eq!(result(&series), expected, "{series}");
    }
}

#[test]
fn the_spelling_of_a_time_makes_no_difference() {
    let expected = result(plain());
    for format in [
        "%FT%TZ",
        "%FT%T%.3f+00:00",
        "%F %T",
        "%F %H:%M",
        "%F %T +0000 UTC",
        "%Y/%m/%d %T",
        "%d/%m/%Y %T",
        "%-m/%-d/%y %-I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %T",
        "%B %-d, %Y %I:%M:%S %p",
        "%a, %d %b %Y %T GMT",
        "%Y%m%d%H%M",
        "%Y%m%d%H%M%S",
        "%a %b %e %T UTC %Y",
        "%a %b %e %I:%M:%S %p UTC %Y",
        "%-d.%-m.%Y %H.%M",
        "%s",
        "%s000",
        "%s000000000",
    ] {
        // The series runs over the midnight that ends 31 January 2026.
        let time = |at| jiff::Timestamp::from_second(1_769_903_400 + at).unwrap();
        let series = table(HEADER, |at, free| {
            format!("\"{}\",{free}Mi,8Gi", time(at).strftime(format))
        });
        assert_eq!(result(&series), expected, "{format}");
        assert_eq!(
            replay(series, &["-ojson"]).json()["start"],
            "2026-01-31T23:50:00Z",
            "{format}"
        );
    }
    for series in [
        table(HEADER, |at, free| format!("{}m,{free}Mi,8Gi", at / 60)),
        table(HEADER, |at, free| {
            format!("9:{:02}:00,{free}Mi,8Gi", at / 60)
        }),
        table(HEADER, |at, free| {
            format!("01/02/2026 9:{:02},{free}Mi,8Gi", at / 60)
        }),
        table(&format!("Date,{HEADER}"), |at, free| {
            format!("2026-01-02,9:{:02},{free}Mi,8Gi", at / 60)
        }),
        table(HEADER, |at, free| {
            format!(
                "{:02}:{:02}:00,{free}Mi,8Gi",
                (23 + (50 + at / 60) / 60) % 24,
                (50 + at / 60) % 60
            )
        }),
        table(&HEADER.replace("time", "time (ms)"), |at, free| {
            format!("{at}000,{free}Mi,8Gi")
        }),
    ] {
        assert_eq!(result(&series), expected, "{series}");
    }
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_with_its_line_and_cause() {
    let refusal = |series: &str| {
        let outcome = replay(series, &[]);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{series}");
        outcome.stderr
    };
    for (rows, message) in [
        ("", "case.csv: there are no rows"),
        (
            "0,1Gi,8Gi\n\n# a remark\n10,lots,8Gi",
            ":5: memory.available: \"lots\" is not an amount",
        ),
        ("0,\x1b[2J,8Gi", r#""\u{1b}[2J" is not an amount"#),
        ("0,1e30,8Gi", "past the limit"),
        ("0,500m,8Gi", "is not an amount"),
        (
            "0,8Gi,1Gi",
            ":2: memory.available: \"8Gi\" is more than the capacity",
        ),
        ("0,1Gi,", "has no capacity"),
        ("0,1Gi,-1", "is no capacity"),
        ("0,1,024,8Gi", ":2: the header has 3 cells, and this row 4"),
        ("0,1Gi", "and this row 2"),
        ("noon,1Gi,8Gi", ":2: time: \"noon\" is not a time"),
        (
            "0,1Gi,8Gi\n#REF!,1Gi,8Gi",
            ":3: time: \"#REF!\" is not a time",
        ),
        ("0,1Gi,\"8Gi\n10,1Gi,8Gi", ":2: a quote opens here"),
        ("1e300,1Gi,8Gi", "is not a time"),
        ("10:30,1Gi,8Gi", "hours and minutes, or minutes and seconds"),
        (
            "0,1Gi,8Gi\n20,1Gi,8Gi\n10,1Gi,8Gi",
            ":4: time: \"10\" is out of order",
        ),
        (
            "0,1Gi,8Gi\n0,2Gi,8Gi",
            ":3: this row has the time of the one before",
        ),
        (
            "0,1Gi,8Gi\n2026-01-01,1Gi,8Gi",
            "use dates or seconds throughout",
        ),
        (
            "01/02/2026,1Gi,8Gi\n01/03/2026,1Gi,8Gi",
            "the day or the month first",
        ),
        (
            "46023.5,1Gi,8Gi\n46023.5007,1Gi,8Gi",
            "a spreadsheet's day numbers",
        ),
        (
            "46023,1Gi,8Gi\n46024,1Gi,8Gi",
            "a spreadsheet's day numbers",
        ),
        (
            &(0..20)
                .map(|row| format!("{},1Gi,8Gi\n", f64::from(row) / 4.0))
                .collect::<String>(),
            "many rows inside one eviction pass",
        ),
        ("24-01-25 12:00,1Gi,8Gi", "the year first or last"),
        ("26/01/68 12:00,1Gi,8Gi", "years from now"),
        ("20260131120000000,1Gi,8Gi", "years from now"),
        (
            &(1200..1221)
                .map(|time| format!("{time},1Gi,8Gi\n"))
                .collect::<String>(),
            "digits run together",
        ),
        ("0,0.25,8589934592", "all tiny beside its capacity"),
        (
            "Sat Jan 31 12:00:00 CET 2026,1Gi,8Gi",
            "a zone's abbreviation",
        ),
        ("0,2048,8Gi", "has no unit while its capacity has one"),
    ] {
        let said = refusal(&format!("{HEADER}\n{rows}"));
        assert!(said.contains(message), "{rows}: {said}");
    }
    for (series, message) in [
        ("", "the file is empty"),
        ("0,1,2\n", "no header was found"),
        (
            &"a,".repeat(200_000),
            ":1: the header is past the limit of 256 KiB",
        ),
        ("PK\x03\x04", "save the sheet as CSV"),
        ("time,cpu\n0,1", ":1: no column is named for a signal"),
        (
            "time,memory.available\n0,1",
            "needs a column memory.available.capacity",
        ),
        (
            "title\ntime,memory.availble\n0,1",
            ":2: \"memory.availble\" is not a signal; did you mean memory.available?",
        ),
        (
            "time,memory.available,Memory.Available",
            "two columns hold memory.available",
        ),
        (
            "memory.available,memory.available.capacity\n1,2",
            "no column is named time",
        ),
        (
            "time;memory.available;memory.available.capacity\n0;1.500 GiB;8Gi",
            "a decimal mark or a thousands separator",
        ),
    ] {
        let said = refusal(series);
        assert!(said.contains(message), "{series}: {said}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let home = Tree::new();
    let path = home.at("/huge.csv");
    std::fs::File::create(&path)
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    let outcome = evictcast(&["replay", path.to_str().unwrap()]);
    assert!(
        outcome.code == 2 && outcome.stderr.contains("over the limit of 256 MiB"),
        "{outcome:?}"
    );
}

#[test]
fn a_zone_is_heeded_wherever_it_is_written() {
    for (title, time) in [
        ("time", "2026-01-31 13:00:00 +0100 CET"),
        (
            "time",
            "Sat Jan 31 2026 13:00:00 GMT+0100 (Central European Standard Time)",
        ),
        ("Time (UTC+01:00)", "2026-01-31 13:00"),
        ("Time (GMT+1)", "2026-01-31 13:00"),
        ("Time (UTC+01:00)", "2026-01-31T12:00:00Z"),
    ] {
        let run = replay(
            format!("{}\n{time},1Gi,8Gi", HEADER.replace("time", title)),
            &["-ojson"],
        )
        .json();
        assert_eq!(run["start"], "2026-01-31T12:00:00Z", "{title}: {time}");
    }
}

#[test]
fn windows_no_break_spaces_separate_thousands_too() {
    let series = table(&HEADER.replace(',', ";"), |at, free| {
        format!("{at};{};8Gi", grouped(free * MI, "~"))
    });
    assert_eq!(
        result(
            series
                .bytes()
                .map(|byte| if byte == b'~' { 0xa0 } else { byte })
                .collect::<Vec<_>>()
        ),
        result(plain())
    );
}

#[test]
fn a_change_that_the_series_cannot_show_is_said_first() {
    let calm = format!("{HEADER}\n0,4Gi,8Gi\n60,4Gi,8Gi");
    for flag in [
        "--eviction-hard=nodefs.available<20%",
        "--kube-reserved=memory=6Gi",
    ] {
        let outcome = replay(&calm, &[flag]);
        assert_eq!(outcome.code, 3);
        let text = outcome.stdout;
        assert!(
            text.starts_with("INCOMPLETE: The change acts on")
                && !text.contains("Nothing happened"),
            "{text}"
        );
    }
    let outcome = replay(&calm, &["--kube-reserved=memory=9Gi"]);
    assert!(
        outcome.code == 1
            && outcome
                .stdout
                .starts_with("REFUSED: the kubelet would not start"),
        "{outcome:?}"
    );
}
