"""The outcome of one frame at one receiver, and the rule that decides it."""

RECEIVED, CHANNEL, COLLISION, HALF_DUPLEX, ACCESS_FAILURE, ASLEEP, ABSENT, TERMINATED_IN_FRAME, NO_LINK = range(9)
"""`CHANNEL` to `ASLEEP` are the causes of a lost frame. An `ABSENT` receiver has returned or failed, and is not
counted. `TERMINATED_IN_FRAME` is a MAC's outcome for one that did so while the frame was on air. `NO_LINK` is that of a
unicast against a one-way link, which is not counted either."""
OUTCOME_COUNT = 9
LOSS_CAUSES = ("channel", "collision", "half_duplex", "access_failure", "asleep")
"""The names of the outcomes `CHANNEL` to `ASLEEP`."""
OUTCOME_NAMES = ("received", *LOSS_CAUSES, "absent", "absent", "no_link")


def decide_outcome(mac_outcome: int, passed_channel: bool) -> int:
    """Return a frame's final outcome from its `mac_outcome`, and whether it `passed_channel` on its link."""
    if mac_outcome in (ACCESS_FAILURE, ABSENT):
        return mac_outcome
    if not passed_channel:
        return CHANNEL
    return ABSENT if mac_outcome == TERMINATED_IN_FRAME else mac_outcome
