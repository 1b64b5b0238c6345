from stepmine.cli import main

main()
