"""Judges the kept recordings with the binary in $EVICTCAST. `cargo test lab` runs this."""

import os
import unittest
from pathlib import Path

from judge import claims, conditions, figures, simulator, victims
from judge.recording import Recording
from judge.shipped import shipped
from judge.verdict import judge, report, totals

REPOSITORY = Path(__file__).resolve().parents[3]
KEPT = REPOSITORY / "tests/fixtures/lab"


def kept(name: str) -> Recording:
    return Recording(KEPT / name, Path(os.environ["EVICTCAST"]))


class KeptRecordings(unittest.TestCase):
    maxDiff = None

    def test_they_give_the_kept_results_and_the_manuals_totals(self) -> None:
        verdicts = [judge(kept(name)) for name in sorted(claims.BY_CASE)]
        self.assertEqual(report(verdicts), (KEPT / "results.md").read_text())
        self.assertIn(totals(verdicts), (REPOSITORY / "docs/measurements.md").read_text())

    def test_the_chart_and_the_package_did_all_that_they_must(self) -> None:
        self.assertEqual([text for holds, text in shipped(kept("shipped")) if not holds], [])


class TamperedRecordings(unittest.TestCase):
    """Each comparison must be able to fail."""

    def setUp(self) -> None:
        self.recording = kept("allocatable")

    def test_a_disk_figure_that_is_one_block_off(self) -> None:
        for pass_ in self.recording.passes:
            free, size = pass_.figures["nodefs.available"]
            pass_.figures["nodefs.available"] = free + 4096, size
        self.assertIn("nodefs.available at", figures.compare(self.recording).misses[0])

    def test_memory_that_is_one_percent_off(self) -> None:
        for pass_ in self.recording.passes:
            free, size = pass_.figures["memory.available"]
            pass_.figures["memory.available"] = free + size // 100, size
        self.assertIn("memory.available at", figures.compare(self.recording).misses[0])

    def test_a_condition_that_is_missed_or_made_up(self) -> None:
        for sample in self.recording.samples:
            sample["conditions"] |= {"MemoryPressure": "False", "PIDPressure": "True"}
        result = conditions.compare(self.recording)
        self.assertEqual((result.matched, result.extra, len(result.misses)), (0, 1, 3))

    def test_a_condition_that_is_early(self) -> None:
        for sample in self.recording.samples:
            sample["t"] -= 40
        self.assertIn("passes from", conditions.compare(self.recording).misses[0])

    def test_another_victim(self) -> None:
        for pass_ in self.recording.passes:
            pass_.victims = ["anon" for _ in pass_.victims]
        self.assertIn("we named", victims.compare(self.recording).misses[0])
        self.assertIn("victims", simulator.compare(self.recording)[0])
