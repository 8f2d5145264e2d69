"""Every error that Lithoscope raises on purpose.

LithoscopeError
    InputError     a picture or an argument cannot be used
    BundleError    a model folder is missing, damaged or too new
    UsageError     a command was called wrongly (the command line only)
    DeviceError    the requested device is not really in use
"""


class LithoscopeError(Exception):
    """Base of the tree. The message names the cause and is fit to show to a user."""


class InputError(LithoscopeError):
    """A picture or an argument cannot be used.

    `code` is stable. The message never quotes the input, which may be patient data.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class UsageError(LithoscopeError):
    """A command's arguments do not go together. It ends the command with status 2."""


class BundleError(LithoscopeError):
    """A model folder is missing, damaged, or of a newer format."""


class DeviceError(LithoscopeError):
    """The requested device cannot run the model."""
