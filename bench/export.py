"""Writes a case's ONNX model, its input and PyTorch's FP32 answer."""

from __future__ import annotations

import networks
import numpy as np
import torch
from cases import Job


def export(job: Job, any_batch: bool = False) -> None:
    model, example = networks.make(job.case)
    shapes = ({0: torch.export.Dim.DYNAMIC},) if any_batch else None
    torch.onnx.export(
        model,
        (example,),
        job.file("onnx"),
        input_names=["input"],
        dynamic_shapes=shapes,
        dynamo=True,
        verbose=False,
    )
    np.savez(job.file("in.npz"), input=example.numpy())

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    with job.device_alone(), torch.no_grad():
        outputs = networks.as_list(model.to(job.device)(example.to(job.device)))
        arrays = [output.cpu().numpy() for output in outputs]
    # Written last and by rename, since it marks the export as complete.
    np.savez(job.file("partial.npz"), *arrays)
    job.file("partial.npz").rename(job.file("want.npz"))
