# Builds what loophost and its specs need on another system, into $(TOOLS)/$(SYSTEM): Lua, libuv
# and some C modules, from Debian's source packages. scripts/make/systems.mk runs it, and names CC and AR.

OUT := $(TOOLS)/$(SYSTEM)
SOURCES := $(TOOLS)/sources
LUA_SRC := $(SOURCES)/lua5.4/src

FLAGS := -O1 -fPIC -DLUA_COMPAT_5_3
LUA_FLAGS := -DLUA_USE_LINUX
LUA_LIBS := -llua -lm
UV_LIBS := -luv
CMAKE_SYSTEM := Linux
PARTS := lua libuv headers interpreter cjson socket
MODULE := so
SOCKETS := usocket

ifeq ($(SYSTEM),windows)
LUA_FLAGS := -DLUA_BUILD_AS_DLL
UV_LIBS += -lws2_32 -liphlpapi -lpsapi -luserenv -ldbghelp -lole32
CMAKE_SYSTEM := Windows
PARTS += curl
MODULE := dll
MODULE_LIBS := $(OUT)/lib/liblua.dll.a -lws2_32
SOCKETS := wsocket
else ifeq ($(SYSTEM),macos)
LUA_FLAGS := -DLUA_USE_MACOSX
CMAKE_SYSTEM := Darwin
PARTS := lua libuv headers
else ifeq ($(SYSTEM),wasm)
LUA_FLAGS :=
PARTS := lua
else ifeq ($(SYSTEM),x86)
# This is also the build in which Lua checks each use of its API.
LUA_FLAGS += -DLUA_USE_APICHECK
PARTS := lua interpreter cjson
endif

.DELETE_ON_ERROR:
all: $(addprefix $(OUT)/done/,$(PARTS))

done = mkdir -p $(@D) && touch $@
# Writes the pkg-config file of the package $(1), with the libraries $(2).
describe = mkdir -p $(OUT)/lib/pkgconfig && printf '%s\n' 'libdir=$(OUT)/lib' 'Name: $(1)' \
	'Description:' 'Version: $(3)' 'Cflags: -I$(OUT)/include' 'Libs: -L$(OUT)/lib $(2)' \
	>$(OUT)/lib/pkgconfig/$(1).pc

.PRECIOUS: $(SOURCES)/%
$(SOURCES)/%:
	flock $(TOOLS)/sources.lock scripts/systems/source.sh $* $@

$(OUT)/done/lua: | $(SOURCES)/lua5.4
	mkdir -p $(OUT)/lua $(OUT)/lib $(OUT)/bin $(OUT)/include
	cd $(LUA_SRC) && cp lua*.h lua.hpp lauxlib.h $(OUT)/include
	cd $(OUT)/lua && $(CC) $(FLAGS) $(LUA_FLAGS) -c $$(ls $(LUA_SRC)/*.c | grep -v '/luac\?\.c')
ifeq ($(SYSTEM),windows)
	$(CC) -shared $(OUT)/lua/*.o -Wl,--out-implib,$(OUT)/lib/liblua.dll.a -o $(OUT)/bin/lua54.dll
else
	$(AR) rcs $(OUT)/lib/liblua.a $(OUT)/lua/*.o
endif
	$(call describe,lua5.4,$(LUA_LIBS),5.4)
	$(done)

$(OUT)/done/interpreter: $(OUT)/done/lua
ifeq ($(SYSTEM),windows)
	$(CC) $(FLAGS) $(LUA_SRC)/lua.c $(OUT)/lib/liblua.dll.a -o $(OUT)/bin/lua.exe
else
	$(CC) $(FLAGS) $(LUA_FLAGS) $(LUA_SRC)/lua.c $(OUT)/lua/*.o -Wl,-E -lm -o $(OUT)/bin/lua
endif
	$(done)

# Builds the C module $(1) from the files $(3) of the folder $(2).
module = mkdir -p $(dir $(OUT)/lib/$(1)) && $(CC) $(FLAGS) -w -shared -I$(OUT)/include \
	$(patsubst %,$(SOURCES)/$(2)/%.c,$(3)) $(MODULE_LIBS) -o $(OUT)/lib/$(1).$(MODULE)

$(OUT)/done/cjson: $(OUT)/done/lua | $(SOURCES)/lua-cjson
	$(call module,cjson,lua-cjson,lua_cjson strbuf fpconv)
	$(done)

$(OUT)/done/socket: $(OUT)/done/lua | $(SOURCES)/luasocket
	$(call module,socket/core,luasocket/src,auxiliar buffer compat except inet io luasocket options \
		select tcp timeout udp $(SOCKETS))
	$(done)

$(OUT)/done/libuv: $(OUT)/done/lua | $(SOURCES)/libuv1
	cmake -S $(SOURCES)/libuv1 -B $(OUT)/libuv -DCMAKE_SYSTEM_NAME=$(CMAKE_SYSTEM) \
		-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_AR=$$(command -v $(AR)) \
		-DCMAKE_RANLIB=/bin/true -DCMAKE_INSTALL_NAME_TOOL=/bin/true -DCMAKE_C_FLAGS='-O1 -fPIC -w' \
		-DBUILD_TESTING=OFF
	cmake --build $(OUT)/libuv --target uv_a
	cp $(OUT)/libuv/libuv_a.a $(OUT)/lib/libuv.a
	cp -R $(SOURCES)/libuv1/include/. $(OUT)/include
	$(call describe,libuv,$(UV_LIBS),1)
	$(done)

# HTTP alone, with Windows's own TLS.
$(OUT)/done/curl: $(OUT)/done/lua | $(SOURCES)/curl
	cmake -S $(SOURCES)/curl -B $(OUT)/curl -DCMAKE_SYSTEM_NAME=Windows \
		-DCMAKE_C_FLAGS=-w -DCMAKE_FIND_ROOT_PATH=/usr/x86_64-w64-mingw32 \
		$(foreach kind,INCLUDE LIBRARY PACKAGE,-DCMAKE_FIND_ROOT_PATH_MODE_$(kind)=ONLY) \
		-DHTTP_ONLY=ON -DCURL_USE_SCHANNEL=ON -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF \
		-DPICKY_COMPILER=OFF -DENABLE_MANUAL=OFF
	cmake --build $(OUT)/curl
	cp $(OUT)/curl/lib/libcurl.dll $(OUT)/bin
	$(done)

# libcurl is loaded on demand, so this machine's headers are all that a build needs.
$(OUT)/done/headers: $(OUT)/done/lua
	cp -R /usr/include/*/curl $(OUT)/include
	$(done)
