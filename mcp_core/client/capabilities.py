"""What a client declares: once in `initialize`, or in every request's `_meta` (SEP-2575)."""

from typing import Protocol

from attrs import define, field

from ..protocol.eras import Peer
from ..protocol.extensions import TASKS, declared
from ..protocol.inputs import supports
from ..protocol.meta import CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, VERSION
from ..revisions import Revision
from ..wire.codec import Object


class Negotiated(Protocol):
    """What the client has learnt of the server. Both can change with each connection."""

    @property
    def revision(self) -> Revision: ...

    @property
    def capabilities(self) -> Object: ...


@define
class Declaration:
    """The client's name, revisions and capabilities, to be written in the form that each revision has."""

    info: Object
    revisions: dict[str, Revision]
    features: Object
    """The capabilities `elicitation`, `sampling` and `roots`, in their fullest form."""
    tasks: bool
    log_level: str | None
    extensions: dict[str, Object] = field(factory=dict)

    def capabilities(self, revision: Revision) -> Object:
        features = {**self.features}
        if "elicitation" in features and revision.elicitation != "modes":
            del features["elicitation"]
            # Before modes existed, declaring elicitation meant forms (2025-11-25, client/elicitation).
            if revision.elicitation == "basic" and supports(
                Peer(revision, self.features), "elicitation.form"
            ):
                features["elicitation"] = {}
        if "sampling" in features and not revision.sampling_tools:
            features["sampling"] = {}
        if "roots" in features and revision.stateless:
            features["roots"] = {}
        takes_tasks = self.tasks and revision.tasks == "extension"
        return {
            **features,
            **declared({**self.extensions, TASKS: {}} if takes_tasks else self.extensions, revision),
        }

    def handshake(self, revision: Revision) -> Object:
        capabilities = self.capabilities(revision)
        return {"protocolVersion": revision.name, "capabilities": capabilities, "clientInfo": self.info}

    def meta(self, revision: Revision) -> Object:
        if not revision.stateless:
            return {}
        meta = {
            VERSION: revision.name,
            CLIENT_INFO: self.info,
            CLIENT_CAPABILITIES: self.capabilities(revision),
        }
        return meta if self.log_level is None else {**meta, LOG_LEVEL: self.log_level}
