# What find_package(loophost) reads. Lua is the using project's, so it is chosen here.
# `COMPONENTS io` also gives loophost::io its libuv.
include("${CMAKE_CURRENT_LIST_DIR}/loophost-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake")

loophost_find_lua(loophost_dependency)
set_property(TARGET loophost::loophost APPEND PROPERTY
  INTERFACE_LINK_LIBRARIES ${loophost_dependency})

if("io" IN_LIST loophost_FIND_COMPONENTS)
  if(TARGET loophost::io)
    loophost_find_libuv(loophost_dependency REQUIRED)
    set_property(TARGET loophost::io APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${loophost_dependency})
  elseif(loophost_FIND_REQUIRED_io)
    set(loophost_FOUND FALSE)
    set(loophost_NOT_FOUND_MESSAGE "It was built without LOOPHOST_IO.")
  endif()
endif()
