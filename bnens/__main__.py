from bnens.cli import main

raise SystemExit(main())
