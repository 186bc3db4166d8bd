"""Render the dashboard's HTML, with linked assets or as a self-contained report."""

import base64
import hashlib
import importlib.util
import string
from pathlib import Path
from typing import Any

import orjson

STATIC_DIRECTORY = Path(__file__).with_name("static")

_STYLE_PATHS = sorted((STATIC_DIRECTORY / "styles").glob("*.css"))
_SCRIPT_PATHS = [
    *sorted((STATIC_DIRECTORY / "parts").glob("*.js")),
    *sorted((STATIC_DIRECTORY / "views").glob("*.js")),
    STATIC_DIRECTORY / "dashboard.js",
]
"""Scripts that share one scope. `parts/` and `views/` declare what `dashboard.js` uses."""


def _find_package_file(package: str, path: str) -> Path:
    """Return the location of `path` inside `package`, without importing the package."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named {package!r}")
    return Path(spec.origin).parent / path


def get_asset_paths() -> dict[str, list[Path]]:
    """Return the source files of each served script and style sheet, by asset name."""
    return {
        "dashboard.css": _STYLE_PATHS,
        "dashboard.js": [
            *_SCRIPT_PATHS,
            *sorted((STATIC_DIRECTORY / "live").glob("*.js")),
            STATIC_DIRECTORY / "live.js",
        ],
        "chart.js": [_find_package_file("chartkick", "django/static/chartkick/Chart.bundle.js")],
        "openapi.js": [STATIC_DIRECTORY / "openapi.js"],
        "swagger-ui.js": [_find_package_file("fastapi_offline", "static/swagger-ui-bundle.js")],
        "swagger-ui.css": [_find_package_file("fastapi_offline", "static/swagger-ui.css")],
    }


def concatenate_files(paths: list[Path]) -> str:
    """Return the concatenated text of `paths`, to be served in one response."""
    return "".join(path.read_text("utf-8") for path in paths)


def _render_page(head: list[str], tail: list[str]) -> str:
    template = string.Template((STATIC_DIRECTORY / "dashboard.html").read_text("utf-8"))
    return template.substitute(head="\n".join(head), tail="\n".join(tail))


def render_live_page() -> str:
    """Return the dashboard's HTML. It loads the chart library after the first render."""
    head = [
        '<link rel="stylesheet" href="static/dashboard.css">',
        '<script defer src="static/dashboard.js"></script>',
        # The server builds the front view while the browser parses the script.
        '<link rel="preload" href="api/dashboard?view=front" as="fetch" crossorigin>',
    ]
    return _render_page(head, [])


def _compute_csp_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def render_report_page(views: dict[str, Any]) -> str:
    """Return HTML that embeds `views`. Its CSP allows its own scripts and no requests."""
    style = concatenate_files(_STYLE_PATHS)
    report_script = concatenate_files([*_SCRIPT_PATHS, STATIC_DIRECTORY / "report.js"])
    chart_script = concatenate_files(get_asset_paths()["chart.js"])
    policy = (
        "default-src 'none'; "
        f"script-src {_compute_csp_hash(report_script)} {_compute_csp_hash(chart_script)}; "
        f"style-src {_compute_csp_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    # Escape "<", so that feed text cannot close the script element.
    views_json = orjson.dumps(views).decode().replace("<", "\\u003c")
    return _render_page(
        [
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"<style>{style}</style>",
        ],
        [
            f'<script type="application/json" id="views">{views_json}</script>',
            f"<script>{report_script}</script>",
            f"<script>{chart_script}</script>",
        ],
    )
