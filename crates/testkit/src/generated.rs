//! The parts of the manual that are made from the program.

/// Compares what is between a page's two markers with `made`. `INSTA_UPDATE=always` rewrites it.
pub fn assert_generated(page: &str, made: &str) {
    const START: &str = "<!-- generated -->\n";
    let path = crate::project_file(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(START).unwrap();
    let (kept, after) = rest.split_at(rest.find("<!-- end -->").unwrap());
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        return std::fs::write(path, [before, START, made, after].concat()).unwrap();
    }
    assert!(
        kept == made,
        "{page} is out of date; INSTA_UPDATE=always cargo test rewrites it"
    );
}
