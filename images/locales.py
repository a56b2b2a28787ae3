"""Compiles the locales that cells can set. It runs once, while the image is built."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path("/usr/lib/locale")
OTHER_REGIONS = (
    "zh_HK zh_SG en_GB en_AU en_CA en_HK en_IE en_IN en_NZ en_PH en_SG en_ZA de_AT de_CH fr_BE fr_CA "
    "fr_CH es_AR es_CL es_CO es_MX pt_BR nl_BE ar_AE ar_SA cs_CZ da_DK el_GR fi_FI he_IL hi_IN hu_HU "
    "id_ID ms_MY nb_NO pl_PL ro_RO sv_SE th_TH tr_TR uk_UA vi_VN"
)
#: Each locale, with its other names. All of Debian's would take over 200 MB, so these are the most used.
LOCALES = {
    "en_US": "en english enu american us",
    "zh_CN": "zh zh-Hans zh_Hans_CN zh-Hans-CN chinese chinese-simplified chs Chinese_China Chinese_China.936",
    "zh_TW": "zh-Hant zh_Hant_TW zh-Hant-TW chinese-traditional cht",
    "de_DE": "de german deutsch deu deu_deu German_Germany German_Germany.1252",
    "fr_FR": "fr french fra fra_fra French_France French_France.1252",
    "ja_JP": "ja japanese jpn Japanese_Japan Japanese_Japan.932",
    "ko_KR": "ko korean kor",
    "es_ES": "es spanish esp",
    "it_IT": "it italian ita",
    "pt_PT": "pt portuguese",
    "ru_RU": "ru russian rus",
    "nl_NL": "nl dutch",
    **dict.fromkeys(OTHER_REGIONS.split(), ""),
}
#: Locales in an encoding other than UTF-8, by their folders, whose names glibc wants in lower case.
OTHER_ENCODINGS = {"zh_CN.gbk": "GBK", "zh_CN.gb2312": "GB2312", "zh_CN.gb18030": "GB18030"}


def compile_locale(name):
    """Under a name with no encoding, glibc also finds a locale as NAME.UTF-8 and NAME.utf8."""
    source, encoding = name.partition(".")[0], OTHER_ENCODINGS.get(name, "UTF-8")
    subprocess.run(["localedef", "--no-archive", "-i", source, "-f", encoding, FOLDER / name], check=True)


def share_equal_files():
    """Most locales sort text in the same way, and that table is most of their size."""
    first = {}
    for path in sorted(path for path in FOLDER.glob("*_*/**/*") if path.is_file()):
        if (original := first.setdefault(path.read_bytes(), path)) != path:
            path.unlink()
            path.symlink_to(original)


def write_aliases():
    """glibc reads other names from this file, whatever their case."""
    lines = (
        f"{alias}{encoding} {name}\n"
        for name, others in LOCALES.items()
        for alias in (name, name.replace("_", "-"), *others.split())
        for encoding in ("", ".UTF-8", ".utf8")
    )
    aliases = Path("/usr/share/locale/locale.alias")
    aliases.unlink(missing_ok=True)
    aliases.write_text("".join(lines))


if __name__ == "__main__":
    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        list(pool.map(compile_locale, [*LOCALES, *OTHER_ENCODINGS]))
    share_equal_files()
    write_aliases()
