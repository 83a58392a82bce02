"""Scores a shrink by facts: can whoever takes over still find what was asked, decided, found and done?

    python -m tests.scores.facts [--questions held_out] [--share 0.25] [--missed] FOLDER

A fact is kept if one of its quotes is still there, spacing aside.
"""

import argparse
import json
from collections import Counter

from tests.scores.probes import add_case_options, cases, plain
from tests.scores.transcripts import add_export_options, contenders, texts_of


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_case_options(parser)
    parser.add_argument("--missed", action="store_true", help="print the questions that the export loses")
    add_export_options(parser)
    options = parser.parse_args()
    total, kept = Counter(), Counter()
    for case in cases(options.folder, options.questions):
        shrunk = contenders(texts_of(case.lines), case.lines, options)
        total.update(facts=len(case.probes), refused=int(not shrunk["product"]))
        for method, texts in shrunk.items():
            text = plain("\n".join(each.text for each in texts))
            missed = [probe for probe in case.probes if not any(quote in text for quote in probe.quotes)]
            kept[method] += len(case.probes) - len(missed)
            for probe in missed if options.missed and method == "product" else ():
                print(case.path.stem, probe.type, probe.question, sep=" | ")
    print(json.dumps({**total, **{method: round(count / total["facts"], 3) for method, count in kept.items()}}))


if __name__ == "__main__":
    main()
