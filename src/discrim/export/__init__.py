"""Models out of the process: files, SQL, ONNX, and scored tables."""
