"""Loading a local model onto the best device, with the arithmetic that is fastest there."""

from pathlib import Path
from typing import Any

import safetensors
import torch
import transformers

from agency_eval.models.local.products import Int8Product, WideningProduct


def load_model(folder: str) -> Any:
    """Load a model for a GPU as it was published, and for a CPU with products of our own."""
    transformers.logging.disable_progress_bar()
    device, dtype = _best_device()
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, use_safetensors=True
    )
    model.to(device)
    if device == "cpu":
        _compute_in_float32(model, folder)
    return model


def _best_device() -> tuple[str, torch.dtype]:
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if native else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.float16
    return "cpu", torch.bfloat16


def _compute_in_float32(model: Any, folder: str) -> None:
    """Widen all but the big matrices, as most CPUs are six times slower in bfloat16."""
    has_int8 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    files = {
        name: path
        for path in Path(folder).glob("model*.safetensors")
        for name in safetensors.safe_open(path, "pt").offset_keys()
    }
    names = {weight: name for name, weight in model.named_parameters()}
    for module in model.modules():
        linear: Any = module if type(module) is torch.nn.Linear else None
        if linear and has_int8:
            # A page of a mapped file stays in memory once it is read, until the map is closed.
            # The model's own map stays open, so each weight is read through one of its own.
            name, weight = names[linear.weight], linear.weight.data
            if name in files:
                weight = safetensors.safe_open(files[name], "pt").get_tensor(name)
            linear.forward = Int8Product(weight, linear.bias)
        elif linear:
            linear.forward = WideningProduct(linear.weight.data, linear.bias)
        elif isinstance(module, torch.nn.Embedding):
            module.register_forward_hook(lambda _module, _args, output: output.float())
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()
