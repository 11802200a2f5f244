"""One-shot sets of actions. Each becomes a group, with members that no other group has."""

from hairpin_p4.protobufs import Message

from ...batches import Ask
from ...entries import Change
from ..errors import unimplemented
from ..fields import Members
from ..schema import Profile
from .base import listed
from .profiles import Styles, read_weights


class ActionSets:
    def __init__(self, ask: Ask, styles: Styles) -> None:
        self._ask, self._styles = ask, styles

    def create(self, profile: Profile, action_set: Message) -> tuple[list[Change], int]:
        """The changes that make its group, and the group's ID."""
        if any(field.name != "action_profile_actions" for field, _ in action_set.ListFields()):
            raise unimplemented("what P4Runtime 1.5 has added to a set of actions")
        weighted = action_set.action_profile_actions
        weights = read_weights(profile, weighted, profile.info.max_group_size)
        actions = [profile.actions.read(member.action) for member in weighted]
        # A group is listed by its members' IDs, so ascending ones keep the order of the set.
        (group, *members), taken = self._styles.take_ids(profile, 1 + len(actions))
        changes: list[Change] = [
            ("set_profile_member", profile.name, member, *action, False)
            for member, action in zip(members, actions, strict=True)
        ]
        pairs = list(zip(members, weights, strict=True))
        return [*changes, ("set_profile_group", profile.name, group, pairs, False), taken], group

    def remove(self, profile: Profile, group: int) -> list[Change]:
        members = self._members(profile, group)
        return [
            ("remove_profile_group", profile.name, group),
            *(("remove_profile_member", profile.name, member) for member, _ in members),
        ]

    def read(self, profile: Profile, group: int) -> Members:
        actions = [
            {"action": profile.actions.write(row["action"], row["data"]), "weight": weight}
            for member, weight in self._members(profile, group)
            for row in listed(
                self._ask, "profile_members", profile=profile.name, id=member, numbers=True
            )
        ]
        return {"action_profile_actions": actions}

    def _members(self, profile: Profile, group: int) -> list[list[int]]:
        rows = listed(self._ask, "profile_groups", profile=profile.name, id=group)
        return [pair for row in rows for pair in row["members"]]
