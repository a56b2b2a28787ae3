"""`codeact doctor` and `codeact image build`."""

from typing import Annotated

from codeact.cli import exit_codes
from codeact.cli.flags import Home, Json, flag


def doctor(
    model: Annotated[str | None, flag("NAME", "The model to check.", "--model", "-m")] = None,
    base_url: Annotated[str | None, flag("URL", "The model's server.")] = None,
    image: Annotated[str | None, flag("TAG", "The image to check.")] = None,
    json: Json = False,
    home: Home = None,
) -> int:
    """Check Docker, the sandbox's lock-down and the model.

    Whatever is wrong comes with its fix, and the exit status is then 1.
    """
    from codeact.cli.doctor import examine
    from codeact.cli.screen import Screen, print_json
    from codeact.settings import Settings

    screen, checks = Screen(stderr=False), []
    for check in examine(Settings(model=model, base_url=base_url, image=image, home=home)):
        checks.append(check)
        if not json:
            style = {"ok": "", "failed": "red", "skipped": "dim"}[check.status]
            screen.prose(check.detail, style, f"{check.status:8}{check.name:17}")
    if json:
        print_json(checks)
    return exit_codes.FAILED if any(check.status == "failed" for check in checks) else exit_codes.DONE


def build(
    packages: Annotated[
        list[str] | None,
        flag("PACKAGE", "Add a package, such as jieba or polars==1.9.0. Repeatable.", "--with"),
    ] = None,
    force: Annotated[bool, flag(None, "Build it again even if it exists.", "--force")] = False,
) -> None:
    """Build the sandbox's image, and print its tag."""
    from codeact.backends.docker.image import build_image
    from codeact.cli.screen import Screen

    screen = Screen()
    tag = build_image(packages or (), screen.say, force)
    print(tag, flush=True)
    if packages:
        screen.say(f"To use it, pass --image {tag} or set CODEACT_IMAGE.", "dim")
