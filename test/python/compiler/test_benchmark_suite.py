"""The benchmark's runner, on the simulator: it checks results, and outlives what it measures."""

import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).parents[3] / "benchmarks"

# In a process of its own, because the runner forks.
SCRIPT = """
import os
from suite import cases, measure, report

def make(machine):
    problem = cases.add(machine)

    def run(kernels, mode):
        if mode == 1:
            os._exit(1)
        [out] = problem.run(kernels, BLOCK=1024 if mode != 2 else -1024)
        return [out + 1 if mode == 3 else out]

    return problem._replace(run=run)

chosen = [cases.Case("faulty", make, [{"mode": mode} for mode in range(5)])]
chosen += [case._replace(configs=case.configs[:1]) for case in cases.suite()]
work = [
    (case, measure.Result(case.name, [measure.Trial("tegula", each) for each in case.configs]))
    for case in chosen
]
results = measure.time_all(work, cases.Machine("cpu", 3, tiny=True))
assert all(report.summarize(result)["tegula ms"] for result in results)
print(*report.failures(results), sep="\\n")
"""


def test_every_case_is_right_and_faults_cost_one_config():
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=BENCH, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    died, refused, wrong = done.stdout.splitlines()
    assert died == "faulty [1] under tegula: the process died"
    assert refused.startswith("faulty [2] under tegula: ValueError")
    assert wrong.startswith("faulty [3] under tegula: wrong result")
