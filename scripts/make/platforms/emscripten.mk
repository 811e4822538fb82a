# WebAssembly. Its programs are linked to run under Node, with the machine's files.

PORT := posix
EXE := .cjs

LINK_FLAGS := -sNODERAWFS -sALLOW_MEMORY_GROWTH -sEXIT_RUNTIME -sSTACK_SIZE=8MB
COMMAND_LIBS = $(PROGRAM_LIBS)
