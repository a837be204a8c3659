"""What is known of the user's home folder."""

import os

# Each use of one of these tokens replaces it, so a trial's copy would log the user out.
_ROTATING_LOGINS = (
    ("CODEX_HOME", ".codex", "auth.json"),
    ("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
    ("", ".gemini", "oauth_creds.json"),
    ("", ".qwen", "oauth_creds.json"),
    ("XDG_DATA_HOME", ".local/share", "opencode/auth.json"),
    ("", ".aws", "sso/cache"),
)
_MOVED_BY = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"),
    *("CODEX_HOME", "CLAUDE_CONFIG_DIR", "HF_HOME", "UV_CACHE_DIR", "npm_config_cache"),
)


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def home_folders() -> list[str]:
    """List the home folder, and the parts of it that variables have moved elsewhere."""
    moved = (os.environ.get(name, "") for name in _MOVED_BY)
    folders = [home_folder(), *(os.path.realpath(path) for path in moved if os.path.isabs(path))]
    return [folder for folder in dict.fromkeys(folders) if folder != "/" and os.path.isdir(folder)]


def rotating_logins() -> list[str]:
    """List the files of logins that an agent may renew, which every world links."""
    paths = (
        os.path.join(os.environ.get(variable) or f"{home_folder()}/{usual}", name)
        for variable, usual, name in _ROTATING_LOGINS
    )
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]
