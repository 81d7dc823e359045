"""What every command shares: a mistake ends in one message, and any console will do."""

import re
from typing import Any

import click

from decoupled_narx.cli.printing import tolerate_any_encoding

# Text in quotes is the user's own, and so is a path. The rest may name a keyword of the library.
_KEYWORD = re.compile(
    r"""(?<!\w)'[^']*' | "[^"]*" | (?<![\w./\\-]) ([a-z_]+) (=True | =False | = | (?![\w./\\-]))""",
    re.VERBOSE,
)


class Program(click.Group):
    """A group of commands that reports the library's errors without a traceback."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        tolerate_any_encoding()
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`; click ends quietly
            raise
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            message = "there is not enough memory; use fewer samples or a smaller model"
        except (ValueError, ArithmeticError, ModuleNotFoundError) as error:
            message = _as_options(str(error), self.commands[ctx.invoked_subcommand or ""])
        raise click.ClickException(message)


def _as_options(message: str, command: click.Command) -> str:
    """`message` with keywords, such as ``output_lags`` or ``degree=8``, spelled as options."""
    options = {option.name: option for option in command.params if isinstance(option, click.Option)}

    def spelled(match: re.Match[str]) -> str:
        word, value = match.groups()
        if word not in options or not (value or "_" in word):
            return match[0]
        option = options[word]
        if value == "=False" and f"no_{word}" in options:
            return options[f"no_{word}"].opts[0]
        if value == "=True" and option.is_flag:
            return option.opts[0]
        if option.secondary_opts:
            return (option.secondary_opts if value == "=False" else option.opts)[0]
        has_value = not re.match(r"$|[\s,;]", match.string[match.end() :])
        return option.opts[0] + value.replace("=", " " if has_value else "")

    message = re.sub(r"\brows=\((\d+), (\d+)\)", r"rows=\1:\2", message)
    return _KEYWORD.sub(spelled, message)
