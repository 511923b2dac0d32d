"""Renders the HTML templates, with every value escaped."""

from pathlib import Path

import jinja2

from pga.evaluation.plots import CANVAS_HEIGHT, CANVAS_WIDTH

TEMPLATE_DIRECTORY = Path(__file__).with_name("page")


def render_page(template_name: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    template = environment.get_template(template_name)
    return template.render(canvas_width=CANVAS_WIDTH, canvas_height=CANVAS_HEIGHT, **values)
