"""Where hindsight goals come from."""

from enum import Enum


class GoalSelectionStrategy(Enum):
    """Which step of a transition's episode gives its new goal. The names work as text too."""

    #: The transition itself or any later step.
    FUTURE = 0
    #: The last step.
    FINAL = 1
    #: Any step.
    EPISODE = 2


KEY_TO_GOAL_STRATEGY = {one.name.lower(): one for one in GoalSelectionStrategy}
