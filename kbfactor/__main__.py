from kbfactor.cli import main

main(prog_name="kbfactor")
