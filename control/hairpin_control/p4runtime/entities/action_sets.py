"""One-shot sets of actions. Each becomes a group, with members that no other group has."""

from collections.abc import Sequence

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

    def create(self, profile: Profile, action_set: Message) -> tuple[list[Change], range]:
        """The changes that make it, and the IDs of its group and then of its members."""
        if any(field.name != "action_profile_actions" for field, _ in action_set.ListFields()):
            raise unimplemented("what P4Runtime 1.5 has added to a set of actions")
        weighted = action_set.action_profile_actions
        weights = read_weights(profile, weighted, profile.info.max_group_size)
        actions = [profile.actions.read(member.action) for member in weighted]
        # A group is listed by its members' IDs, so ascending ones keep the order of the set.
        ids, taken = self._styles.take_ids(profile, 1 + len(actions))
        group, *members = ids
        changes: list[Change] = [
            ("set_profile_member", profile.name, member, *action, False)
            for member, action in zip(members, actions, strict=True)
        ]
        pairs = list(zip(members, weights, strict=True))
        return [*changes, ("set_profile_group", profile.name, group, pairs, False), taken], ids

    def ids_of(self, profile: Profile, group: int) -> list[int]:
        return [group, *(member for member, _ in self._members(profile, group))]

    def remove(self, profile: Profile, ids: Sequence[int]) -> list[Change]:
        """With no IDs, there is nothing to remove."""
        return [
            *(("remove_profile_group", profile.name, group) for group in ids[:1]),
            *(("remove_profile_member", profile.name, member) for member in ids[1:]),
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
