"""Ids across libraries: registering one everywhere, and finding what one means, native or bridged."""
