"""Takes the README's screenshots of the page, from a real server with a scripted model: `make screenshots`."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser

from codeact import Agent
from codeact.testing import ScriptedModel
from codeact.web.server import Server
from codeact.web.tokens import Tokens
from tests.browser import chromium

ROOT = Path(__file__).parents[1]
_TIMEOUT_MS = 120_000
_WIDTH, _HEIGHT = 1340, 800
_COMPARE = """totals = df.groupby("{region}")[["{units}", "{amount}"]].sum()
display(totals)
totals["{amount}"].plot.bar(figsize=(4.4, 1.7), rot=0, xlabel="");"""
_OVERWRITE = """df = df[df["{units}"] > 1]
df.to_csv("{file}", index=False, float_format="%.2f")"""


class Scene(NamedTuple):
    """What one screenshot shows. `words` replaces the English words in the example's data."""

    image: str
    locale: str
    person: str
    file: str
    task: str
    review: str
    words: dict[str, str]


SCENES = (
    Scene(
        image="page.png",
        locale="en-GB",
        person="Ann",
        file="sales.csv",
        task="Compare regions, then drop one-unit orders",
        review="It removes only the one-unit orders, as the task asks.",
        words={},
    ),
    Scene(
        image="page.zh.png",
        locale="zh-CN",
        person="小王",
        file="销售.csv",
        task="比较各地区的销售情况，然后删掉只有一件的订单",
        review="只删除了数量为一件的订单，符合任务要求。",
        words={
            "date": "日期",
            "region": "地区",
            "product": "产品",
            "units": "数量",
            "amount": "金额",
            "East": "华东",
            "South": "华南",
            "West": "西部",
            "North": "华北",
            "Stapler": "订书机",
            "Notebook": "笔记本",
            "Pen": "钢笔",
            "Lamp": "台灯",
        },
    ),
)


def take(browser: Browser, scene: Scene, folder: Path) -> None:
    """Upload the example, give the task, and save a picture of the page once it asks for approval."""
    data = (ROOT / "examples/sales.csv").read_text(encoding="utf-8")
    for english, translation in scene.words.items():
        data = data.replace(english, translation)
    (upload := folder / scene.file).write_text(data, encoding="utf-8")
    columns = {name: scene.words.get(name, name) for name in ("region", "units", "amount")}
    replies = [
        f"```python\n{code.format(file=scene.file, **columns)}\n```" for code in (_COMPARE, _OVERWRITE)
    ]
    critic = ScriptedModel([json.dumps({"reason": scene.review, "verdict": "safe"})])
    agent = Agent(ScriptedModel(replies), critic=critic, home=folder / "home")
    token = Tokens(folder / "home").issue(scene.person)
    with Server(agent, port=0) as server:
        page = browser.new_page(locale=scene.locale, viewport={"width": _WIDTH, "height": _HEIGHT})
        page.set_default_timeout(_TIMEOUT_MS)
        page.goto(f"{server.url}/#token={token}")
        with page.expect_file_chooser() as chooser:
            page.click("#drop")
        chooser.value.set_files(upload)
        page.wait_for_selector("#added .tag")
        page.fill("#text", scene.task)
        page.click("#send")
        for part in (".outputs img", ".card.waiting", "#status.warn", "#sessions .dot"):
            page.wait_for_selector(part)
        # Make the window tall enough to show the whole session.
        hidden = page.eval_on_selector("#scroll", "box => box.scrollHeight - box.clientHeight")
        page.set_viewport_size({"width": _WIDTH, "height": _HEIGHT + hidden})
        page.screenshot(path=ROOT / "docs/images" / scene.image, animations="disabled")
        page.close()


if __name__ == "__main__":
    with chromium() as browser:
        for scene in SCENES:
            with tempfile.TemporaryDirectory() as folder:
                take(browser, scene, Path(folder))
