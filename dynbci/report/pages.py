"""Filling the templates of the HTML pages."""

from collections.abc import Mapping
from typing import Any

import jinja2

from dynbci.report import tables
from dynbci.report.album import Album
from dynbci.report.words import capital, counted, joined


def render(template: str, content: Mapping[str, Any], album: Album) -> str:
    """The page. Users' text is escaped, and a name that `content` lacks is an error."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dynbci.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {each.__name__: each for each in (tables.number, tables.page_wide, capital, joined)}
    environment.globals |= {"UNBROKEN": tables.UNBROKEN, "count": counted, "pictures": album.pictures}
    return environment.get_template(template).render(content).lstrip()
