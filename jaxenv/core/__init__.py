"""The two interfaces, and what turns one into the other. Imports nothing else from jaxenv."""
