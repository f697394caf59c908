# Included configs merge first, so the files in this folder win.
include: [../worker]
