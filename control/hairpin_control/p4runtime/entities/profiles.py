"""ActionProfileMember and ActionProfileGroup.

Of a profile's notes, number 0 is that of `Styles`, and a group's own number has its max_size.
"""

from collections.abc import Iterable, Iterator, Sequence

from hairpin_p4.protobufs import Message

from ...batches import Ask
from ...entries import Change
from ..errors import Code, StatusError, invalid, unimplemented
from ..fields import Members
from ..schema import Profile, Schema
from .base import DELETE, INSERT, MODIFY, listed, notes_on

_HIGHEST_ID = (1 << 32) - 1


class Styles:
    """A profile has members and groups that the controller names, or one-shot sets of actions.

    In the second case the server names them, and a note has the last ID that it gave out.
    """

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._last_ids: dict[int, int | None] = {}
        self._chosen: dict[int, bool] = {}
        self._was_one_shot: set[int] = set()

    def is_one_shot(self, profile: Profile) -> bool:
        if profile.id not in self._last_ids:
            note = notes_on(self._ask, profile.topic, 0).get(0)
            self._last_ids[profile.id] = int(note) if note else None
        return self._last_ids[profile.id] is not None

    def use_members(self, profile: Profile) -> list[Change]:
        """The changes that go with one that names a member or a group."""
        self._choose(profile, is_one_shot=False)
        if self.is_one_shot(profile):
            self._was_one_shot.add(profile.id)
            self._last_ids[profile.id] = None
        return [("set_note", profile.topic, 0, None)] if profile.id in self._was_one_shot else []

    def take_ids(self, profile: Profile, count: int) -> tuple[range, Change]:
        """For a set of actions, with the change that records them as taken."""
        self._choose(profile, is_one_shot=True)
        last = self._last_ids[profile.id] or 0
        first = last + 1 if last + count <= _HIGHEST_ID else 1
        ids = range(first, first + count)
        self._last_ids[profile.id] = ids[-1]
        return ids, ("set_note", profile.topic, 0, str(ids[-1]))

    def _choose(self, profile: Profile, *, is_one_shot: bool) -> None:
        """An empty profile can take either style, but only one in each call."""
        if profile.id not in self._chosen:
            style = self.is_one_shot(profile)
            self._chosen[profile.id] = (
                style if style == is_one_shot or self._is_in_use(profile) else is_one_shot
            )
        if self._chosen[profile.id] != is_one_shot:
            raise invalid(f"{profile.name} cannot have both one-shot sets of actions and members")

    def _is_in_use(self, profile: Profile) -> bool:
        methods = "profile_members", "profile_groups"
        return any(self._ask(method, profile=profile.name)["entries"] for method in methods)


def read_weights(profile: Profile, members: Sequence[Message], max_size: int) -> list[int]:
    """Of a group's members or a set's actions. A `max_size` of 0 is no limit."""
    weights, info = [member.weight for member in members], profile.info
    if not info.with_selector:
        raise invalid(f"{profile.name} is not an action_selector, and so has no groups")
    if any(member.watch or member.watch_port for member in members):
        raise unimplemented("watch ports")
    if min(weights, default=1) < 1:
        raise invalid("a weight is at least 1")
    most = info.sum_of_members.max_member_weight
    if most and max(weights, default=0) > most:
        raise invalid(f"a weight in {profile.name} is at most {most}")
    if max_size and size_of(profile, weights) > max_size:
        raise invalid(f"the group's size is above its maximum of {max_size}")
    return weights


def size_of(profile: Profile, weights: Sequence[int]) -> int:
    return len(weights) if profile.info.HasField("sum_of_members") else sum(weights)


class _Rows:
    def __init__(self, schema: Schema, ask: Ask, styles: Styles) -> None:
        self._schema, self._ask, self._styles = schema, ask, styles

    def _start(self, profile_id: int, row_id: int) -> tuple[Profile, list[Change]]:
        profile = self._schema.profiles[profile_id]
        if not row_id:
            raise invalid("the ID of a member or a group cannot be 0")
        return profile, self._styles.use_members(profile)

    def _profiles(self, profile_id: int, row_id: int) -> Iterable[Profile]:
        """Those that a read selects. What sets of actions have made is not shown."""
        if row_id and not profile_id:
            raise invalid("a read of all action profiles cannot name a member or a group")
        selected = self._schema.profiles.select(profile_id)
        return [profile for profile in selected if not self._styles.is_one_shot(profile)]


class ProfileMembers(_Rows):
    def changes(self, update: int, entity: Message) -> list[Change]:
        profile, changes = self._start(entity.action_profile_id, member := entity.member_id)
        if update == DELETE:
            return [*changes, ("remove_profile_member", profile.name, member)]
        action = profile.actions.read(entity.action)
        return [*changes, ("set_profile_member", profile.name, member, *action, update == MODIFY)]

    def read(self, query: Message) -> Iterator[Members]:
        only = query.member_id or None
        for profile in self._profiles(query.action_profile_id, query.member_id):
            for member in listed(
                self._ask, "profile_members", profile=profile.name, id=only, numbers=True
            ):
                action = profile.actions.write(member["action"], member["data"])
                yield {"action_profile_id": profile.id, "member_id": member["id"], "action": action}


class ProfileGroups(_Rows):
    def changes(self, update: int, entity: Message) -> list[Change]:
        profile, changes = self._start(entity.action_profile_id, group := entity.group_id)
        if update == DELETE:
            removal = "remove_profile_group", profile.name, group
            return [*changes, removal, ("set_note", profile.topic, group, None)]
        self._check_max_size(profile, entity, update)
        weights = read_weights(profile, entity.members, 0)
        if size_of(profile, weights) > (most := entity.max_size or profile.info.max_group_size) > 0:
            message = f"the group's size is above its maximum of {most}"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)
        members = [(member.member_id, member.weight) for member in entity.members]
        return [
            *changes,
            ("set_profile_group", profile.name, group, members, update == MODIFY),
            ("set_note", profile.topic, group, str(entity.max_size)),
        ]

    def read(self, query: Message) -> Iterator[Members]:
        only = query.group_id or None
        for profile in self._profiles(query.action_profile_id, query.group_id):
            sizes = notes_on(self._ask, profile.topic, only)
            for group in listed(self._ask, "profile_groups", profile=profile.name, id=only):
                members = [
                    {"member_id": member, "weight": weight} for member, weight in group["members"]
                ]
                yield {
                    "action_profile_id": profile.id,
                    "group_id": group["id"],
                    "members": members,
                    "max_size": int(sizes.get(group["id"], 0)),
                }

    def _check_max_size(self, profile: Profile, group: Message, update: int) -> None:
        size, most = group.max_size, profile.info.max_group_size
        if size < 0 or size > most > 0:
            raise invalid(f"a group of {profile.name} cannot have a max_size of {size}")
        if update == INSERT:
            return
        earlier = notes_on(self._ask, profile.topic, group.group_id).get(group.group_id)
        if earlier and int(earlier) != size:
            raise invalid(f"the group's max_size is {earlier}, and cannot be changed")
