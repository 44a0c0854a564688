"""Whether fits find the modes that matter: python -m benchmarks.modes [cases a kind] [backend] [kind ...].

A run of all kinds rewrites the manual's table. References are kept in benchmarks/output/modes, so a second run
costs one fit a case.
"""

import sys
from collections import Counter
from functools import partial

import loky
from tqdm import tqdm

from benchmarks import pages
from benchmarks.modes.case import UnsettledError
from benchmarks.modes.judge import Judgement, Verdict, judge, reference_of
from benchmarks.modes.kinds import KINDS, draw_case


def judge_case(kind: str, backend: str, number: int) -> Judgement:
    case = draw_case(kind, number)
    try:
        reference = reference_of(case, backend)
    except UnsettledError as error:
        return Judgement(Verdict.NO_REFERENCE, str(error))
    return judge(case, reference, backend=backend, cores=1, seed=number + 1)


def count_verdicts(kind: str, count: int, backend: str) -> Counter[Verdict]:
    """Judge a kind's first cases, and print a line for each that is wrong or has no reference."""
    judgements = loky.get_reusable_executor().map(partial(judge_case, kind, backend), range(count))
    verdicts = Counter[Verdict]()
    for number, judgement in enumerate(tqdm(judgements, kind, count, leave=False, disable=None)):
        verdicts[judgement.verdict] += 1
        if judgement.reason:
            tqdm.write(f"{kind} {number}: {judgement.verdict}: {judgement.reason}")
            sys.stdout.flush()
    return verdicts


def main(count: int = 10, backend: str = "stanli", *kinds: str) -> int:
    if unknown := set(kinds) - set(KINDS):
        sys.exit(f"There is no kind {', '.join(sorted(unknown))}. Choose among {', '.join(KINDS)}.")
    counts = {kind: count_verdicts(kind, count, backend) for kind in kinds or KINDS}
    rows = [[f"`{kind}`", *(verdicts[verdict] for verdict in Verdict)] for kind, verdicts in counts.items()]
    report = f"{pages.table(['Kind', *Verdict], rows)}\n\n{count} cases a kind on `{backend}`."
    if kinds:
        print(report)
    else:
        pages.publish("validation.md", "modes", report)
    return int(any(verdict.is_wrong for verdicts in counts.values() for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main(*(int(word) if word.isdigit() else word for word in sys.argv[1:])))
