"""The one exception for input or a call that cannot be used."""


class InputError(ValueError):
    """Its message is one line that names the cause and the place. The command line prints it and exits 2."""
