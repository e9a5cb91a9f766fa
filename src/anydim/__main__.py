from anydim.cli.main import main

main()
