//! Expectations as JUnit XML: a suite for each scenario, and a case for each expectation.

use super::Run;
use crate::text::markup;

pub fn render(runs: &[Run]) -> String {
    let mut out = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for run in runs {
        let (suite, tests, failures) =
            (markup(&run.name), run.expectations.len(), run.failures().count());
        out +=
            &format!("  <testsuite name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\">\n");
        for verdict in &run.expectations {
            let (line, expected, actual) =
                (verdict.line, markup(&verdict.expected), markup(&verdict.actual));
            out +=
                &format!("    <testcase classname=\"{suite}\" name=\"line {line}: {expected}\">");
            if !verdict.passed {
                out += &format!("<failure message=\"expected {expected}; actual {actual}\"/>");
            }
            out += "</testcase>\n";
        }
        out += "  </testsuite>\n";
    }
    out + "</testsuites>\n"
}
