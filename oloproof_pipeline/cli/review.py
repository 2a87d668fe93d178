"""oloproof review"""

import threading
import webbrowser
from typing import Annotated

import typer

from oloproof_pipeline.annotation.review_queue import MAX_SAMPLE, Queue, reviewer_name
from oloproof_pipeline.annotation.samples import draw_sample
from oloproof_pipeline.cli.console import say
from oloproof_pipeline.cli.options import DEFAULT_CONFIG, Config, RunName, opened
from oloproof_pipeline.cli.workbench import LOOPBACK, Port
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.workbench.serving import listening


def review(
    run: RunName,
    criterion: Annotated[str, typer.Option(help="What is to be labelled.")],
    by: Annotated[str, typer.Option(help="Who labels.")],
    sample: Annotated[int, typer.Option(min=1, max=MAX_SAMPLE, help="Draw up to so many cases in all.")] = 20,
    seed: Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="The seed of the draw.")] = None,
    port: Port = 0,
    open_browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the queue in a browser.")] = True,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Label a random sample, blind, in the workbench. The same command resumes it."""
    from oloproof_pipeline.workbench.app import workbench_app
    from oloproof_pipeline.workbench.visit import link

    name = reviewer_name(by)
    with listening(LOOPBACK, port) as listener:
        with opened(config) as project:
            drawn = draw_sample(project.store, project.runs.find(run), criterion, sample, seed)
            given = len(Queue(project.store, drawn, name).given)
        address = link(f"{listener.origin}/review/{drawn[0]['sample_id']}", by=name)
        say(f"The review is at {address} (Ctrl-C stops it).")
        say(f"{given:,} of {quantity(len(drawn), 'case')} labelled so far. Each label is saved at once.")
        if open_browser:
            # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        listener.serve(workbench_app(config, listener.origin))
