"""Action profiles and selectors: entries that name a member, or a group of members.

Such a table has the actions @member and @group beside its own. Their data is a place in the
table's cells, which bpf/profiles.h describes. A member's cell holds an ordinary entry word, so
each action is lowered once, however an entry comes to it.
"""

from hairpin_abi import HP_GROUP_ACTION, HP_MEMBER_ACTION

from ..check import tree
from ..ir import build
from ..ir.expressions import POINTER_WIDTH, WORD_WIDTH, Const, Expression, Kind, Query, Read, Var
from ..ir.resources import Profile, Table
from ..source import ProgramError, unsupported
from . import field_lists
from .code import Lowerer
from .hashes import HASHES
from .records import record_of
from .values import Object

DEFAULT_SIZE = 1024
MAX_SIZE = 1 << 20


class Profiles:
    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._profiles: dict[str, Profile] = {}

    def of(self, table: tree.Table) -> Profile | None:
        """The profile that a table names."""
        if (given := table.implementation) is None:
            return None
        profile = self._describe(self._code.calls.attached(table, "implementation", given), given)
        if self._profiles.setdefault(profile.name, profile) != profile:
            raise ProgramError(given.span, f"two action profiles have the name {profile.name}")
        return profile

    def _describe(self, instance: Object, given: tree.Expression) -> Profile:
        size, algorithm = instance.arguments["size"], instance.arguments.get("algorithm")
        assert isinstance(size, Const) and isinstance(algorithm, Const | None)
        if size.value > MAX_SIZE:
            raise ProgramError(given.span, f"the size of {instance.name} may be at most {MAX_SIZE}")
        if algorithm and algorithm.label not in HASHES:
            raise unsupported(given.span, f"the algorithm {algorithm.label} in an action_selector")
        label = algorithm.label if algorithm else None
        return Profile(instance.name, size.value or DEFAULT_SIZE, label)

    def resolve(self, table: Table, word: Var, selectors: list[field_lists.Piece]) -> None:
        """If the word names a member or a group, make it the member's: 0 for an empty group."""
        out, names = self._out, [action.name for action in table.actions]
        assert table.profile
        member = names.index(HP_MEMBER_ACTION)
        (field,) = table.actions[member].parameters
        action = build.bits(word, 0, table.action_bits)
        with out.when(build.binary("<=", Const(action.width, member + 1), action)):
            pointer = out.names.variable("reference", POINTER_WIDTH, Kind.POINTER, (field,))
            out.assign(pointer, record_of(table, word))
            place = out.names.variable("place", 32)
            out.assign(place, Read(32, pointer, field.offset))
            if algorithm := table.profile.algorithm:
                group = Const(action.width, names.index(HP_GROUP_ACTION) + 1, "group")
                with out.when(build.binary("==", action, group)):
                    digest = HASHES[algorithm](out, selectors) if selectors else Const(32, 0)
                    digest = out.copy("digest", build.resize(digest, WORD_WIDTH))
                    self._trace("group", table, place, hash=digest)
                    out.assign(place, Query(32, "choose_member", table, (place, digest)))
            self._trace("member", table, place)
            out.assign(word, Query(32, "member_word", table, (place,)))

    def _trace(self, kind: str, table: Table, place: Var, **shown: Expression) -> None:
        assert table.profile
        if trace := self._code.trace:
            with self._out.when(build.binary("!=", place, Const(32, 0))):
                number = self._out.copy("id", Query(32, "profile_id", table, (place,)))
                trace.add(kind, table.profile.name, {"id": number, **shown})


def pseudo_actions(profile: Profile | None) -> list[str]:
    """The names of the actions that a table has because of its profile. Each takes an `id`."""
    if not profile:
        return []
    return [HP_MEMBER_ACTION, HP_GROUP_ACTION] if profile.algorithm else [HP_MEMBER_ACTION]
