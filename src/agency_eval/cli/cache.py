import click

from agency_eval.cli.help import Command, Group
from agency_eval.cli.output import say
from agency_eval.models.cache import cache_info, clear_cache


@click.group("cache", cls=Group, examples=("info", "clear"))
def command() -> None:
    """Inspect or clear the cache of judge calls. AGENCY_EVAL_CACHE_DIR moves it."""


@command.command(cls=Command, examples=("",))
def info() -> None:
    """Show where the cache is and how much it holds."""
    found = cache_info()
    say(f"Cache: {found.path}\nReplies: {found.replies:,}\nSize: {found.size_bytes / 1e6:.1f} MB")


@command.command(cls=Command, examples=("",))
def clear() -> None:
    """Delete every cached reply."""
    say(f"Cleared {clear_cache()}")
