from actlib.cli import main

main()
