from lithoscope.cli import main

main()
