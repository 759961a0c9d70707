"""Our envs behind other libraries' interfaces."""
