"""The switch as P4Runtime sees it: a pipeline that can be replaced, and its state."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Lock

from hairpin_daemon import client
from hairpin_daemon.build import Build, build_loadable
from hairpin_daemon.client import Keep
from hairpin_daemon.connection import Connection
from hairpin_daemon.loading import unattached
from hairpin_p4.errors import HairpinError
from hairpin_p4.protobufs import Message, runtime
from hairpin_p4.toolchain import OWN

from ..batches import Batch, commit
from ..entries import Change
from ..library import Copy
from . import programs, reads, writes
from .arbitration import Arbitration
from .endpoint import Setup
from .entities.replication import Replication
from .errors import Code, StatusError, invalid, unimplemented
from .files import ServerFiles, write_whole
from .p4info_check import check_p4info
from .schema import Schema

_Set = runtime.SetForwardingPipelineConfigRequest
_Write = runtime.WriteRequest

LASTING_EVENTS = ("replaced",)

# Both programs use one map for these, or packets go on from the new value.
_NOT_ATOMIC = "counter_entry", "direct_counter_entry", "meter_entry", "register_entry"


def lasting_connection(name: str) -> Connection:
    """A daemon with too many connections closes those with a subscription last."""
    connection = Connection(name)
    connection.request("subscribe", events=LASTING_EVENTS)
    return connection


@dataclass(frozen=True)
class Pipeline:
    config: Message
    build: Build
    schema: Schema

    @classmethod
    def of(cls, config: Message, build: Build) -> "Pipeline":
        types = programs.p4info_of(build).type_info
        return cls(config, build, Schema(config.p4info, types, json.loads(build.manifest)))


@dataclass(frozen=True)
class _Saved:
    """After VERIFY_AND_SAVE, reads and writes go to a copy that gets no packets."""

    pipeline: Pipeline
    copy: Copy
    resources: ExitStack
    changes: list[Change] = field(default_factory=list)

    def commit(self, batch: Batch) -> None:
        commit(self.copy.ask, batch)
        self.changes.extend(batch.changes)


class Device:
    """Calls take turns: each holds `lock`. `version` changes with every one that writes."""

    def __init__(self, setup: Setup, device_id: int) -> None:
        self.name = setup.options.name
        self._setup, self._files = setup, ServerFiles(self.name)
        self._daemon = lasting_connection(self.name)
        self._ask = self._daemon.request
        self._serial = self._ask("tables")["serial"]
        self._saved: _Saved | None = None
        self.lock, self.version = Lock(), 0
        self.arbitration = Arbitration(device_id, self._files.elections)
        self.pipeline: Pipeline | None = None
        if setup.config is not None:
            self.pipeline = Pipeline.of(
                runtime.ForwardingPipelineConfig.FromString(setup.config), setup.build
            )
            self._commit(Batch(Replication(self.pipeline.schema, self._ask).waiting_changes()))

    def write(self, request: Message) -> None:
        with self._changing(request):
            schema, updates = self._current().schema, request.updates
            ask, in_order = (
                (self._saved.copy.ask, self._saved.commit)
                if self._saved
                else (self._ask, self._commit)
            )
            if request.atomicity == _Write.CONTINUE_ON_ERROR:
                writes.write_each(schema, ask, in_order, updates)
            elif request.atomicity == _Write.ROLLBACK_ON_ERROR:
                writes.write_all(schema, ask, in_order, updates)
            elif request.atomicity == _Write.DATAPLANE_ATOMIC:
                at_once = in_order if self._saved else self._atomic_commit(updates)
                writes.write_all(schema, ask, at_once, updates)
            else:
                raise invalid(f"there is no atomicity {request.atomicity}")

    def read(self, request: Message) -> Iterator[bytes]:
        with self.lock:
            self.arbitration.check_device(request.device_id)
            ask = self._saved.copy.ask if self._saved else self._ask
            return reads.read(self._current().schema, ask, request.entities)

    def get_config(self, request: Message) -> Message:
        with self.lock:
            self.arbitration.check_device(request.device_id)
            pipeline = self._saved.pipeline if self._saved else self.pipeline
        response = runtime.GetForwardingPipelineConfigResponse(config=pipeline and pipeline.config)
        left_out = {
            request.ALL: (),
            request.COOKIE_ONLY: ("p4info", "p4_device_config"),
            request.P4INFO_AND_COOKIE: ("p4_device_config",),
            request.DEVICE_CONFIG_AND_COOKIE: ("p4info",),
        }
        if request.response_type not in left_out:
            raise invalid(f"there is no response type {request.response_type}")
        for name in left_out[request.response_type] if pipeline else ():
            response.config.ClearField(name)
        return response

    def set_config(self, request: Message) -> None:
        with self._changing(request), _as_invalid():
            if request.HasField("config") == (request.action == _Set.COMMIT):
                raise invalid("COMMIT takes no config, and every other action needs one")
            match request.action:
                case _Set.VERIFY:
                    self._verify(request.config)
                case _Set.VERIFY_AND_SAVE:
                    self._save(self._verify(request.config))
                case _Set.VERIFY_AND_COMMIT:
                    self._install(self._verify(request.config), Keep.NOTHING, [])
                case _Set.RECONCILE_AND_COMMIT:
                    self._reconcile(self._verify(request.config))
                case _Set.COMMIT if self._saved:
                    self._install(self._saved.pipeline, Keep.NOTHING, self._saved.changes)
                case _Set.COMMIT:
                    raise StatusError(Code.NOT_FOUND, "no config has been saved")
                case _:
                    raise invalid("the request has no action")

    @contextmanager
    def _changing(self, request: Message) -> Iterator[None]:
        with self.lock:
            self.arbitration.check_primary(request)
            try:
                yield
            finally:
                self.version += 1

    def _current(self) -> Pipeline:
        if pipeline := self._saved.pipeline if self._saved else self.pipeline:
            return pipeline
        raise StatusError(Code.FAILED_PRECONDITION, "no forwarding pipeline config has been set")

    def _commit(self, batch: Batch) -> None:
        commit(partial(self._ask, serial=self._serial), batch)

    def _atomic_commit(self, updates: Sequence[Message]) -> writes.Commit:
        """It loads the program again, with the changes made, and swaps the two."""
        entities = [update.entity for update in updates]
        if any(
            entity.WhichOneof("entity") in _NOT_ATOMIC
            or entity.table_entry.HasField("counter_data")
            for entity in entities
        ):
            if len(updates) > 1:
                raise unimplemented("counters, meters and registers in a DATAPLANE_ATOMIC batch")
            return self._commit
        return partial(self._replace, self._current().build, Keep.ALL)

    def _replace(self, build: Build, keep: Keep, batch: Batch) -> None:
        if self._ask("tables")["serial"] != self._serial:
            raise StatusError(Code.UNAVAILABLE, "hairpin up has replaced the program")
        first = {"changes": list(batch.changes), "lines": batch.lines}
        client.up(self._setup.interfaces, replace(self._setup.options, keep=keep), build, first)
        self._serial = self._ask("tables")["serial"]
        self._daemon.take_events(0)

    def _verify(self, given: Message) -> Pipeline:
        source = programs.source_of(given)
        if self.pipeline and source in (b"", programs.source_of(self.pipeline.config)):
            build = self.pipeline.build
        else:
            build = self._compile(source)
        config, compiled = runtime.ForwardingPipelineConfig(), programs.p4info_of(build)
        config.CopyFrom(given)
        if not source and self.pipeline:
            config.p4_device_config = self.pipeline.config.p4_device_config
        if not given.HasField("p4info"):
            config.p4info.CopyFrom(compiled)
        check_p4info(config.p4info, compiled)
        return Pipeline.of(config, build)

    def _compile(self, source: bytes) -> Build:
        if not source:
            raise invalid("the device config is empty: send the NAME.p4i of hairpin compile")
        interfaces, options = self._setup.interfaces, self._setup.options
        toolchain = replace(OWN, form=options.toolchain.form)
        with programs.as_file(source) as file:
            card = client.card_of(interfaces, replace(options, toolchain=toolchain))
            return build_loadable(file, toolchain, card, for_p4runtime=True)

    def _save(self, pipeline: Pipeline) -> None:
        resources, build = ExitStack(), pipeline.build
        loaded = unattached(bytes.fromhex(build.host_object), build.manifest.encode())
        copy = Copy(json.loads(build.manifest), *resources.enter_context(loaded))
        self._forget_saved()
        self._saved = _Saved(pipeline, copy, resources)

    def _forget_saved(self) -> None:
        if self._saved:
            self._saved.resources.close()
        self._saved = None

    def _reconcile(self, pipeline: Pipeline) -> None:
        waiting = Replication(pipeline.schema, self._ask).waiting_changes()
        self._install(pipeline, Keep.ALL, waiting)

    def _install(self, pipeline: Pipeline, keep: Keep, changes: list[Change]) -> None:
        self._replace(pipeline.build, keep, Batch(changes))
        write_whole(self._files.pipeline, pipeline.config.SerializeToString())
        self.pipeline = pipeline
        self._forget_saved()


@contextmanager
def _as_invalid() -> Iterator[None]:
    """Whatever the compiler or the daemon has against a config, it cannot be realised."""
    try:
        yield
    except StatusError:
        raise
    except HairpinError as error:
        raise invalid(str(error)) from None
