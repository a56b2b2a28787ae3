"""Makes matplotlib draw Chinese, whatever font, style or theme a cell asks for.

Settings cannot do that, since themes replace them. So `install` hooks this module into the image's
matplotlib, whose version is locked.
"""

import importlib.util
import py_compile
import subprocess
import sys
from pathlib import Path

CJK_FONT = "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc"
FIRST_CJK_CHARACTER = "\u2e80"
CACHE = Path(__file__).with_suffix(".json")


def install():
    """Run once, while the image is built: list the fonts, then add the hooks."""
    listing = f"import matplotlib.font_manager as m; m.json_dump(m.fontManager, {str(CACHE)!r})"
    subprocess.run([sys.executable, "-c", listing], check=True)
    _hook("font_manager.py", "fontManager = _load_fontmanager()", "fontManager = codeact_fonts.manager()")
    following = "class DejaVuFonts(UnicodeFonts, metaclass=abc.ABCMeta):"
    _hook("_mathtext.py", following, f"codeact_fonts.extend_formulas(UnicodeFonts)\n{following}")
    _compile(__file__)


def _hook(name, line, replacement):
    path = Path(importlib.util.find_spec("matplotlib").origin).with_name(name)
    before, after = path.read_text().split(f"\n{line}\n")
    path.write_text(f"{before}\nimport codeact_fonts\n{replacement}\n{after}")
    _compile(path)


def _compile(path):
    py_compile.compile(path, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)


def manager():
    """The font manager, read from the image's cache."""
    from matplotlib import font_manager

    class FallbackFontManager(font_manager.FontManager):
        def findfont(self, prop, fontext="ttf", directory=None, fallback_to_default=True, *args, **kwargs):
            # A caller that turns the fallback off is asking whether the font exists.
            if fontext == "ttf" and fallback_to_default:
                prop = self._available(prop)
            return super().findfont(prop, fontext, directory, fallback_to_default, *args, **kwargs)

        def _find_fonts_by_props(self, prop, fontext="ttf", *args, **kwargs):
            if fontext != "ttf":
                return super()._find_fonts_by_props(prop, fontext, *args, **kwargs)
            paths = super()._find_fonts_by_props(self._available(prop), fontext, *args, **kwargs)
            return [*paths, font_manager.FontPath(CJK_FONT, 0)]

        def _available(self, prop):
            """`prop` without the families and the file that only other systems have."""
            prop = font_manager.FontProperties._from_any(prop).copy()
            if prop.get_file() and not Path(prop.get_file()).is_file():
                prop.set_file(None)
            names = {font.name.lower() for font in self.ttflist}
            families = [family for family in prop.get_family() if names & self._members(family.lower())]
            prop.set_family(families or self.defaultFamily["ttf"])
            return prop

        def _members(self, family):
            if family in font_manager.font_family_aliases:
                return {name.lower() for name in self._expand_aliases(family)}
            return {family}

    loaded = font_manager.json_load(CACHE)
    loaded.__class__ = FallbackFontManager
    return loaded


def extend_formulas(fonts):
    """Text that holds a $formula$ is drawn by other code, which looks in one font only."""
    from matplotlib.font_manager import get_font

    original = fonts._get_glyph

    def get_glyph(self, fontname, font_class, sym):
        if len(sym) == 1 and sym >= FIRST_CJK_CHARACTER and get_font(CJK_FONT).get_char_index(ord(sym)):
            return get_font(CJK_FONT), ord(sym), False
        return original(self, fontname, font_class, sym)

    fonts._get_glyph = get_glyph
