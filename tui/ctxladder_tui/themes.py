"""The dark and the light theme. Every text colour has a contrast of 4.5 to 1 or more on every ground."""

from collections.abc import Mapping, Sequence

from textual.color import Color
from textual.theme import Theme


def _theme(name: str, dark: bool, plain: Mapping[str, str], hues: Mapping[str, str], parts: Sequence[str]) -> Theme:
    """`hues` have a meaning. `parts` have none: they only tell the pieces of a chart apart."""
    ground, ink = plain["background"], plain["foreground"]
    variables = {
        "text": ink,
        "text-muted": plain["muted"],
        "text-disabled": plain["muted"],
        "foreground-muted": plain["muted"],
        "faint": plain["faint"],
        "cursor": plain["cursor"],
        **{f"text-{meaning}": hue for meaning, hue in hues.items()},
        **{f"{meaning}-muted": Color.parse(ground).blend(Color.parse(hue), 0.15).hex for meaning, hue in hues.items()},
        **{f"part-{number}": hue for number, hue in enumerate(parts, 1)},
        "border-blurred": plain["faint"],
        "block-cursor-background": plain["cursor"],
        "block-cursor-foreground": ink,
        "block-cursor-blurred-background": plain["cursor"],
        "block-hover-background": plain["cursor"],
        "input-selection-background": plain["cursor"],
        "button-color-foreground": ground,
        "footer-background": plain["panel"],
        "footer-key-foreground": hues["accent"],
        "footer-description-foreground": plain["muted"],
        "scrollbar": plain["faint"],
        "scrollbar-hover": plain["muted"],
        "scrollbar-active": hues["primary"],
        **dict.fromkeys(("scrollbar-background", "scrollbar-background-hover", "scrollbar-background-active"), ground),
    }
    return Theme(
        name,
        primary=hues["primary"],
        secondary=hues["secondary"],
        accent=hues["accent"],
        success=hues["success"],
        warning=hues["warning"],
        error=hues["error"],
        foreground=ink,
        background=ground,
        surface=plain["surface"],
        panel=plain["panel"],
        dark=dark,
        variables=variables,
    )


DARK = _theme(
    "ctxladder-dark",
    dark=True,
    plain={
        "background": "#11141b",
        "surface": "#191e28",
        "panel": "#222938",
        "cursor": "#273650",
        "faint": "#414c61",
        "muted": "#9ca8bd",
        "foreground": "#e0e6f0",
    },
    hues={
        "primary": "#79b8ff",
        "secondary": "#c9a9ff",
        "accent": "#5fd7d0",
        "success": "#7fd992",
        "warning": "#f0c264",
        "error": "#ff8f8f",
    },
    parts=("#9aa6c4", "#c9a0ff", "#6fb3ff", "#86d98b", "#f0cd6b", "#4fd6cf", "#ff94c9", "#ffa36b"),
)

LIGHT = _theme(
    "ctxladder-light",
    dark=False,
    plain={
        "background": "#fdfdfb",
        "surface": "#f3f5f8",
        "panel": "#e7ebf2",
        "cursor": "#d9e7fb",
        "faint": "#b4bdcc",
        "muted": "#505b6f",
        "foreground": "#1a2030",
    },
    hues={
        "primary": "#0a58c0",
        "secondary": "#7039c4",
        "accent": "#006a70",
        "success": "#146c2e",
        "warning": "#855300",
        "error": "#b81f28",
    },
    parts=("#566078", "#7a35d0", "#0a5ad0", "#216b14", "#755a00", "#006d78", "#b8187a", "#a63e00"),
)
