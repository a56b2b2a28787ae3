"""The commands `save` and `replay`. Each imports what it needs when it runs, so that starting stays quick."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from codeact.cli import exit_codes
from codeact.cli.flags import (
    BatchFlags,
    GateFlags,
    Home,
    InputFlags,
    OutputFlags,
    Overwrite,
    OverwriteOrForce,
    flag,
    with_flags,
)
from codeact.cli.stdout import reserved_for_results
from codeact.errors import UsageError
from codeact.messages import Message

if TYPE_CHECKING:
    from codeact.analyst.recipes.recipe import Recipe
    from codeact.analyst.session import Session
    from codeact.cli.screen import Screen


def save(
    id: Annotated[str, typer.Argument(metavar="ID", help=Message("The session; `last` is the latest."))],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help=Message("The recipe to write, such as monthly.py."))
    ],
    overwrite: OverwriteOrForce = False,
    home: Home = None,
) -> int:
    """Write a session's work as a recipe, which runs again with no model.

    The recipe is replayed once as a check. The exit status is 1 if the replay gives different results.
    """
    from codeact.agent import Agent, stored_sessions
    from codeact.cli.screen import Screen

    agent = Agent(home=home)
    with agent.open(stored_sessions(agent).find(id).id) as session:
        return exit_codes.DONE if save_recipe(Screen(), session, file, overwrite) else exit_codes.FAILED


def save_recipe(screen: "Screen", session: "Session", file: Path, overwrite: bool) -> bool:
    """Save the recipe, and say how to use it. Returns whether its replay gave the same results."""
    import shlex
    import warnings

    from codeact.analyst.exports import recipe_file
    from codeact.session.session import control

    recipe_file(control(session).stored, file, overwrite)
    screen.say(Message("Replaying it once, to check it ..."), "dim")
    with warnings.catch_warnings(action="ignore"):
        saved = session.save_recipe(file, overwrite=overwrite)
    screen.line(Message("Saved {path}", path=saved.path), "green")
    if saved.reproduced:
        screen.say(Message("A replay gave the same results."), "green")
    for note in saved.notes:
        screen.note(note)
    screen.line(
        Message(
            "To run it on new files: {command}",
            command=shlex.join(["codeact", "replay", str(saved.path), "-f", "FILE"]),
        )
    )
    return saved.reproduced


@with_flags
@reserved_for_results()
def replay(
    recipe: Annotated[
        Path, typer.Argument(metavar="RECIPE", help=Message("A file that /save or `codeact save` wrote."))
    ],
    places: InputFlags,
    output_flags: OutputFlags,
    flags: GateFlags,
    more: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=Message("More files, as with --file."))
    ] = None,
    parameter: Annotated[
        list[str] | None,
        flag("NAME=VALUE", Message("Another value for a parameter. Repeatable."), "--parameter", "-p"),
    ] = None,
    report: Annotated[
        Path | None, flag("FILE", Message("Also write a report: .html, .docx or .xlsx."))
    ] = None,
    overwrite: Overwrite = False,
    force: Annotated[
        bool, flag(None, Message("Continue with a note when a file's meaning is only in doubt."), "--force")
    ] = False,
    repair: Annotated[
        bool,
        flag(
            None,
            Message("If the files do not fit, have a model propose a fix for you to approve."),
            "--repair",
        ),
    ] = False,
    each: Annotated[
        bool, flag(None, Message("Replay the recipe on each file separately, as a batch."), "--each")
    ] = False,
    workers: Annotated[int | None, flag("N", Message("How many jobs run at once."))] = None,
    cluster: Annotated[
        str | None, flag("ADDRESS", Message("Run the containers on this Dask cluster."))
    ] = None,
) -> int:
    """Run a recipe on new files, with no model.

    --file ROLE=PATH says which input a file is. A recipe with one input that is given several files runs as a
    batch, with one line of JSON for each. The exit status is 5 if a file does not fit.
    """
    from codeact.analyst.recipes.file_format import read_recipe

    read = read_recipe(recipe)
    parameters = _parameters(parameter or [], read.parameters)
    read.with_parameters(parameters)
    paths, roles = _files([*(places.files or ()), *(more or ())])
    if each or cluster or (len(paths) > 1 and len(read.inputs) == 1 and not _joins_documents(read)):
        if report or repair or force or places.folder or output_flags.wait or not paths:
            raise UsageError(
                Message("A batch takes files, and none of --report, --repair, --force, --folder and --wait.")
            )
        options = BatchFlags(
            out=output_flags.out,
            scripts=output_flags.scripts,
            workers=workers,
            cluster=cluster,
            files=[*roles.values()],
            mount=places.mount,
            overwrite=overwrite,
        )
        return _batch(recipe, paths, parameters, places, flags, options)
    from codeact.cli.opening import opened

    if report:
        from codeact.analyst.exports import check_report_name
        from codeact.cli.given_files import given_files
        from codeact.outputs.output_file import OutputFile

        check_report_name(report)
        OutputFile(report, given_files(flags, places, recipe, *paths, *roles.values()), overwrite)
    flags = flags if repair else flags.without_critic()
    with opened(flags, replace(places, files=None), output_flags, None, needs_model=repair) as (
        agent,
        session,
    ):
        from codeact.cli.task_runner import run_task

        files, keywords = {"": paths, **roles}, {"force": force, "repair": repair}
        status = run_task(
            agent,
            session,
            output_flags,
            lambda: session.replay(recipe, files, parameters=parameters, **keywords),
        )
        if report and status == exit_codes.DONE:
            from codeact.cli.screen import Screen

            Screen().line(Message("Saved {path}", path=session.report(report, overwrite=overwrite)), "green")
        return status


def _joins_documents(recipe: "Recipe") -> bool:
    return any(column.name == "source_file" for column in recipe.inputs[0].columns)


def _files(given: list[Path]) -> tuple[list[Path], dict[str, Path]]:
    """Split the files into plain paths and those given as ROLE=PATH."""
    paths, roles = [], {}
    for path in given:
        role, _, rest = str(path).partition("=")
        if rest and re.fullmatch(r"[a-z]+\d*", role) and not path.exists():
            roles[role] = Path(rest)
        else:
            paths.append(path)
    return paths, roles


def _parameters(given: list[str], defaults: Mapping[str, object]) -> dict[str, Any]:
    """Parse NAME=VALUE pairs. A value is text if the recipe's default is text, and otherwise JSON."""
    values: dict[str, Any] = {}
    for item in given:
        name, found, text = item.partition("=")
        if not found:
            raise UsageError(Message("Give a parameter as NAME=VALUE, not as {item}.", item=item))
        values[name] = text
        if not isinstance(defaults.get(name, ""), str):
            with suppress(ValueError):
                values[name] = json.loads(text)
            if isinstance(values[name], str) and defaults[name] is not None:
                raise UsageError(
                    Message(
                        "The parameter {name} takes a value like {example}, not {text}.",
                        name=name,
                        example=json.dumps(defaults[name])[:80],
                        text=text,
                    )
                )
    return values


def _batch(
    recipe: Path,
    paths: list[Path],
    parameters: dict[str, Any],
    places: InputFlags,
    flags: GateFlags,
    options: BatchFlags,
) -> int:
    from codeact.batch.jobs import Job
    from codeact.batch.running import iter_batch
    from codeact.cli.batch import ResultWriter

    jobs = [
        Job(recipe=recipe, files=[path], inputs=parameters, id=str(path)[-200:])
        for path in dict.fromkeys(paths)
    ]
    with ResultWriter(options, flags, str(recipe), paths) as results:
        agent = flags.without_critic().agent()
        keywords: dict[str, Any] = {
            "workers": options.workers,
            "cluster": options.cluster,
            "files": options.files,
            "mounts": places.mounts(),
        }
        return results.write_all(iter_batch(results.tracking(jobs), agent=agent, **keywords))
