"""A request that has passed its checks, with all that they have read."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.errors import Problem
from caper_like.base.urls import redacted
from caper_like.engine import Engine
from caper_like.jobs.overrides import Overrides
from caper_like.localize.localizer import Localizer
from caper_like.planning.engine_choice import EngineChoice
from caper_like.planning.request import Request
from caper_like.runs.pipeline import Pipeline
from caper_like.settings.overrides import Override
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface

if TYPE_CHECKING:
    from caper_like.planning.joint.resolver import ResolvedOutputs
    from caper_like.runs.sheet_history import Edition


class Checked(Struct, frozen=True):
    request: Request
    bundle: Bundle
    choice: EngineChoice
    interface: Interface | None
    """None only when validation was skipped for a WDL that we cannot read."""
    inputs: dict[str, Any]
    options: dict[str, Any]
    labels: dict[str, str]
    localizer: Localizer
    overrides: Overrides
    forced: dict[str, str]
    """For each call that is forced, by its full name, the time before which its results do not count."""
    edition: "Edition | None" = None
    """Of a sample, the whole sheet that it is from."""
    own_overrides: tuple[Override, ...] = ()
    """Those of a sample's row. They are among `overrides` too."""
    drawn: "ResolvedOutputs | None" = None
    """What it takes from other runs."""
    pipeline: Pipeline | None = None
    """The repository and commit that the WDL is from."""
    warnings: Sequence[Problem] = ()
    """Of the WDL, and of the values of all the samples."""
    objections: Sequence[Problem] = ()
    """With `strict`, what another engine would refuse."""

    @property
    def engine(self) -> Engine:
        return self.choice.engine

    @property
    def inputs_digest(self) -> str:
        inputs = json.dumps(redacted(self.inputs), sort_keys=True)
        return digest(self.bundle.workflow_name, inputs, self.request.str_label, length=16)
