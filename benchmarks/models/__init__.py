"""Times whole models beside ONNX Runtime, OpenVINO and ncnn. scripts/bench --whole runs it."""
