"""`codeact batch`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from codeact.cli.commands import read_text
from codeact.cli.flags import AgentFlags, InputFiles, Mounts, Places, flag, with_flags
from codeact.errors import UsageError


@dataclass(kw_only=True)
class BatchFlags:
    code: Annotated[str | None, flag("FILE", "Python for the rows that have no code or task.")] = None
    task: Annotated[str | None, flag("TEXT", "A task for the rows that have no code or task.")] = None
    name: Annotated[str | None, flag("NAME", "Store results, so that a second run does what is left.")] = None
    retry_failed: Annotated[bool, flag(None, "Also run stored jobs that failed.", "--retry-failed")] = False
    workers: Annotated[int | None, flag("N", "How many jobs run at once.")] = None
    isolation: Annotated[
        Literal["container", "process"],
        flag("HOW", "container, or process: far faster, for jobs that trust each other."),
    ] = "container"
    cluster: Annotated[str | None, flag("ADDRESS", "Run the containers on this Dask cluster.")] = None
    seed: Annotated[int | None, flag("N", "Make each job's random numbers repeatable.")] = None
    model_concurrency: Annotated[int | None, flag("N", "How many calls the model gets at once.")] = None
    progress: Annotated[bool, flag(None, "Show a progress bar on stderr.")] = True
    files: InputFiles = None
    mount: Mounts = None
    out: Annotated[
        Path | None, flag("PATH", "A folder for the jobs' files, or a .jsonl file for the results.")
    ] = None
    scripts: Annotated[bool, flag(None, "Also save scripts, programs and hidden files.", "--scripts")] = False
    json: Annotated[bool, typer.Option("--json", hidden=True)] = False


@with_flags
def batch(
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines or CSV; - reads it from stdin.")],
    options: BatchFlags,
    flags: AgentFlags,
) -> int:
    """Run many jobs: one for each line or row.

    A job has `code` or `task`, and may have `id`, `inputs` and `files`. Any other key or column is an input.
    Results go to stdout as JSON Lines, in the jobs' order.
    """
    if options.code and options.task:
        raise UsageError("Give --code or --task, not both.")
    code = read_text(options.code) if options.code else None
    from codeact.batch.running import iter_batch
    from codeact.cli.batch import Results, job_file

    with job_file(file, code, options.task) as jobs, Results(options, file, flags.home) as results:
        # The user's own code goes to no model unless they name one.
        modelled = jobs.has_tasks or flags.model or flags.critic_model or flags.critic
        running = iter_batch(
            results.noting(jobs),
            agent=(flags if modelled else replace(flags, critic=False)).agent(),
            workers=options.workers,
            isolation=options.isolation,
            name=options.name,
            cluster=options.cluster,
            progress=options.progress,
            seed=options.seed,
            retry_failed=options.retry_failed,
            model_concurrency=options.model_concurrency,
            files=options.files or (),
            mounts=Places(mount=options.mount).mounts(),
        )
        return results.hand_over(running)
