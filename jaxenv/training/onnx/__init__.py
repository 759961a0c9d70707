"""A policy as an ONNX file. What is written is the policy's own jaxpr, so the two cannot drift apart."""
