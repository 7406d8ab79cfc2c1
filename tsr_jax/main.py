"""Train, evaluate and use traffic sign recognisers.

usage: tsr [VERB] [FLAGS] [FILES]        (tsr is python -m tsr_jax.main; with no verb it trains)

  train     --config=NAME|FILE[:PRESET] [--data=NAME|PATH] [--workdir=DIR] [--config.a.b=VALUE]
  prepare   --config=NAME|FILE[:PRESET] [--data=NAME|PATH]
  evaluate  [--model=DIR] --data=NAME|PATH [--split=test] [--robustness]
  predict   [--model=DIR] FILE|FOLDER ...
  compare   [--model=DIR] FILE FILE
  detect    [--model=DIR] [--recognizer=DIR] PHOTO|VIDEO|FOLDER ... [--output=DIR]
  enroll    [--model=DIR] --data=PATH --output=DIR [--replace]
  export    [--model=DIR] --output=FILE.onnx
  inspect   --data=NAME|PATH [--sheet=FILE.png]
  report    RUN|FOLDER ... [--output=FILE.html]

Without --model, the shipped one is used. To try it, with nothing to download:

  tsr predict sign.png
  tsr detect street.jpg --output=found
  tsr train --config=compact:demo

`tsr VERB --help` explains a verb and its flags.
"""

import importlib
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from absl import app

from tsr_jax import __version__
from tsr_jax.commands import console
from tsr_jax.errors import TsrError, unknown

VERBS = (
    "train",
    "prepare",
    "evaluate",
    "predict",
    "compare",
    "detect",
    "enroll",
    "export",
    "inspect",
    "report",
)
HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
INTERRUPTED = 130


def _split_verb(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    for position, argument in enumerate(arguments):
        if not argument.startswith("-"):
            if argument not in VERBS:
                raise unknown("verb", argument, VERBS)
            return argument, [*arguments[:position], *arguments[position + 1 :]]
        if "=" not in argument:  # What follows may be this flag's value.
            break
    return None, list(arguments)


def _dispatch(arguments: Sequence[str]) -> int:
    if list(arguments) == ["--version"]:
        print(__version__)
        return 0
    verb, rest = _split_verb(arguments)
    if verb is None and (not rest or HELP.intersection(rest)):
        print(__doc__)
        return 0
    command = importlib.import_module(f"tsr_jax.commands.{verb or 'train'}")
    if HELP.intersection(rest):
        print(
            command.__doc__, command.define_flags().get_help(include_special_flags=False), sep="\n"
        )
        return 0
    with console.logging_to_stderr():
        status: int = command.run(rest)
    return status


def main(argv: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        return _dispatch(argv[1:])
    except BrokenPipeError:  # As when the output goes to `head`.
        return 1
    except (TsrError, OSError) as error:
        console.print_error(error)
        return getattr(error, "status", 1)
    except BrokenExecutor:
        console.print_error("a worker process was killed, perhaps for lack of memory")
        return TsrError.status
    except KeyboardInterrupt:
        console.print_error("interrupted")
        return INTERRUPTED


def run() -> None:
    console.set_up_process()
    app.run(main, flags_parser=console.defer_flags)


if __name__ == "__main__":
    run()
