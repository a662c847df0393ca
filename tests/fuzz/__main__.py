"""Runs many seeds side by side, or one saved script."""

import argparse
import random
import sys
import tempfile
import textwrap
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from headrace_lab import current_lab
from tests.fuzz.rounds import generate
from tests.fuzz.runner import play
from tests.fuzz.script import Script
from tests.fuzz.shrinking import shrink

SAVED = Path("build/fuzz")


def main():
    options, lab = _options(), current_lab()
    if options.replay:
        scripts = {f"{options.replay.stem}.replayed": Script.load(options.replay.read_text())}
    else:
        seeds = range(options.first_seed, options.first_seed + options.count)
        version = min(lab.source.version, lab.target.version)
        print(f"Seeds {seeds.start} to {seeds.stop - 1}, for PostgreSQL {version}", flush=True)
        scripts = {str(seed): generate(seed, version) for seed in seeds}

    failed = statements = refused = 0
    pool = ThreadPoolExecutor(options.workers)
    try:
        trials = {pool.submit(_try, name, script, lab, options): script for name, script in scripts.items()}
        for trial in as_completed(trials):
            if error := trial.exception():
                failed += 1
                print(f"seed {trials[trial].seed}: the fuzzer broke\n{''.join(traceback.format_exception(error))}")
            else:
                outcome = trial.result()
                failed += bool(outcome.failure)
                statements, refused = statements + outcome.statements, refused + outcome.refused
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"PostgreSQL refused {refused} of {statements} statements")
    print(f"{len(scripts) - failed} passed, {failed} failed")
    return 1 if failed else 0


def _options():
    parser = argparse.ArgumentParser(prog="hack/fuzz", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=300, help="how many seeds; 300 by default")
    parser.add_argument("first_seed", nargs="?", type=int, default=random.randrange(10**6), help="random by default")
    parser.add_argument("--workers", type=int, default=4, help="seeds at a time; 4 by default")
    parser.add_argument("--no-shrink", action="store_true", help="leave a failing script as it is")
    parser.add_argument("--shrink-seconds", type=int, default=300, help="for each failure; 300 by default")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="play a saved script instead")
    return parser.parse_args()


def _play(script, lab):
    with tempfile.TemporaryDirectory(prefix="fuzz-") as folder:
        return play(script, lab, Path(folder))


def _try(name, script, lab, options):
    outcome = _play(script, lab)
    verdict = f"FAILED ({outcome.failure.kind})" if outcome.failure else "passed"
    work = f"{outcome.statements} statements, {outcome.refused} refused"
    _say(f"seed {script.seed}: {verdict} in {outcome.seconds:.0f} s; {work}")
    if outcome.failure:
        path = _save(name, script, outcome)
        if options.no_shrink:
            _say(textwrap.indent(f"{outcome.report()}\nSaved as {path}", "    "))
        else:
            short, last = _shrink(script, outcome, lab, options.shrink_seconds)
            path = _save(f"{name}.shrunk", short, last)
            _say(
                f"seed {script.seed}, shrunk to {path}:\n" + textwrap.indent(f"{last.report()}\n{short.dump()}", "    ")
            )
    return outcome


def _shrink(script, outcome, lab, seconds):
    failures = [outcome]

    def still_fails(candidate):
        again = _play(candidate, lab)
        if is_same := again.failure and again.failure.kind == outcome.failure.kind:
            failures.append(again)
        return is_same

    played = replace(script, rounds=script.rounds[: outcome.rounds])
    return shrink(played, still_fails, seconds, outcome.failure.detail), failures[-1]


def _save(name, script, outcome):
    SAVED.mkdir(parents=True, exist_ok=True)
    notes = "\n".join([outcome.report(), *(f"Refused on the {it}" for it in outcome.refusals)])
    (SAVED / f"{name}.log").write_text(outcome.log)
    (SAVED / f"{name}.yaml").write_text(f"{textwrap.indent(notes, '# ')}\n{script.dump()}")
    return SAVED / f"{name}.yaml"


def _say(text):
    """In one write, so that the workers' lines do not mix."""
    print(f"{text}\n", end="", flush=True)


if __name__ == "__main__":
    sys.exit(main())
