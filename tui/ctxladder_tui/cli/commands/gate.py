"""`ctxladder gate`: decides on a worker that a host describes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.protocols import evaluate_gate, read_gate_request
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import protocols as printed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("request", type=Path, metavar="REQUEST")


def run(arguments: Namespace) -> int:
    result = evaluate_gate(read_gate_request(arguments.request))
    emit(arguments.json, result.to_json(), printed.gate(result))
    return 0
