"""Which controller is the primary of each role. The caller holds the device's lock."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hairpin_p4.protobufs import Message, runtime

from .errors import Code, StatusError, invalid
from .files import write_whole

MOST_ROLES = 1024
_LONGEST_ROLE = 1024


class Controller(Protocol):
    def tell(self, notice: Message) -> None:
        """Send it a MasterArbitrationUpdate, without waiting."""


@dataclass(frozen=True)
class _Claim:
    role: str
    election_id: int | None


def election_id_of(request: Message) -> int | None:
    if not request.HasField("election_id"):
        return None
    return int(request.election_id.high << 64 | request.election_id.low)


class Arbitration:
    """The highest election ID of each role is kept in a file, and so outlives the server."""

    def __init__(self, device_id: int, file: Path) -> None:
        self._device_id, self._file = device_id, file
        self._highest: dict[str, int] = json.loads(file.read_bytes()) if file.exists() else {}
        self._claims: dict[Controller, _Claim] = {}

    def check_device(self, device_id: int) -> None:
        if device_id != self._device_id:
            message = f"there is no device {device_id}; this is device {self._device_id}"
            raise StatusError(Code.NOT_FOUND, message)

    def check_primary(self, request: Message) -> None:
        """Of a request that changes the device."""
        self.check_device(request.device_id)
        claim = _Claim(request.role, election_id_of(request))
        if claim.role and claim.role not in self._roles():
            raise StatusError(Code.NOT_FOUND, f"no controller has taken the role {claim.role}")
        if not self._wins(claim) or claim not in self._claims.values():
            raise StatusError(Code.PERMISSION_DENIED, "this is not the primary controller")

    def is_primary(self, controller: Controller) -> bool:
        return self._wins(self._claims.get(controller))

    def update(self, controller: Controller, update: Message) -> None:
        """An error ends the controller's stream."""
        claim = _Claim(update.role.name, election_id_of(update))
        self._check(controller, claim, update)
        was_primary = self.is_primary(controller)
        if claim.election_id is not None and claim.election_id > self._highest.get(claim.role, -1):
            self._highest[claim.role] = claim.election_id
            write_whole(self._file, json.dumps(self._highest).encode())
        self._claims[controller] = claim
        if was_primary or self._wins(claim):
            self._tell_all(claim.role)
        else:
            self._tell(controller)

    def leave(self, controller: Controller) -> None:
        if (claim := self._claims.pop(controller, None)) and self._wins(claim):
            self._tell_all(claim.role)

    def _check(self, controller: Controller, claim: _Claim, update: Message) -> None:
        if earlier := self._claims.get(controller):
            if (update.device_id, claim.role) != (self._device_id, earlier.role):
                message = "a stream keeps its device and its role: open another"
                raise StatusError(Code.FAILED_PRECONDITION, message)
        else:
            self.check_device(update.device_id)
        if update.role.HasField("config"):
            raise invalid("each role has full access here, and so no config")
        if claim.election_id is not None and claim != earlier and claim in self._claims.values():
            raise invalid(f"another controller has the election ID {claim.election_id}")
        if len(claim.role) > _LONGEST_ROLE or len(self._roles() | {claim.role}) > MOST_ROLES:
            message = f"there can be {MOST_ROLES} roles, with names of {_LONGEST_ROLE} characters"
            raise StatusError(Code.RESOURCE_EXHAUSTED, message)

    def _roles(self) -> set[str]:
        return self._highest.keys() | {claim.role for claim in self._claims.values()}

    def _wins(self, claim: _Claim | None) -> bool:
        return claim is not None and claim.election_id == self._highest.get(claim.role, -1)

    def _tell_all(self, role: str) -> None:
        """The primary hears last."""
        controllers = [
            controller for controller, claim in self._claims.items() if claim.role == role
        ]
        for controller in sorted(controllers, key=self.is_primary):
            self._tell(controller)

    def _tell(self, controller: Controller) -> None:
        role = self._claims[controller].role
        notice = runtime.MasterArbitrationUpdate(device_id=self._device_id)
        if role:
            notice.role.name = role
        if role in self._highest:
            notice.election_id.high, notice.election_id.low = divmod(self._highest[role], 1 << 64)
        if self.is_primary(controller):
            notice.status.code = Code.OK
        elif any(claim.role == role and self._wins(claim) for claim in self._claims.values()):
            notice.status.code, notice.status.message = (
                Code.ALREADY_EXISTS,
                "another is the primary",
            )
        else:
            notice.status.code, notice.status.message = Code.NOT_FOUND, "there is no primary"
        controller.tell(notice)
