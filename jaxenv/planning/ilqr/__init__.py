"""The iterative linear-quadratic regulator, which plans with the model's derivatives."""
