"""What a shell offers for an argument. Where nothing matches, it falls back to files."""

import socket
from glob import escape, glob

from hairpin_p4.files import installed


def programs(incomplete: str) -> list[str]:
    return _shipped_or_own("programs", ".p4", incomplete)


def scenarios(incomplete: str) -> list[str]:
    return _shipped_or_own("scenarios", ".toml", incomplete)


def interfaces() -> list[str]:
    return [name for _, name in socket.if_nameindex()]


def _shipped_or_own(folder: str, suffix: str, incomplete: str) -> list[str]:
    shipped = [path.stem for path in installed(folder).glob(f"*{suffix}")]
    # Path would drop a leading ./, which the shell expects back.
    own = glob(f"{escape(incomplete)}*{suffix}")  # noqa: PTH207
    return sorted(shipped + own)
