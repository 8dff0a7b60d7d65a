"""Time Photic against a peer in the same run, and print the ratio."""

import time


def best_seconds(*works, repeats=5):
    """Each work's shortest time. They take turns, so a busy spell on the machine hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeats + 1):  # The first round compiles and warms the caches.
        for position, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def compare(job, photic, peer_name, peer, amount, unit, repeats=5):
    """Print one Markdown row: job, Photic's rate, the peer, its rate, and the ratio."""
    ours_s, theirs_s = best_seconds(photic, peer, repeats=repeats)
    rates = [f"{amount / seconds:,.0f} {unit}/s" for seconds in (ours_s, theirs_s)]
    print(f"| {job} | {rates[0]} | {peer_name} | {rates[1]} | {theirs_s / ours_s:.1f}x |", flush=True)
    return theirs_s / ours_s
