"""The one exception for input or a call that cannot be used."""


class InputError(ValueError):
    """Input or an argument that cannot be used. One line names the cause; a command prints it and exits with 2."""
