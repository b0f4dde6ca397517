"""The benchmark's output: Markdown rows, printed as each is measured."""


def heading(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(work, ours, against, theirs, unit, goal=None):
    """Times are in ms or s, and anything else is a rate."""
    ratio = theirs / ours if unit in ("ms", "s") else ours / theirs
    verdict = "" if goal is None else f"{goal}x, {'met' if ratio >= goal else 'missed'}"
    row(work, f"{figure(ours)} {unit}", against, f"{figure(theirs)} {unit}", f"{ratio:.1f}x", verdict)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
