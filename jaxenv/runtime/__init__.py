"""What runs programs: settings, devices, processes, memory, and the workarounds for XLA."""
