"""Joins SVG pictures of one size into one that shows them in turn. It is plain CSS, which plays in an <img>."""

import re


def animated(pictures, seconds_each):
    view_box = re.search(r'viewBox="([^"]+)"', pictures[0])[1]
    style = (
        f".frame {{ visibility: hidden; animation: show {seconds_each * len(pictures)}s step-end infinite }}"
        " .frame:first-of-type { visibility: visible }"  # For a viewer that plays nothing.
        f" @keyframes show {{ 0% {{ visibility: visible }} {1 / len(pictures):.3%}, 100% {{ visibility: hidden }} }}"
    )
    frames = (
        f'<g class="frame" style="animation-delay: {seconds_each * number}s">{_without_web_fonts(picture)}</g>\n'
        for number, picture in enumerate(pictures)
    )
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{view_box}">'
    return f"{opening}<style>{style}</style>\n{''.join(frames)}</svg>\n"


def _without_web_fonts(picture):
    """An image may not fetch them."""
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
