"""Errors whose message is all that a user needs to see."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class TsrError(Exception):
    """A job could not go on. The command line prints the message and exits with `status`."""

    status = 1


class UserError(TsrError, ValueError):
    """A mistake in the arguments, the config or the files given."""

    status = 2


class StoppedError(TsrError):
    """A run was asked to end, and has saved its state."""

    status = 143  # What a shell reports of SIGTERM.


def unknown(kind: str, name: str, options: Iterable[str]) -> UserError:
    """The error for a misspelt name, with the nearest one or else all of them."""
    options = sorted(options)
    near = difflib.get_close_matches(name, options, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(options)}"
    return UserError(f"unknown {kind} {name!r}: {hint}")


@contextlib.contextmanager
def explaining(what: str) -> Iterator[None]:
    """For code that walks through a user's JSON or YAML, which may have any shape."""
    try:
        yield
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{what}: {cause}") from error
