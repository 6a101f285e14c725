//! Expectations as JUnit XML: a suite for each scenario, and a case for each expectation.

use evictcast_formats::base::text::markup;
use evictcast_node::model::run::Run;

const OPENING: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";

pub fn render(runs: &[Run]) -> String {
    let mut out = String::from(OPENING);
    for run in runs {
        let suite = markup(&run.name);
        let tests = run.expectations.len();
        let failures = run.failures().count();
        out +=
            &format!("  <testsuite name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\">\n");
        for result in &run.expectations {
            let line = result.line;
            let expected = markup(&result.expected);
            let actual = markup(&result.actual);
            out +=
                &format!("    <testcase classname=\"{suite}\" name=\"line {line}: {expected}\">");
            if !result.passed {
                out += &format!("<failure message=\"expected {expected}; actual {actual}\"/>");
            }
            out += "</testcase>\n";
        }
        out += "  </testsuite>\n";
    }
    out + "</testsuites>\n"
}
