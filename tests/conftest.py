import os

# Otherwise ONNX Runtime, which the tests compare with, calls its makers as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
