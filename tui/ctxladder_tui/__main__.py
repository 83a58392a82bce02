from ctxladder_tui.cli import main

raise SystemExit(main())
