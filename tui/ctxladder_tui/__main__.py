from ctxladder_tui.cli import run

run()
