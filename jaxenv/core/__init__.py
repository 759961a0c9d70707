"""The contract: the two interfaces and their parts, and nothing that runs them. Imports nothing else from jaxenv."""
