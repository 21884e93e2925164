class Error(RuntimeError):
    """Something that a library or the tool reported."""


class InputError(Error, ValueError):
    """A file, an option or an array was wrong. A session is still usable afterwards."""


class NoSuchFile(InputError, FileNotFoundError):
    """The model or the library does not exist."""
