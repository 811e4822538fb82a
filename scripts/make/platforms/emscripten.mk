# WebAssembly. Its programs are linked to run under Node, with the machine's files.

PORT := posix
EXE := .cjs

LINK_FLAGS := -sNODERAWFS -sALLOW_MEMORY_GROWTH -sEXIT_RUNTIME -sSTACK_SIZE=8MB \
	--pre-js scripts/systems/under_node.js -sFORCE_FILESYSTEM -sEXPORTED_RUNTIME_METHODS=ENV
# The command is built only to run the specs: WebAssembly has no signals or child processes.
COMMAND_LIBS = $(PROGRAM_LIBS) -sERROR_ON_UNDEFINED_SYMBOLS=0 -sWARN_ON_UNDEFINED_SYMBOLS=0
