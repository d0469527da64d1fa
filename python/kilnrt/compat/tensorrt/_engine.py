"""What Python adds to the runtime, its engines, their inspector and the refitter."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ..._errors import ArgumentError
from . import _binding, _generations
from ._binding import DataType, ExecutionContextAllocationStrategy, LayerInformationFormat, TensorIOMode
from ._classes import add_private_names, extends
from ._values import Dims
from ._widths import Widths

_INT64 = DataType.INT64  # A generation may hide the member.


def by_binding(method: str) -> Callable[[Any, int | str], Any]:
    """Returns the form of an engine's method that takes a binding, which release 10 removed."""

    def call(self: Any, binding: int | str) -> Any:
        return getattr(self, method)(self._name_of(binding))

    return call


@extends(_binding.Runtime)
class Runtime:
    gpu_allocator = property(None, _binding.Runtime._set_gpu_allocator)

    def deserialize_cuda_engine(self: Any, serialized_engine: Any) -> Any:
        return self._deserialize(serialized_engine, _generations.chosen() or 10)


@extends(_binding.ICudaEngine)
class ICudaEngine:
    """Bindings count the inputs and then the outputs, once for each profile."""

    def _settle_widths(self: Any, *, is_removed_call: bool = False, is_final: bool = False) -> None:
        widths = vars(self).get("_widths") or vars(self).setdefault("_widths", Widths())
        if is_removed_call:
            widths.note_removed_call()
        widths.is_settled |= is_final
        if widths.is_narrow and not vars(self).get("_is_narrowed"):
            self._hold_integers_in_32_bits()
            self._is_narrowed = True

    def _name_of(self: Any, binding: int | str) -> str:
        self._settle_widths(is_removed_call=True)
        if not isinstance(binding, str) and not 0 <= binding < self._num_bindings:
            raise ArgumentError(f"There is no binding {binding}: the engine has {self._num_bindings}.")
        return binding if isinstance(binding, str) else str(self._get_tensor_name(binding))

    def _as_binding(self: Any, shape: Dims) -> Dims:
        """The calls by binding hide an implicit batch. Those by name show it, as release 10 has none."""
        return Dims(list(shape)[1:]) if self.has_implicit_batch_dimension else shape

    def create_execution_context(self: Any, strategy: Any = None, runtime_config: Any = None) -> Any:
        """Takes an allocation strategy, or an IRuntimeConfig that holds one."""
        self._settle_widths()
        given = strategy if runtime_config is None else runtime_config
        if isinstance(given, _binding.IRuntimeConfig):
            given = given.get_execution_context_allocation_strategy()
        return self._create_context(ExecutionContextAllocationStrategy.STATIC if given is None else given)

    def create_execution_context_without_device_memory(self: Any) -> Any:
        return self.create_execution_context(ExecutionContextAllocationStrategy.USER_MANAGED)

    def create_engine_inspector(self: Any) -> Any:
        inspector = self._create_inspector()
        inspector._engine = self
        return inspector

    def get_tensor_dtype(self: Any, name: str) -> Any:
        self._settle_widths()
        dtype = self._get_held_dtype(name)
        self._settle_widths(is_final=dtype == _INT64)
        return dtype

    def __len__(self: Any) -> int:
        return int(self._num_io_tensors if (_generations.chosen() or 0) >= 10 else self._num_bindings)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self: Any, key: int | str) -> Any:
        if not isinstance(key, str):
            return self._get_tensor_name(range(len(self))[key])
        self._settle_widths(is_removed_call=True)
        return self._get_binding_index(key)

    @property
    def num_bindings(self: Any) -> int:
        self._settle_widths(is_removed_call=True)
        return int(self._num_bindings)

    @property
    def max_batch_size(self: Any) -> int:
        self._settle_widths(is_removed_call=True)
        return int(self._max_batch_size)

    def get_binding_index(self: Any, name: str) -> int:
        return int(self[name])

    def get_binding_name(self: Any, index: int) -> str | None:
        return str(self._name_of(index)) if 0 <= index < self._num_bindings else None

    def binding_is_input(self: Any, binding: int | str) -> bool:
        return bool(self._get_tensor_mode(self._name_of(binding)) == TensorIOMode.INPUT)

    def is_execution_binding(self: Any, binding: int | str) -> bool:
        return not self._is_shape_inference_io(self._name_of(binding))

    def get_binding_shape(self: Any, binding: int | str) -> Any:
        return self._as_binding(self._get_tensor_shape(self._name_of(binding)))

    def get_profile_shape(self: Any, profile_index: int, binding: int | str) -> list[Dims]:
        return [*map(self._as_binding, self._get_tensor_profile_shape(self._name_of(binding), profile_index))]

    def get_profile_shape_input(self: Any, profile_index: int, binding: int | str) -> Any:
        return self._get_tensor_profile_values(profile_index, self._name_of(binding))

    get_binding_dtype = by_binding("_get_tensor_dtype")
    get_location = by_binding("_get_tensor_location")
    is_shape_binding = by_binding("_is_shape_inference_io")
    get_binding_format = by_binding("_get_tensor_format")
    get_binding_format_desc = by_binding("_get_tensor_format_desc")
    get_binding_vectorized_dim = by_binding("_get_tensor_vectorized_dim")
    get_binding_components_per_element = by_binding("_get_tensor_components_per_element")
    get_binding_bytes_per_component = by_binding("_get_tensor_bytes_per_component")


add_private_names(ICudaEngine)


@extends(_binding.EngineInspector)
class EngineInspector:
    """A layer is a step, with "Name" and "LayerType" beside the keys of `kiln inspect --json`."""

    execution_context = None

    def _layer(self: Any, index: int) -> dict[str, Any]:
        index = range(self._engine.num_layers)[index]
        step = json.loads(self._get_layer_information(index, LayerInformationFormat.JSON))
        name = self._get_layer_information(index, LayerInformationFormat.ONELINE)
        return {"Name": name, "LayerType": step["operation"], **step}

    def get_layer_information(self: Any, layer_index: int, format: Any) -> str:
        layer = self._layer(layer_index)
        return json.dumps(layer) if format == LayerInformationFormat.JSON else str(layer["Name"])

    def get_engine_information(self: Any, format: Any) -> str:
        layers = [*map(self._layer, range(self._engine.num_layers))]
        if format == LayerInformationFormat.JSON:
            return json.dumps({"Layers": layers, "Bindings": list(self._engine)})
        return "\n".join(layer["Name"] for layer in layers)


@extends(_binding.Refitter)
class Refitter:
    def refit_cuda_engine(self: Any) -> bool:
        """The engine has copied the weights once this succeeds, so they are released."""
        has_succeeded = bool(self._refit())
        if has_succeeded:
            self._kept = {"parent": self._kept["parent"]}
        return has_succeeded

    def refit_cuda_engine_async(self: Any, stream_handle: int) -> bool:
        return bool(self.refit_cuda_engine())
