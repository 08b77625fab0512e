"""The templates, and how values are written into them."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import json

from workline.dashboard import charts
from workline.dashboard.masking import masked
from workline.drivers.records import STATES
from workline.forecast.model import TONES, format_amount
from workline.logs import printable
from workline.operations.changes import CHANGEABLE
from workline.units import format_duration, format_rate


def environment() -> Environment:
    """Load the templates. Every text that they write is escaped, and has its passwords hidden."""
    templates = Environment(
        loader=PackageLoader("workline.dashboard"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_fit_to_show,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        number="{:,.0f}".format,
        a_minute=lambda rate: "\N{EN DASH}" if rate is None else format_amount(60 * rate),
        duration=format_duration,
        roughly=lambda seconds: format_duration(max(0, round(seconds))),
        stamp=lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC",
        json=lambda value, indent=2: json.format(json.encode(value), indent=indent).decode(),
        sentence=lambda text: text[:1].upper() + text[1:],
        clipped=masked,
    )
    templates.globals.update(
        STATES=STATES, TONES=TONES, CHANGEABLE=CHANGEABLE, charts=charts, format_rate=format_rate
    )
    return templates


def _fit_to_show(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return printable(masked(value))
