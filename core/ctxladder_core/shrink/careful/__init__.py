"""The careful policy: keep what whoever takes over needs, in the words that it was written in.

All that a history holds is put in one order, which does not depend on the budget: the person's words, where the
work stopped, what the agent said, and then its calls and their output. The longest start of that order that fits
is kept. So more room never keeps less, and a history is unfittable only if its last prompt is.
"""

from ctxladder_core.shrink.careful.ranking import last_prompt
from ctxladder_core.shrink.careful.rungs import careful_rungs
from ctxladder_core.shrink.ladder import Policy

CAREFUL = Policy(careful_rungs, last_prompt, "last prompt", hands_over=True)
