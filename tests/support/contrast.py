"""The contrast of what is really drawn, by the WCAG formula."""

from rich.cells import cell_len
from textual.color import Color
from textual.filter import dim_style

LEAST = 4.5


def _luminance(colour):
    red, green, blue = (
        part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in colour.normalized
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(one, other):
    darker, lighter = sorted((_luminance(one), _luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


def _is_text(characters):
    """Borders, bars and charts are not."""
    return any(
        not (each.isspace() or "\u2500" <= each <= "\u259f" or "\u2800" <= each <= "\u28ff") for each in characters
    )


def hard_to_read(app):
    """Each text on the screen with too little contrast. What a dialog dims behind itself does not count."""
    screen, found = app.screen, []
    regions = [child.region for child in screen.children] if screen.is_modal else [screen.region]
    for y, strip in enumerate(screen._compositor.render_strips()):
        x = 0
        for text, style, _ in strip:
            if _is_text(text) and any(region.contains(x, y) for region in regions):
                drawn = dim_style(style, Color.from_rich_color(style.bgcolor), 0.66) if style.dim else style
                ratio = contrast(Color.from_rich_color(drawn.color), Color.from_rich_color(drawn.bgcolor))
                if ratio < LEAST:
                    found.append((text.strip(), round(ratio, 2)))
            x += cell_len(text)
    return found
