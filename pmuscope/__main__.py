from pmuscope.cli.main import main

main()
