"""The two ways in which a request fails. Each has a stable code, and an exit status in the commands."""


class CtxladderError(Exception):
    """Base of every error that ctxladder raises on purpose."""

    def __init__(self, code: str, message: str, path: str | None = None) -> None:
        super().__init__(code, message, path)  # All of them, so that it can cross to another process.
        self.code = code
        self.message = message
        self.path = path
        """The JSON path of the field at fault, if there is one."""

    def __str__(self) -> str:
        return self.message


class InputError(CtxladderError):
    """A file or an argument cannot be used."""


class Refusal(CtxladderError):
    """The input is understood, and the answer is no."""
