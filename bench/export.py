"""Writes a case's ONNX model, its inputs and PyTorch's FP32 answer."""

from __future__ import annotations

from pathlib import Path

import networks
import numpy as np
import torch
from cases import Job
from torch import nn


def write_model(model: nn.Module, inputs: networks.Inputs, path: Path, any_batch: bool = False) -> None:
    """The weights go into a second file, since an ONNX file cannot exceed 2 GB."""
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs) if any_batch else None
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_shapes=shapes,
        dynamo=True,
        external_data=True,
        verbose=False,
    )


def export(job: Job, any_batch: bool = False) -> None:
    model, inputs = networks.make(job.case)
    write_model(model, inputs, job.file("onnx"), any_batch)
    np.savez(job.file("in.npz"), **{name: tensor.numpy() for name, tensor in inputs.items()})

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    model, arguments = model.to(job.device), [tensor.to(job.device) for tensor in inputs.values()]
    arguments = [tensor.float() if tensor.is_floating_point() else tensor for tensor in arguments]
    with job.device_alone(), torch.no_grad():
        arrays = [output.cpu().numpy() for output in networks.as_list(model(*arguments))]
    # Written last and by rename, since it marks the export as complete.
    np.savez(job.file("partial.npz"), *arrays)
    job.file("partial.npz").rename(job.file("want.npz"))
