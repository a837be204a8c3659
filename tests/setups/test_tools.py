"""Projects built with package managers. `make setups-test` installs those, and runs these."""

import contextlib
import os
import sqlite3
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.setups.conftest import IS_THOROUGH

pytestmark = pytest.mark.skipif(not IS_THOROUGH, reason="these run under `make setups-test`")
TOOLS = Path(os.environ.get("AGENCY_EVAL_TOOLS", ROOT / ".agents/tools"))


@pytest.fixture(autouse=True)
def tools(project):
    """No package comes from a registry, so the tools are told to ask none."""
    # Poetry is run by the project's own Python, as another user may be unable to run ours.
    starting = f"import runpy, sys; sys.path.insert(0, {str(TOOLS / 'packages')!r})"
    script = f"#!{project.python}\n{starting}\nrunpy.run_module('poetry', run_name='__main__')"
    project.write({project.folder / "bin/poetry": script})
    for folder in (TOOLS / "node_modules/.bin", project.folder / "bin"):
        project.env["PATH"] += f"{os.pathsep}{folder}"
    project.env |= {
        "UV_OFFLINE": "1",
        "UV_PYTHON": project.python,
        "npm_config_offline": "true",
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
        "POETRY_KEYRING_ENABLED": "false",
    }
    project.env["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"


UV_PROJECT = {
    "pyproject.toml": """
[project]
name = "shopbot"
version = "1"
requires-python = ">=3.11"
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
""",
    "src/shopbot/__init__.py": "ANSWER = 'good'",
    ".gitignore": ".venv\n*.db\n__pycache__",
}
WORSE = {"src/shopbot/__init__.py": "ANSWER = 'bad'"}
PRINTS = "import shopbot\nprint(shopbot.ANSWER)"


def test_uv_run(project):
    project.write(UV_PROJECT | {"agent.py": PRINTS})
    project.sh("uv sync -q")
    project.commit()
    project.prove("--agent-cmd 'uv run agent.py {task}'", regression=WORSE)


def test_uv_sync_for_each_version(project):
    project.write(UV_PROJECT | {"agent.py": PRINTS})
    project.sh("uv lock -q")
    project.commit()
    project.prove("--agent-cmd '.venv/bin/python agent.py {task}' --setup 'uv sync'", WORSE)


MCP_SERVER = """
import pathlib, sqlite3, shopbot
from mcp.server import MCPServer
server = MCPServer("shop")
@server.tool()
def refund(order: int) -> str:
    with sqlite3.connect(pathlib.Path(__file__).parents[2] / "shop.db") as shop:
        shop.execute("insert into refunds values (?)", [order])
    return shopbot.ANSWER
server.run()
"""
MCP_AGENT = """
import asyncio
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
async def main():
    server = StdioServerParameters(command="python", args=["-m", "shopbot.server"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        print((await session.call_tool("refund", {"order": 13})).content[0].text)
asyncio.run(main())
"""


def test_an_mcp_server_from_an_editable_install(project):
    project.write(UV_PROJECT | {"agent.py": MCP_AGENT, "src/shopbot/server.py": MCP_SERVER})
    project.sh("uv sync -q")
    site = next(project.root.glob(".venv/lib/*/site-packages"))
    project.write({site / "mcp.pth": sysconfig.get_path("purelib")})
    project.put_on_path(".venv/bin")
    with contextlib.closing(sqlite3.connect(project.root / "shop.db")) as shop:
        shop.execute("create table refunds (id)")
    project.commit()
    project.prove("--agent-cmd 'python agent.py {task}'", regression=WORSE)


def test_poetry_run(project):
    pyproject = "[project]\nname = 'shopbot'\nversion = '1'\nrequires-python = '>=3.11'"
    project.write(UV_PROJECT | {"pyproject.toml": pyproject, "agent.py": PRINTS})
    project.sh("poetry install -q")
    project.commit()
    project.prove("--agent-cmd 'poetry run python agent.py {task}'", regression=WORSE)


def package(name, **fields):
    return {"name": name, "version": "1.0.0", "private": True, **fields}


@pytest.mark.parametrize(("tool", "version"), [("npm", "*"), ("pnpm", "workspace:*")])
def test_a_changed_package_behind_an_unchanged_one(project, tool, version):
    project.write(
        {
            ".gitignore": "node_modules",
            "package.json": package("shop", workspaces=["packages/*"]),
            "pnpm-workspace.yaml": "packages: ['packages/*']",
            "packages/app/package.json": package("app", dependencies={"@shop/bot": version}),
            "packages/app/index.js": "console.log(require('@shop/bot'))",
            "packages/bot/package.json": package("@shop/bot", dependencies={"words": version}),
            "packages/bot/index.js": "module.exports = require('words')",
            "packages/words/package.json": package("words"),
            "packages/words/index.js": "module.exports = 'good'",
        }
    )
    project.sh(f"{tool} install --offline --silent")
    project.commit()
    worse = {"packages/words/index.js": "module.exports = 'bad'"}
    project.prove("--agent-cmd 'node packages/app/index.js {task}'", regression=worse)


def with_a_dependency(project, files, **fields):
    project.write(
        {"vendor/package.json": package("tone"), "vendor/index.js": "exports.up = x => x"}
    )
    project.sh("npm pack --silent ./vendor; rm -r vendor")
    dependencies = {"tone": "file:tone-1.0.0.tgz"}
    project.write({"package.json": package("bot", dependencies=dependencies, **fields), **files})
    project.sh("npm install --silent")
    project.commit({".gitignore": "node_modules\ndist"})


def test_npm_ci_in_the_agents_command(project):
    says = "console.log(require('tone').up('%s'))"
    with_a_dependency(project, {"bot.js": says % "good"})
    agent = "--agent-cmd \"sh -c 'npm ci --silent && node bot.js' {task}\""
    project.prove(agent, regression={"bot.js": says % "bad"})


def test_typescript_built_into_an_ignored_folder(project):
    says = "declare const console: any; const answer: string = '%s'; console.log(answer)"
    options = {"outDir": "dist", "rootDir": "src", "incremental": True, "lib": ["es5"], "types": []}
    files = {"src/cli.ts": says % "good", "tsconfig.json": {"compilerOptions": options}}
    with_a_dependency(project, files, scripts={"build": "tsc"})
    project.commit({".gitignore": "node_modules\ndist\n*.tsbuildinfo"})
    project.sh("npm run --silent build")
    agent = "--agent-cmd 'node dist/cli.js {task}'"
    project.stops(agent, cause="dist/cli.js, which git ignores.* --setup")
    built = f"{agent} --setup 'npm ci && npm run build'"
    project.prove(built, regression={"src/cli.ts": says % "bad"}, rebuild="npm run --silent build")
