"""A judge that runs on this machine. Only `model` can be imported without the `local` extra."""
