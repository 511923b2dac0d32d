"""The models of one pipeline, by role."""

from copy import copy
from typing import Self, TypeVar, cast

from pga.config.presets import DEFAULT_MODEL
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.hub.model_ref import ModelRef
from pga.hub.resolver import resolve_model, resolve_shipped_model
from pga.models.head import HeadType, TrainedHead, read_head_config
from pga.models.model import Model
from pga.models.seq2seq import Seq2SeqModel
from pga.models.sequence_classifier import SequenceClassifier

# The commit of DEFAULT_MODEL on which the shipped heads were trained. It is the default in every
# role, so that the heads and the abstractor share one copy of the model. It is not in the heads'
# config.json, because stored runs identify the heads by a digest of their files.
DEFAULT_MODEL_REVISION = "37f520fa929c961707657b28798b30c003dd100b"

ModelType = TypeVar("ModelType", bound=Model)


class ModelRegistry:
    """Roles that resolve to the same files share one `Model` of each class."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.refs: dict[str, ModelRef] = {}  # by role
        self._models: dict[tuple[type[Model], ModelRef], Model] = {}
        # Resolving a local name hashes the model's files, so it is done once.
        self._refs_by_name: dict[str | ModelRef, ModelRef] = {}

    def get_model(self, role: str, name: str | ModelRef) -> Seq2SeqModel:
        """Register the summarization model `name` under `role`, without loading its weights."""
        model = self._register_model(role, self._resolve_name(role, name), Seq2SeqModel)
        head_kind = model.config.get("head")
        if head_kind:
            raise PgaError(
                f"{name} is a {head_kind}, and cannot be the {role}. Use a summarization model.",
                ErrorCode.INVALID_MODEL,
            )
        return model

    def get_classifier(self, role: str, name: str | ModelRef) -> SequenceClassifier:
        """Register the sequence classifier `name` under `role`, without loading its weights."""
        return self._register_model(role, self._resolve_name(role, name), SequenceClassifier)

    def get_head(self, head_class: type[HeadType], name: str | None) -> TrainedHead[HeadType]:
        """Register the head `name`, or else the shipped one, and its backbone."""
        kind = head_class.kind
        ref = resolve_model(name, role=kind) if name else resolve_shipped_model(kind)
        self.refs[kind] = ref
        config = read_head_config(ref, kind)

        backbone_role = f"{kind}_backbone"
        backbone_name = config["backbone"]
        if backbone_name:
            backbone = self.get_model(backbone_role, backbone_name)
        else:  # The head's checkpoint includes its encoder.
            backbone = self._register_model(backbone_role, ref, Seq2SeqModel)
        if config.get("backbone_revision") not in (None, backbone.ref.revision):
            raise PgaError(
                f"{backbone_name} has changed since the {kind} was trained on it. "
                f"Restore that model, or train the {kind} again.",
                ErrorCode.INVALID_MODEL,
            )
        return TrainedHead(head_class, ref, backbone)

    def get_required_refs(self) -> set[ModelRef]:
        """Return every model whose files a worker reads."""
        base_refs = {model.base_ref for model in self._models.values()}
        return set(self.refs.values()) | base_refs

    def set_precision(self, precision: str) -> None:
        """Replace "auto" with the resolved precision. Call this before any weights load."""
        self.precision = precision
        for model in self._models.values():
            model.precision = precision

    def copy(self) -> Self:
        """Return a registry that shares these models, and registers further roles separately."""
        registry = copy(self)
        registry.refs = dict(self.refs)
        return registry

    def to_json(self) -> JsonObject:
        """Return the "models" object of settings.json, in the order of registration."""
        return {role: ref.to_json() for role, ref in self.refs.items()}

    def _resolve_name(self, role: str, name: str | ModelRef) -> ModelRef:
        if name not in self._refs_by_name:
            default_revision = DEFAULT_MODEL_REVISION if name == DEFAULT_MODEL else None
            self._refs_by_name[name] = resolve_model(
                name, role=role, default_revision=default_revision
            )
        return self._refs_by_name[name]

    def _register_model(self, role: str, ref: ModelRef, model_class: type[ModelType]) -> ModelType:
        self.refs[role] = ref
        key = (model_class, ref)
        if key not in self._models:
            self._models[key] = model_class(ref, self.precision)
        return cast(ModelType, self._models[key])
