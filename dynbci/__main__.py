from dynbci.cli import main

if __name__ == "__main__":
    main(prog_name="dynbci")
