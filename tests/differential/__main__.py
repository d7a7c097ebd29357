"""Run the scenarios from FIRST up to END: `python -m tests.differential FIRST END`."""

import argparse
import sys
import time

from tests.differential.runner import count_reports, find_coverage_gaps, run_scenario


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the index of the first scenario")
    parser.add_argument("end", type=int, help="the index after the last scenario")
    arguments = parser.parse_args()
    reports = []
    for index in range(arguments.first, arguments.end):
        reports.append(report := run_scenario(index))
        if report.violation:
            print(f"---\n{report.format_violation()}", end="", flush=True)
    counts, gaps = count_reports(reports), find_coverage_gaps(reports)
    print(f"# {len(reports)} scenarios in {time.process_time():.0f} s of CPU time")
    for name, count in sorted(counts.items()):
        print(f"# {count:6} {name}")
    for gap in gaps:
        print(f"# {gap}")
    return bool(counts["failed"] or gaps)


if __name__ == "__main__":
    sys.exit(main())
