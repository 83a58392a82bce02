"""`ctxladder plan check`: parses, binds and authorizes a plan."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.protocols import PlanStatus, check_plan_file
from ctxladder_tui.cli.flags import add_leaf, token_count
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import protocols as printed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN")
    parser.add_argument("--inventory", required=True, metavar="FILE", help="a session or an inventory file")
    add_leaf(parser)
    parser.add_argument(
        "--required-reduction", type=token_count, default=0, metavar="N", help="tokens that it has to save"
    )


def run(arguments: Namespace) -> int:
    validated = check_plan_file(arguments.plan, arguments.inventory, arguments.required_reduction, arguments.leaf)
    emit(arguments.json, validated.to_json(), printed.validated(validated))
    return int(validated.status is PlanStatus.REJECTED)
