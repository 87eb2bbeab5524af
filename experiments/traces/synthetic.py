"""A generated fault trace with the statistics of the public one (github.com/stepfun-ai/InfiniteHBD-Trace).

The constants are measured on that trace. Its mean faulty share, its tail and its peak are not put in: they follow.
"""

import math

import numpy as np

from hbdlab.experiments.traces.fault_trace import SYNTHETIC, Trace, TraceFault

SERVERS = 400
DAYS = 349.0
_FAULTS_PER_SERVER = 584 / SERVERS
_REPAIR_DAYS = {
    0.0: 0.0, 0.024: 0.0, 0.05: 0.0082, 0.1: 0.0094, 0.2: 0.045, 0.3: 0.14, 0.4: 0.48, 0.5: 0.85, 0.6: 1.56, 0.7: 2.48,
    0.8: 4.58, 0.85: 8.3, 0.9: 13.0, 0.93: 20.9, 0.95: 30.7, 0.97: 44.4, 0.98: 55.8, 0.99: 81.9, 1.0: 131.0,
}  # fmt: skip
"""Quantiles of a fault's length."""
_PRONENESS_SHAPE = 0.8
"""Servers differ in how often they fail. This gamma shape is chosen so that 42% never do, as in the public trace."""
_LONG_DAYS, _BAD_SPELL_DAYS, _BAD_SPELL_SHARE = 14.0, 17.0, 22 / 57
"""22 of the 57 faults that lasted over two weeks began in one spell of 17 days, which makes the peak."""


def synthetic_trace(rng: np.random.Generator, servers: int = SERVERS, days: float = DAYS) -> Trace:
    proneness = rng.gamma(_PRONENESS_SHAPE, size=servers)
    up_from = np.zeros(servers)
    faults = []
    for period in range(math.ceil(days / DAYS)):
        for offset, length in _period(rng, servers):
            start = period * DAYS + offset
            weights = proneness * (up_from <= start)
            if start < days and weights.any():
                server = rng.choice(servers, p=weights / weights.sum())
                up_from[server] = start + length
                faults.append(TraceFault(f"s{server}", start, min(start + length, days), SYNTHETIC))
    return Trace(tuple(faults), days, "synthetic trace", servers, synthetic=True)


def _period(rng: np.random.Generator, servers: int) -> list[tuple[float, float]]:
    """The start and the length of each fault in as many days as the public trace has."""
    count = round(_FAULTS_PER_SERVER * servers)
    # One draw from each slice of the distribution: a few long faults make most of the downtime, so plain draws scatter.
    shares = (np.arange(count) + rng.random(count)) / count
    lengths = np.interp(shares, list(_REPAIR_DAYS), list(_REPAIR_DAYS.values()))
    starts = rng.uniform(0, DAYS - lengths)
    in_spell = (lengths > _LONG_DAYS) & (rng.random(count) < _BAD_SPELL_SHARE)
    spell = rng.uniform(0, DAYS - _BAD_SPELL_DAYS - lengths.max())
    starts[in_spell] = spell + rng.uniform(0, _BAD_SPELL_DAYS, in_spell.sum())
    return sorted(zip(starts.tolist(), lengths.tolist(), strict=True))
