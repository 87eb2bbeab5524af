"""The command line of a benchmark that runs many seeded labs."""

import argparse


def trial_options(description: str, *, count: int, of: str, labs: int, seed: int = 0) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=_positive, nargs="?", default=count, help=f"how many {of} (default {count})")
    parser.add_argument("--seed", type=int, default=seed, help=f"the first seed (default {seed})")
    parser.add_argument("--labs", type=_positive, default=labs, help=f"how many labs run at once (default {labs})")
    return parser


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)
