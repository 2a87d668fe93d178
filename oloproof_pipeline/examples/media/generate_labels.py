"""Fill an exported label sheet from the drawings' ground truth: python generate_labels.py labels.csv

These labels are generated, and say so. In a real project a person looks at each thumbnail and fills in `passed`.
"""

import argparse
import csv
import json
import sys
from pathlib import Path


def label(row):
    colour = json.loads(row["expected"])["colour"]
    caption = json.loads(row["output"])["caption"]
    return {**row, "passed": "pass" if colour in caption.lower().split() else "fail", "labelled_by": "generated"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, help="a file from `oloproof labels export`, filled in place")
    sheet = parser.parse_args().sheet
    try:
        with sheet.open(encoding="utf-8-sig", newline="") as source:
            reader = csv.DictReader(source)
            rows = [label(row) for row in reader]
    except (OSError, KeyError, TypeError, ValueError) as error:
        sys.exit(f"{sheet} is not a sheet that `oloproof labels export` wrote for this example ({error}).")
    if not rows:
        sys.exit(f"{sheet} has no rows to label.")
    with sheet.open("w", encoding="utf-8", newline="") as target:
        writer = csv.DictWriter(target, reader.fieldnames)
        writer.writeheader()
        writer.writerows(rows)
    passes = sum(row["passed"] == "pass" for row in rows)
    print(f"Generated {len(rows)} labels in {sheet}: {passes} pass, {len(rows) - passes} fail.")


if __name__ == "__main__":
    main()
