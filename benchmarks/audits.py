"""How often the audit's running test alarms without cause, and how soon with it, at a certified error of 5%.

python -m benchmarks.audits [--trials 4000]
"""

import argparse

import numpy as np

from decision.monitor.evidence import FALSE_ALARMS, evidence

LIMIT, ROWS = 0.05, 3000


def rows_to_alarm(rates, trials, random):
    """[trials], looking after every row. Infinite where no alarm came."""
    crossed = [np.flatnonzero(evidence(random.random(ROWS) < rates, LIMIT) >= 1 / FALSE_ALARMS) for _ in range(trials)]
    return np.array([each[0] + 1 if len(each) else np.inf for each in crossed])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials, random = parser.parse_args().trials, np.random.default_rng(0)
    print(f"5% wrong: {np.isfinite(rows_to_alarm(LIMIT, trials, random)).mean():.1%} ever alarm in {ROWS:,} rows")
    for rate in (0.1, 0.15, 0.2):
        for good in (0, 1000):
            delays = rows_to_alarm(np.where(np.arange(ROWS) < good, LIMIT, rate), trials // 4, random) - good
            median, late = np.quantile(delays[delays > 0], [0.5, 0.9], method="higher")  # Without the false alarms.
            print(f"{rate:.0%} wrong after {good:,} rows at 5%: alarm after {median:.0f} rows (90% by {late:.0f})")


if __name__ == "__main__":
    main()
