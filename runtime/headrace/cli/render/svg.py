"""What the terminal shows, as a picture that loads nothing from elsewhere."""

import io

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.terminal_theme import TerminalTheme

_WIDTH = 86
_COLOURS = [
    (72, 79, 88),
    (255, 110, 100),
    (63, 185, 80),
    (227, 179, 65),
    (88, 166, 255),
    (188, 140, 255),
    (57, 197, 207),
    (230, 237, 243),
]
_THEME = TerminalTheme((13, 17, 23), _COLOURS[-1], _COLOURS)
_TEMPLATE = """\
<svg role="img" xml:space="preserve" viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def to_svg(content: RenderableType, title: str) -> str:
    console = Console(record=True, file=io.StringIO(), width=_WIDTH, force_terminal=True, no_color=False)
    console.print(Padding(content, (1, 2)))
    return console.export_svg(title=title, theme=_THEME, code_format=_TEMPLATE, unique_id="headrace")
