"""Measures a PyTorch model after its optimizer's steps."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any

from stepwatch_client._health import Size, figures
from stepwatch_client._notices import warn

# Measurements wait for the first `log` call to learn their steps, but not for ever.
_MAX_HELD = 10


class Watch:
    """Hooks into optimizers and not into the model, which therefore pickles, compiles and scripts as before."""

    def __init__(
        self,
        model: Any,
        every: int,
        first_step: int | None,
        prefix: str,
        record: Callable[[Mapping[str, float], int], None],
    ) -> None:
        if not hasattr(model, "named_modules") or hasattr(model, "trainable_weights"):
            raise TypeError("it is not a PyTorch module; for Keras use stepwatch_client.keras.StepwatchCallback")
        if int(every) < 1:
            raise ValueError("`every` must be 1 or more")
        self._model, self._every, self._prefix, self._record = weakref.ref(model), int(every), prefix, record
        self._first_step = None if first_step is None else int(first_step)
        self._steps_done = 0
        self._held: list[tuple[int, dict[str, float]]] = []
        self._optimizer: Callable[[], Any] = lambda: None
        self._strangers: weakref.WeakSet[Any] = weakref.WeakSet()
        # After the step, since some trainers run the backward pass inside it.
        register = import_module("torch.optim.optimizer").register_optimizer_step_post_hook
        # A compiled optimizer would otherwise trace the hook, and compile again at each count.
        never_compiled = getattr(getattr(import_module("torch"), "compiler", None), "disable", lambda hook: hook)
        self._hook = register(never_compiled(self._stepped))

    def align(self, logged_step: int) -> None:
        """Take the first step that the training logs for the latest one, so that a resumed run counts on."""
        if self._first_step is None:
            # A training that counts epochs would put the start below zero.
            self._release(max(0, logged_step - max(self._steps_done - 1, 0)))

    def close(self) -> None:
        self._hook.remove()
        self._release(self._first_step or 0)

    def _release(self, first_step: int) -> None:
        self._first_step = first_step
        for number, found in self._held:
            self._record(found, first_step + number)
        self._held.clear()

    def _stepped(self, optimizer: Any, *_: Any) -> None:
        try:
            model = self._model()
            if model is None or not self._leads(optimizer, model):
                return
            self._steps_done += 1
            if (self._steps_done - 1) % self._every == 0:
                found = _measure(model, self._prefix)
                self._held.append((self._steps_done - 1, found))
                urgent = len(self._held) >= _MAX_HELD or not all(map(math.isfinite, found.values()))
                if urgent or self._first_step is not None:
                    self._release(self._first_step or 0)
        except Exception as error:
            # Removing the hook here would upset PyTorch's loop over its hooks.
            self._model = lambda: None  # type: ignore[assignment]
            warn(f"stopped watching the model: {error!r}")

    def _leads(self, optimizer: Any, model: Any) -> bool:
        """Of the optimizers that train the model, one counts the steps: the first, until a new one replaces it."""
        leader = self._optimizer()
        if optimizer is leader or optimizer in self._strangers:
            return optimizer is leader
        trained = _parameter_ids(optimizer)
        replaces = leader is None or not trained.isdisjoint(_parameter_ids(leader))
        if not replaces or trained.isdisjoint(map(id, model.parameters())):
            self._strangers.add(optimizer)
            return False
        if leader is not None:
            self._strangers.add(leader)
        self._optimizer = weakref.ref(optimizer)
        return True


def _parameter_ids(optimizer: Any) -> set[int]:
    return {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}


def _measure(model: Any, prefix: str) -> dict[str, float]:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    variances = {}
    for name, module in model.named_modules():
        variance = getattr(module, "running_var", None)
        if hasattr(variance, "aminmax"):
            least, greatest = _local(variance).aminmax()
            # The wrappers of DistributedDataParallel and torch.compile are no part of a layer's name.
            layer = name.replace("_orig_mod.", "").removeprefix("module.") or "model"
            variances[layer] = (least.item(), greatest.item())
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    return figures(prefix, sizes(parameters), sizes(gradients), variances)


def sizes(tensors: Iterable[Any]) -> list[Size]:
    torch = import_module("torch")
    local = [_local(tensor) for tensor in tensors]
    # All are launched before the first is read, so that a GPU is waited for once. Half precision would overflow.
    norms = [torch.linalg.vector_norm(tensor.float() if tensor.element_size() < 4 else tensor) for tensor in local]
    found = []
    for tensor, norm in zip(local, (norm.item() for norm in norms)):
        nonfinite = 0 if math.isfinite(norm) else tensor.numel() - int(tensor.isfinite().sum())
        if not math.isfinite(norm) and not nonfinite:
            # Only the squares overflowed.
            largest = tensor.abs().max()
            norm = torch.linalg.vector_norm(tensor / largest).item() * largest.item()
        found.append(Size(norm, nonfinite))
    return found


def _local(tensor: Any) -> Any:
    """This rank's part of a sharded tensor: asking for the whole would wait for ranks that never ask."""
    tensor = tensor.detach()
    tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    return tensor.coalesce().values() if tensor.is_sparse else tensor
