"""Run the chaos suite on each backend in turn, and exit with 1 if a promise was broken."""

import argparse
import random
import shutil
import sys
import tempfile

from tests.chaos.plan import FAULTS_A_SECOND, MESSAGES_A_SECOND, Plan
from tests.chaos.run import BACKENDS, run

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--backend", action="append", choices=BACKENDS, help="default: all")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: random")
parser.add_argument("--messages", type=int, default=1_000_000, help="default: %(default)s")
parser.add_argument("--faults", type=int, default=1_000, help="default: %(default)s")
parser.add_argument("--seconds", type=float, help="to spread them over; default: by their number")
parser.add_argument("--keep", action="store_true", help="keep the ledger and logs of a good run")
options = parser.parse_args()
if options.messages < 1 or options.faults < 0 or (options.seconds or 1) < 0:
    parser.error("--messages and --seconds must be positive, and --faults not negative")
seconds = max(options.messages / MESSAGES_A_SECOND, options.faults / FAULTS_A_SECOND, 1)

broken = False
for name in options.backend or BACKENDS:
    folder = tempfile.mkdtemp(prefix=f"workline-chaos-{name}-")
    plan = Plan(
        folder=folder,
        seed=options.seed,
        messages=options.messages,
        faults=options.faults,
        seconds=options.seconds or seconds,
    )
    print(f"{name}, seed {plan.seed}: ", end="", flush=True)
    try:
        outcome = run(BACKENDS[name], plan)
        report, held = str(outcome), not outcome.breaches
        del outcome  # A million runs take room that the next backend needs.
    except AssertionError as error:
        report, held = f"BREACH, the run could not finish: {error}", False
    print(report, flush=True)
    broken |= not held
    if held and not options.keep:
        shutil.rmtree(folder)
    else:
        print(f"  The ledger and the logs are in {folder}")
sys.exit(broken)
