# What a wheel holds beside the Python module: the command, the library, and the libraries that it needs.

set_target_properties(shared pt2bridge PROPERTIES INSTALL_RPATH "$ORIGIN")
# Unlike a RUNPATH, an RPATH also finds what the carried libraries need.
target_link_options(shared PRIVATE LINKER:--disable-new-dtags)
target_link_options(pt2bridge PRIVATE LINKER:--disable-new-dtags)
install(TARGETS shared pt2bridge DESTINATION pt2bridge/native)

# zlib and OpenSSL stay the system's: Python loads them too, and a process holds one library of each name.
install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES LIBRARIES "$<TARGET_FILE:shared>" RESOLVED_DEPENDENCIES_VAR needed
         PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|pthread|z|crypto)\\.so")
    foreach(library IN LISTS needed)
        get_filename_component(name "${library}" NAME)
        get_filename_component(contents "${library}" REALPATH) # a wheel holds no links
        file(INSTALL "${contents}" DESTINATION "${CMAKE_INSTALL_PREFIX}/pt2bridge/native" RENAME "${name}")
        get_filename_component(stem "${library}" NAME_WE)
        file(GLOB notices "/usr/share/doc/${stem}[0-9-]*/copyright")
        foreach(notice IN LISTS notices)
            file(INSTALL "${notice}" DESTINATION "${CMAKE_INSTALL_PREFIX}/pt2bridge/native" RENAME "${stem}.copyright")
        endforeach()
    endforeach()
]])
