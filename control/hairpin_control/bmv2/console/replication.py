"""The console's commands for multicast groups and clone sessions."""

from collections.abc import Iterator, Sequence

from hairpin_p4.errors import HairpinError

from ...entries import number
from .commands import RULE, STARS, Commands, integer
from .switch import Switch

commands = Commands()

commands.add_change("mc_mgrp_create", "Creating multicast group {0}")
commands.add_change("mc_mgrp_destroy", "Destroying multicast group {0}")
commands.add_change("mc_node_associate", "Associating node {1} to multicast group {0}")
commands.add_change("mc_node_dissociate", "Dissociating node {1} from multicast group {0}")
commands.add_change("mc_node_destroy", "Destroying node {0}")
commands.add_change("mirroring_add")
commands.add_change("mirroring_add_mc")
commands.add_change("mirroring_delete")


@commands.add("mc_node_create")
def _create_node(switch: Switch, replica_id: str, *ports: str) -> Iterator[str]:
    taken = {node["handle"] for node in switch.ask("multicast")["nodes"]}
    switch.apply("mc_node_create", replica_id, *ports)
    yield f"Creating node with rid {replica_id} , port map {_port_map(ports)} and lag map "
    yield f"node was created with handle {min({*range(len(taken) + 1)} - taken)}"


@commands.add("mc_node_update")
def _update_node(switch: Switch, node: str, *ports: str) -> Iterator[str]:
    switch.apply("mc_node_update", node, *ports)
    yield f"Updating node {node} with port map {_port_map(ports)} and lag map "


@commands.add("mc_dump")
def _dump(switch: Switch) -> Iterator[str]:
    engine = switch.ask("multicast")
    yield from (RULE, "MC ENTRIES")
    for group in sorted(engine["groups"]):
        yield from (STARS, f"mgrp({group})")
        for node in sorted(engine["nodes"], key=lambda node: node["handle"]):
            if node["group"] == group:
                yield (
                    f"  -> (L1h={node['handle']}, rid={node['replica_id']}) "
                    f"-> (ports={node['ports']}, lags=[])"
                )
    yield from (RULE, "LAGS", RULE)


@commands.add("mirroring_get", "SESSION")
def _get_session(switch: Switch, session: str) -> Iterator[str]:
    if not any(table["symbol"] == "hp_clone_sessions" for table in switch.manifest["tables"]):
        raise HairpinError("the program never clones")
    key = [hex(integer(session, "mirror_id"))]
    if not (entries := switch.ask("entries", table="clone_sessions", keys=key)["entries"]):
        raise HairpinError(f"there is no session {session}")
    data = entries[0]["data"]
    yield f"MirroringSessionConfig(port={data.get('port')}, mgid={data.get('group')})"


def _port_map(ports: Sequence[str]) -> str:
    bits = sum({1 << number(port) for port in ports if port != "|"})
    return f"{bits:b}" if bits else ""
