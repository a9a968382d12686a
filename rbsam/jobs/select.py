"""Choose the block to repeat, from unlabelled images."""

from rbsam.backbones.repeats import label
from rbsam.jobs.parts import load_dataset, open_lab
from rbsam.jobs.run import Result, Run
from rbsam.jobs.selecting import choose_repeat, verdict
from rbsam.report.terminal import text_table


def run(run: Run) -> Result:
    """Rank the candidates, print the ranking and write the run folder."""
    dataset = load_dataset(run)
    choice = choose_repeat(run, open_lab(run.cfg), dataset)
    selection = choice.selection
    Q, votes, positive = selection.scores, selection.votes, (selection.q > 0).sum(axis=0)
    ranking = [
        [f"B{b}", f"{Q[b]:+.4f}", f"{positive[b]} of {selection.measured[b]}", f"{votes[b]:.0%}"]
        for b in selection.ranking
    ]
    header = ["block", "Q", "q > 0", "resamples won"]
    run.say(f"\nData: {dataset.name}", text_table(header, ranking), "", *verdict(choice))
    doubts = {"near tie": selection.is_near_tie, "Q not positive": Q[selection.block] <= 0}
    return {
        "data": dataset.name,
        "images": len(selection.q),
        "block": f"B{selection.block}",
        "Q": float(Q[selection.block]),
        "gap": selection.gap,
        "confidence": selection.confidence,
        "caution": ", ".join(filter(doubts.get, doubts)),
    } | ({"searched": label(choice.repeat)} if choice.search else {})
