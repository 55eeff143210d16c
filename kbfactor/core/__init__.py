"""What every other package uses: errors, settings, atomic files, compiling, and workers."""
