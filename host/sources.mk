# The files of each part, as patterns from this folder. The Makefile and CMakeLists.txt both read
# this, so keep to one `NAME = patterns` a line. PORT is posix or windows. The loop's patterns give
# it only what no other part has.
LOOP_FILES = port/*.c port/$(PORT)/*.c core/*.c bind/*/*.c module/*.c
KIT_FILES = kit/*.c
STATE_FILES = state/*.c port/$(PORT)/state_*.c
IO_FILES = io/*.c io/*/*.c port/io_*.c port/$(PORT)/io_*.c
CLI_FILES = cli/*.c port/cli_*.c port/$(PORT)/cli_*.c port/$(PORT)/cli_*.rc

# The headers that declare the library's private names.
PRIVATE_FILES = port/*.h core/*.h bind/*/*.h module/*.h kit/*.h state/*.h io/*.h io/*/*.h

# From ../lua: the modules that the I/O holds, and those that the kit holds, which are all the rest.
EMBEDDED_IO_FILES = loophost/fetch.lua loophost/serve.lua loophost/luasocket.lua
EMBEDDED_FILES = loophost/*.lua loophost/*/*.lua loophost/*/*/*.html loophost/*/*/*.css loophost/*/*/*.js
