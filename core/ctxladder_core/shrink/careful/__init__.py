"""The careful policy: keep what the agent needs next.

Every prompt stays word for word while prompts alone fit, the first one longest. So do the plan, the last
exchanges and open errors, for as long as there is room. The rest shrinks inside its turn, the least needed
first, and a history is unfittable only if its last prompt is.
"""

from collections.abc import Sequence

from ctxladder_core.shrink.careful.rungs import Careful
from ctxladder_core.shrink.ladder import Draft, Rung


def careful(draft: Draft) -> Sequence[Rung]:
    rungs = Careful(draft)
    return (
        Rung("remove-superseded", "Clear output that a later call shows again.", rungs.remove_superseded),
        Rung("remove-old-images", "Replace images from before the last exchanges.", rungs.remove_images),
        Rung(
            "cut-oversized",
            "Cut what has to stay but is too large, to its head, tail and errors.",
            rungs.cut_held,
        ),
        Rung("cut-long-output", "Cut old output and client notes to their key lines.", rungs.cut_output),
        Rung("fold-old-calls", "Fold old calls and their results into a ledger.", rungs.fold_calls),
        Rung("cut-old-replies", "Cut old replies to their key lines.", rungs.cut_replies),
        Rung("drop-oldest-turns", "Drop the oldest work behind a marker; prompts go last.", rungs.drop),
    )
